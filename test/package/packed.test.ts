// The package as users get it. Packing rebuilds dist/, which other tests are using, so it happens in a copy.
import {
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { createContext, runInContext } from 'node:vm';
import { build } from 'esbuild';
import { beforeAll, describe, expect, test } from 'vitest';
import { ROOT, scratchFolder, start } from '../support/processes.js';
import { testBundlesOf } from './bundles.js';
import { testCommandsIn } from './installed.js';
import { testWorkersIn } from './workers.js';

const INSTALL_TIMEOUT_MS = 600_000;
const manifest = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
const ENTRIES = Object.keys(manifest.exports)
  .filter((path) => !path.endsWith('.json'))
  .map((path) => path.replace('.', 'sluicegate'));
const except = (...names) => ENTRIES.filter((entry) => !names.includes(entry.split('/')[1]));

// `npm test` hands its own settings down, among them the folder to install in.
const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^npm_config_.*prefix$/i.test(name)));
const copy = scratchFolder();
const tarball = join(scratchFolder(), `sluicegate-${manifest.version}.tgz`);

async function run(cwd: string, command: string, ...args: string[]) {
  const program = start(command, args, { cwd, env });
  if ((await program.exited) !== 0) throw new Error(`${command} ${args.join(' ')} failed:\n${program.output()}`);
  return program.output();
}

const tool = (name) => join(ROOT, 'node_modules/.bin', name);

function write(folder: string, files: Record<string, string>) {
  mkdirSync(folder, { recursive: true });
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
}

function typeCheck(folder: string, files: Record<string, string>, options = {}) {
  const compilerOptions = { strict: true, noEmit: true, module: 'nodenext', target: 'es2023', types: [], ...options };
  write(folder, { ...files, 'tsconfig.json': JSON.stringify({ compilerOptions, files: Object.keys(files) }) });
  return run(folder, tool('tsc'), '--pretty', 'false');
}

/** The same program as an ES module and as CommonJS. The expected error shows that the types are not `any`. */
function programsImporting(entries: string[]) {
  const program = `${entries.map((entry, i) => `export * as entry${i} from '${entry}';`).join('\n')}
    import { createLimiter } from 'sluicegate';
    import { rateLimit } from 'sluicegate/fetch';
    const limiter = createLimiter({ limits: '1/s' });
    export const remaining: number = limiter.consumeSync('a').remaining;
    export const limit = rateLimit({ limiter, key: (request) => request.headers.get('x-user') });
    // @ts-expect-error
    limiter.consume(42);`;
  return { 'program.mts': program, 'program.cts': program };
}

beforeAll(async () => {
  const unwanted = ['node_modules', 'dist', '.git'].map((name) => join(ROOT, name));
  cpSync(ROOT, copy, { recursive: true, filter: (path) => !unwanted.includes(path) });
  const author = ['-c', 'user.name=Test', '-c', 'user.email=test@example.com', '-c', 'commit.gpgsign=false'];
  await run(copy, 'git', 'init');
  await run(copy, 'git', 'add', '.');
  await run(copy, 'git', ...author, 'commit', '--no-verify', '--message', 'Copy');
  symlinkSync(join(ROOT, 'node_modules'), join(copy, 'node_modules'));
  await run(copy, 'npm', 'pack', '--pack-destination', join(tarball, '..'));
}, INSTALL_TIMEOUT_MS);

