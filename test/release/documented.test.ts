// The programs and rules files in a release's docs and examples, on today's build.
import { cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { transformSync } from 'esbuild';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { builtRelease, RELEASES } from '../../scripts/release.js';
import { parseConfig } from '../../src/config/read.js';
import { loadEnvoyFiles } from '../../src/server/service/envoy/files.js';
import { pagesIn } from '../docs/pages.js';
import { ROOT, scratchFolder, start } from '../support/processes.js';
import { describeWith } from '../support/programs.js';
import { startRedis } from '../support/redis.js';
import { fileWith } from '../support/rules.js';
import { unexplained } from './changes.js';

const SECRET = Buffer.from('a secret of some thirty-two bytes').toString('base64');

/** A value of the right kind for each variable that a rules file names. */
function variablesOf(text: string) {
  const valueFor = (name) => {
    if (name === 'REDIS_URL') return 'redis://127.0.0.1:6379';
    if (name === 'HOOK_SECRET') return `whsec_${SECRET}`;
    if (name.endsWith('PORT')) return '8080';
    return /URL|UPSTREAM/.test(name) ? 'http://127.0.0.1:3000' : SECRET.replace(/\W/g, '');
  };
  return Object.fromEntries(Array.from(text.matchAll(/\$\{(\w+)\}/g), ([, name]) => [name, valueFor(name)]));
}

/** Each example that can be run, the programs that it needs, and what it prints only if its limits held. */
const EXAMPLES = [
  ['0.1.0', 'plans/tokens.js', [], 'Left: 0 requests'],
  ['0.2.0', 'plans/tokens.js', [], 'Left: 0 requests'],
  ['0.2.0', 'team-gateway/run.js', [], /6\. 429 .*3\. 429 /s],
  ['0.2.0', 'saas/run.js', ['redis-server'], 'Ada sees: 55 of 50 calls used'],
];

/** Samples that would reach another server, or need a test runner, are only compiled. */
const CANNOT_RUN = /\b(?:https?|rediss?(?:\+\w+)?|memcached|postgres):\/\/|new Redis|createClient|'vitest'/;
const DOCUMENTED_REDIS = 'redis://127.0.0.1:6379';
/** What the samples `declare` and leave to the reader. */
const DECLARED = `
  import { memoryStore } from 'sluicegate';
  const askModel = async () => ({ tokensUsed: 10 });
  Object.assign(globalThis, { store: memoryStore(), askModel, callModel: askModel, countTokensUsed: () => 10 });
  Object.assign(globalThis, { logIn() {}, planFromDatabase() {} });`;

describe.each(RELEASES)('$version', ({ version, commit }) => {
  let folder;
  let blocks;
  const blocksIn = (...languages) => blocks.filter(({ language }) => languages.includes(language));
  const nameOf = ({ path, line }) => `${path.replaceAll('/', '-')}-${line}`;

  // The release's pages and examples, in a package that is otherwise today's.
  beforeAll(() => {
    const release = builtRelease(commit);
    folder = scratchFolder();
    for (const name of ['examples', 'deploy']) cpSync(join(release, name), join(folder, name), { recursive: true });
    for (const name of ['dist', 'node_modules']) symlinkSync(join(ROOT, name), join(folder, name));
    cpSync(join(ROOT, 'package.json'), join(folder, 'package.json'));
    blocks = pagesIn(release).flatMap((page) => page.blocks);
  });

  test('its rules files load', async () => {
    const files = readdirSync(join(folder, 'examples'), { recursive: true })
      .map((path) => `examples/${path}`)
      .concat('deploy/compose/rules.yaml')
      .filter((path) => /(rules|limits)\.yaml$/.test(path))
      .map((path) => ({ path, line: 0, code: readFileSync(join(folder, path), 'utf8') }));
    // The other blocks are Envoy's own configuration, or parts of a file.
    const whole = [...files, ...blocksIn('yaml')].filter(({ code }) => /^(rules|domain):/m.test(code));
    const findings = [];
    for (const { path, line, code } of whole) {
      try {
        const text = parse(code).domain ? JSON.stringify({ service: { envoy: [fileWith(code)] }, rules: [] }) : code;
        const config = parseConfig(text, 'rules.yaml', variablesOf(code));
        if (text !== code) await loadEnvoyFiles(config, () => {});
      } catch (error) {
        const mistakes = error.mistakes ?? [error];
        findings.push(...mistakes.map(({ problem, message }) => `${version} ${path}:${line}: ${problem ?? message}`));
      }
    }
    expect(whole.length).toBeGreaterThan(10);
    expect(unexplained(findings)).toEqual([]);
  });

  test('its samples compile', async () => {
    const files = blocksIn('ts', 'js').map((block) => {
      writeFileSync(join(folder, `${nameOf(block)}.mts`), block.code);
      return `${nameOf(block)}.mts`;
    });
    const options = ['--noEmit', '--strict', '--skipLibCheck', '--experimentalDecorators', '--pretty', 'false'];
    const target = ['--module', 'nodenext', '--target', 'es2023', '--types', 'node'];
    const tsc = start(join(ROOT, 'node_modules/.bin/tsc'), [...options, ...target, ...files], { cwd: folder });
    const code = await tsc.exited;
    const errors = tsc.output().match(/^\S.*/gm) ?? [];
    expect(files.length).toBeGreaterThan(10);
    expect(unexplained(errors.map((error) => `${version} ${error}`))).toEqual([]);
    expect(code === 0).toBe(errors.length === 0);
  });

  describeWith(['redis-server'], 'with Redis', () => {
    test('its samples run', async () => {
      const redis = await startRedis();
      onTestFinished(() => redis.stop());
      const samples = blocksIn('ts', 'js').filter(
        ({ code }) => !CANNOT_RUN.test(code.replaceAll(DOCUMENTED_REDIS, '')),
      );
      const steps = samples.map((block) => {
        const home = join(folder, nameOf(block));
        const source = block.code
          .replaceAll(DOCUMENTED_REDIS, redis.url)
          .replace(/\.listen\(.*\)/, ".listen(0, '127.0.0.1')");
        const tsconfigRaw = { compilerOptions: { experimentalDecorators: true } };
        mkdirSync(home);
        writeFileSync(join(home, 'sample.js'), transformSync(source, { loader: 'ts', tsconfigRaw }).code);
        writeFileSync(join(home, 'rules.yaml'), 'rules: [{ name: api, limits: 100/min }]');
        return `
          process.chdir(${JSON.stringify(home)});
          await import('./${nameOf(block)}/sample.js').catch((error) =>
            console.log('Failed: ${version} ${block.path}:${block.line}:', error.message));`;
      });
      writeFileSync(join(folder, 'samples.js'), `${DECLARED}${steps.join('')} console.log('Done'); process.exit();`);
      const program = start(process.execPath, ['samples.js'], { cwd: folder });
      await program.exited;
      expect(samples.length).toBeGreaterThan(10);
      expect(program.output()).toMatch(/^Done$/m);
      expect(unexplained(program.output().match(/^Failed: .*/gm) ?? [])).toEqual([]);
    });
  });

  for (const [, file, needs, proof] of EXAMPLES.filter(([release]) => release === version)) {
    describeWith(needs, `examples/${file}`, () => {
      test('runs', async () => {
        const env = { ...process.env, FORCE_COLOR: '0', REDIS_URL: undefined };
        const example = start(process.execPath, [`examples/${file}`], { cwd: folder, env });
        expect(await example.exited, example.output()).toBe(0);
        expect(example.output()).toMatch(proof);
      });
    });
  }
});
