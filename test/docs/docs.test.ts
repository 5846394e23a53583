// Checks the links and code blocks of every page. It needs a build, so that samples meet the published types.
import { existsSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, posix } from 'node:path';
import { Ajv } from 'ajv';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { rateLimit } from '../../src/adapters/fetch.js';
import { parseConfig } from '../../src/config/read.js';
import { warningsAbout } from '../../src/config/warnings.js';
import { createLimiter, memoryStore } from '../../src/index.js';
import { loadEnvoyFiles } from '../../src/server/service/envoy/files.js';
import { ROOT, scratchFolder, start } from '../support/processes.js';
import { fileWith } from '../support/rules.js';
import { blocksIn, PAGES } from './pages.js';

const readJson = (path) => JSON.parse(readFileSync(join(ROOT, path), 'utf8'));
const manifest = readJson('package.json');

async function outputOf(command: string, ...args: string[]) {
  const program = start(command, args);
  expect(await program.exited, program.output()).toBe(0);
  return program.output();
}

/** As GitHub makes them. */
const anchorsOf = ({ prose }) =>
  Array.from(prose.matchAll(/^#+ (.*)$/gm), ([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, '')
      .replaceAll(' ', '-'),
  );

const linksOf = ({ path, prose }) =>
  Array.from(prose.matchAll(/\]\(([^)\s]+)\)/g), ([, link]) => link)
    .filter((link) => !/^https?:/.test(link))
    .map((link) => {
      const [file, anchor] = link.split('#');
      return { link, anchor, target: file ? posix.join(path, '..', file) : path };
    });

test.each(PAGES)('every link in $path resolves', (page) => {
  const broken = linksOf(page).filter(({ target, anchor }) => {
    if (!anchor) return !existsSync(join(ROOT, target));
    return !PAGES.some((other) => other.path === target && anchorsOf(other).includes(anchor));
  });
  expect(broken.map(({ link }) => link)).toEqual([]);
});

test('the README links to every page of the manual', () => {
  const linked = linksOf(PAGES.find(({ path }) => path === 'README.md')).map(({ target }) => target);
  const manual = PAGES.map(({ path }) => path).filter((path) => path.startsWith('docs/'));
  expect(manual).toContain('docs/reference/library.md');
  expect(manual.filter((path) => !linked.includes(path))).toEqual([]);
});

test('every code block is in a language that is checked', () => {
  // test/remote/access.test.ts runs the `redis` block, and `text` is for diagrams.
  const checked = ['ts', 'js', 'yaml', 'json', 'sh', 'http', 'redis', 'text'];
  expect(PAGES.flatMap(({ blocks }) => blocks).filter(({ language }) => !checked.includes(language))).toEqual([]);
});

test('every TypeScript and JavaScript block compiles', async () => {
  const folder = scratchFolder();
  symlinkSync(join(ROOT, 'node_modules'), join(folder, 'node_modules'));
  const files = blocksIn('ts', 'js').map(({ path, line, code }) => {
    const file = `${path.replaceAll('/', '-')}-${line}.mts`;
    // Padded, so that an error gives the line in the page.
    writeFileSync(join(folder, file), '\n'.repeat(line) + code);
    return file;
  });
  // test/hosts runs the samples that need these.
  writeFileSync(join(folder, 'hosts.d.ts'), "declare module 'better-auth'; declare module 'next/*';");
  files.push('hosts.d.ts');
  const paths = Object.entries(manifest.exports)
    .filter(([, target]) => target.import)
    .map(([name, target]) => [name.replace('.', 'sluicegate'), [join(ROOT, target.import.replace(/js$/, 'd.ts'))]]);
  const compilerOptions = {
    strict: true,
    noEmit: true,
    module: 'nodenext',
    target: 'es2023',
    types: ['node'],
    skipLibCheck: true,
    experimentalDecorators: true,
    paths: Object.fromEntries(paths),
  };
  writeFileSync(join(folder, 'tsconfig.json'), JSON.stringify({ compilerOptions, files }));
  expect(files.length).toBeGreaterThan(10);
  expect(await outputOf(join(ROOT, 'node_modules/.bin/tsc'), '--project', folder, '--pretty', 'false')).toBe('');
});

const fitsSchema = new Ajv({ allowUnionTypes: true }).compile(readJson('rules.schema.json'));
const ENV = {
  ADMIN_TOKEN: 'token',
  LOOKUP_TOKEN: 'token',
  PROVIDER_KEY: 'key',
  REDIS_PASSWORD: 'password',
  HOOK_SECRET: `whsec_${Buffer.alloc(32).toString('base64')}`,
};

test.each(blocksIn('yaml'))('the YAML at $path:$line loads with no warning', async ({ code }) => {
  const contents = parse(code);
  // Envoy's own configuration can be checked only for its syntax.
  if (contents.http_filters) return;
  if (contents.domain) {
    const config = parseConfig(JSON.stringify({ service: { envoy: [fileWith(code)] }, rules: [] }), 'rules.yaml', {});
    expect([...(await loadEnvoyFiles(config, expect.fail)).keys()]).toEqual([contents.domain]);
  } else {
    expect([...warningsAbout(parseConfig(code, 'rules.yaml', ENV))]).toEqual([]);
    expect(fitsSchema(contents), JSON.stringify(fitsSchema.errors)).toBe(true);
  }
});

test.each(blocksIn('json'))('the JSON at $path:$line parses', ({ code }) => {
  expect(JSON.parse(code)).toBeTypeOf('object');
});

test('every shell block parses, and names only scripts, commands and flags that exist', async () => {
  const shell = blocksIn('sh')
    .map(({ code }) => code)
    .join('');
  await outputOf('sh', '-n', '-c', shell);
  for (const [, script] of shell.matchAll(/\bnpm run ([\w:]+)/g)) expect(manifest.scripts).toHaveProperty([script]);
  for (const [, file] of shell.matchAll(/\bnode (\S+\/\S+)/g)) expect(existsSync(join(ROOT, file)), file).toBe(true);

  const calls = [...shell.matchAll(/\bsluicegate (\w+)([^|&#\n]*)/g)];
  expect(calls).not.toEqual([]);
  for (const command of new Set(calls.map(([, name]) => name))) {
    const help = await outputOf(process.execPath, join(ROOT, manifest.bin.sluicegate), 'help', command);
    const flags = calls.flatMap(([, name, rest]) => (name === command && rest.match(/--[\w-]+/g)) || []);
    for (const flag of flags) expect(help).toContain(`  ${flag} `);
  }
});

test.each(blocksIn('http'))('the response at $path:$line is what a refused client gets', async ({ code }) => {
  const store = memoryStore({ clock: () => 1_894_665_630_000 });
  const limiter = createLimiter({ name: 'api', limits: '100/min', store });
  await limiter.consume('ann', 100);
  const response = await rateLimit({ limiter, key: () => 'ann' })(() => new Response())(new Request('http://a.test'));

  const [head, body] = code.split('\n\n');
  const [status, ...fields] = head.split('\n');
  expect(status).toContain(` ${response.status} `);
  expect(Object.fromEntries(response.headers)).toMatchObject(
    Object.fromEntries(fields.map((line) => line.split(': '))),
  );
  expect(await response.json()).toEqual(JSON.parse(body));
});