describe.each([
  ['npm pack', tarball],
  ['a git URL', `git+${pathToFileURL(copy)}`],
])('installed in an empty folder from %s', (_, source) => {
  const app = scratchFolder();
  beforeAll(async () => {
    write(app, { 'package.json': '{ "private": true }' });
    await run(app, 'npm', 'install', '--prefer-offline', '--no-audit', '--no-fund', source);
  }, INSTALL_TIMEOUT_MS);

  test('it is at most 12 packages and 12 MB', () => {
    const { packages } = JSON.parse(readFileSync(join(app, 'node_modules/.package-lock.json'), 'utf8'));
    expect(Object.keys(packages)).toContain('node_modules/ioredis');
    expect(Object.keys(packages).length).toBeLessThanOrEqual(12);
    // As a disk holds them, in blocks of 4 KiB.
    const sizeOf = (name) => Math.ceil(statSync(join(app, 'node_modules', name)).size / 4096) * 4096;
    const names = readdirSync(join(app, 'node_modules'), { recursive: true });
    expect(names.reduce((sum, name) => sum + sizeOf(name), 0)).toBeLessThanOrEqual(12e6);
  });

  test('it has the licences of the libraries that are bundled in it, and of theirs', () => {
    const licences = readFileSync(join(app, 'node_modules/sluicegate/dist/esm/vendor/LICENSES.txt'), 'utf8');
    expect(licences).toMatch(/^undici [\d.]+ \(MIT\)\n\nMIT License/m);
    expect(licences).toMatch(/^long [\d.]+ \(Apache-2.0\)\n\nApache License/m);
  });

  testCommandsIn(app);
  if (source === tarball) testBundlesOf(app, ENTRIES);
  if (source === tarball) testWorkersIn(app);

  test('it brings no framework with it', () => {
    const peers = Object.keys(manifest.peerDependencies);
    expect(peers).toContain('express');
    expect(peers.filter((name) => existsSync(join(app, 'node_modules', name)))).toEqual([]);
  });

  test.each([
    ['import', 'main.mjs', 'import'],
    ['require', 'main.cjs', 'require'],
  ])('it loads by %s, with no warning', async (_, file, load) => {
    const program = `(async () => {
      for (const entry of ${JSON.stringify(except('nest', 'otel'))}) await ${load}(entry);
      const limiter = (await ${load}('sluicegate')).createLimiter({ limits: '1/h' });
      (await import('sluicegate/express')).rateLimit({ limiter });
      console.log(limiter.consumeSync('a').allowed, (await limiter.consume('a')).allowed);
    })();`;
    write(app, { [file]: program });
    expect(await run(app, process.execPath, file)).toMatch(/^\S*true\S* \S*false\S*\n$/);
  });

  test("its types resolve for both kinds of module, without Node's or any framework's", async () => {
    const entries = except('node', 'express', 'fastify', 'hono', 'koa', 'nest', 'otel');
    expect(await typeCheck(app, programsImporting(entries))).toBe('');
  });

  test('the command runs', async () => {
    const command = join(app, 'node_modules/.bin/sluicegate');
    write(app, { 'good.yaml': 'rules: [{ name: api, limits: 5/s }]', 'bad.yaml': 'rules: [{ name: api, limits: 5 }]' });
    expect((await run(app, command, '--version')).trim()).toBe(manifest.version);
    await run(app, command, 'check', 'good.yaml');
    await expect(run(app, command, 'check', 'bad.yaml')).rejects.toThrow('bad.yaml:1');
  });
});

test('publint has no complaint', async () => {
  expect(await run(copy, tool('publint'), 'run', tarball, '--strict', '--level', 'warning')).toContain('All good');
});

test('Are The Types Wrong has no complaint', { timeout: 180_000 }, async () => {
  expect(await run(copy, tool('attw'), tarball, '--no-definitely-typed')).toContain('No problems found');
});

// Within the copy, 'sluicegate' names the built package, and the frameworks are at hand.
test('with the frameworks installed, every entry loads and has types, for both kinds of module', async () => {
  const folder = join(copy, 'frameworks');
  expect(await typeCheck(folder, programsImporting(ENTRIES), { types: ['node'], skipLibCheck: true })).toBe('');
  const program = "import('sluicegate/nest').then((nest) => console.log(String(nest === require('sluicegate/nest'))))";
  expect(await run(folder, process.execPath, '--input-type=commonjs', '--eval', program)).toBe('true\n');
});

test('the root, /fetch, /hono and /client entries bundle for a browser, and run without Node', async () => {
  const contents = `
    import { createLimiter } from 'sluicegate';
    import { pacedFetch } from 'sluicegate/client';
    import { rateLimit } from 'sluicegate/fetch';
    export * as hono from 'sluicegate/hono';
    const limit = rateLimit({ limiter: createLimiter({ limits: '1/h' }), key: () => 'a' });
    const handler = limit(() => new Response('ok'));
    export const status = async () => (await pacedFetch({ fetch: handler })('http://app.test/')).status;`;
  const { outputFiles, warnings } = await build({
    stdin: { contents, resolveDir: copy },
    bundle: true,
    write: false,
    platform: 'browser',
    globalName: 'bundle',
  });
  expect(warnings).toEqual([]);
  const web = { Request, Response, Headers, URL, TextEncoder, TextDecoder, performance, console };
  const timers = { setTimeout, clearTimeout, setInterval, clearInterval, queueMicrotask };
  const bundle = runInContext(`${outputFiles[0].text}; bundle`, createContext({ ...web, ...timers }));
  expect([await bundle.status(), await bundle.status()]).toEqual([200, 429]);
});
