import { readdirSync, readFileSync } from 'node:fs';
import { join, posix, sep } from 'node:path';
import { build } from 'esbuild';
import { expect, test } from 'vitest';
import { ROOT } from '../support/processes.js';

const LAYERS =
  `common algorithms model stores engine limiter otel testing request identity costs notify rules accounts reports
  http adapters config server demo replay client cli`.split(/\s+/);
const SOURCE = join(ROOT, 'src');
const { exports, dependencies, peerDependencies, devDependencies } = JSON.parse(
  readFileSync(join(ROOT, 'package.json'), 'utf8'),
);

const FILES = readdirSync(SOURCE, { recursive: true, encoding: 'utf8' }).filter((file) => file.endsWith('.ts'));

/** Every import in src/, those of types included. */
const imports = FILES.flatMap((file) => {
  const statements = /^(?:import|export|\}).* from '(.+)';$|^import '(.+)';$|\bimport\('(.+?)'\)/gm;
  const found = [...readFileSync(join(SOURCE, file), 'utf8').matchAll(statements)];
  return found.map(([, ...names]) => ({ file: file.replaceAll(sep, '/'), specifier: names.find(Boolean)! }));
});

test('a folder of src/ imports only from those before it', () => {
  const folders = readdirSync(SOURCE, { withFileTypes: true }).filter((entry) => entry.isDirectory());
  expect(folders.map(({ name }) => name).sort()).toEqual(LAYERS.toSorted());
  // The root entry stands above the library and its headers, and nothing in them may import it.
  const layerOf = (path) => (path.includes('/') ? LAYERS.indexOf(path.split('/')[0]) : LAYERS.indexOf('http') + 0.5);
  const local = imports.filter(({ specifier }) => specifier.startsWith('.') && specifier.endsWith('.js'));
  expect(local).toContainEqual({ file: 'engine/engine.ts', specifier: '../model/charge.js' });
  const upward = local.filter(({ file, specifier }) => layerOf(posix.join(file, '..', specifier)) > layerOf(file));
  expect(upward).toEqual([]);
});

test('no files import each other in a circle, even for types', () => {
  let left = imports
    .filter(({ specifier }) => specifier.startsWith('.'))
    .map(({ file, specifier }) => [file, posix.join(file, '..', specifier).replace(/js$/, 'ts')]);
  expect(left.length).toBeGreaterThan(1000);
  // An import is part of no circle unless its file is imported and its target imports.
  for (let before = 0; before !== left.length; ) {
    const [importers, imported] = [0, 1].map((end) => new Set(left.map((edge) => edge[end])));
    before = left.length;
    left = left.filter(([file, target]) => imported.has(file) && importers.has(target));
  }
  expect(left).toEqual([]);
});

test('a type name is declared once, but for the options that each adapter exports', () => {
  const declared = FILES.flatMap((file) => {
    const declarations = /^(?:export )?(?:abstract )?(?:type|interface|class) (\w+)/gm;
    return Array.from(readFileSync(join(SOURCE, file), 'utf8').matchAll(declarations), ([, name]) => name);
  });
  expect([...new Set(declared.filter((name, i) => declared.indexOf(name) < i))]).toEqual(['RateLimitOptions']);
});

/** What a file loads at once: the project's files, and the packages and built-ins that they name. */
async function loadedBy(entry: string) {
  const { metafile } = await build({
    entryPoints: [join(SOURCE, entry)],
    absWorkingDir: SOURCE,
    bundle: true,
    write: false,
    metafile: true,
    format: 'esm',
    platform: 'node',
    packages: 'external',
  });
  // The inputs, since Node loads even what a bundler would shake out.
  const outside = Object.values(metafile.inputs).flatMap((input) => input.imports.filter(({ external }) => external));
  return { files: Object.keys(metafile.inputs), outside: outside.map(({ path }) => path) };
}

const isIn = (names: string[], specifier: string) => names.some((name) => `${specifier}/`.startsWith(`${name}/`));

test('every package that src/ imports is declared', () => {
  const declared = Object.keys({ ...dependencies, ...peerDependencies, ...devDependencies });
  const packages = imports.filter(({ specifier }) => !/^(\.|node:)/.test(specifier));
  expect(packages.filter(({ specifier }) => !isIn(declared, specifier))).toEqual([]);
});

const ENTRIES = Object.values(exports).flatMap(
  (entry) => entry.import?.replace('./dist/esm/', '').replace(/js$/, 'ts') ?? [],
);

test.each(ENTRIES.filter((entry) => entry !== 'config/index.ts'))(
  '%s loads none of the file reader or the server, and none of their libraries',
  async (entry) => {
    const { files, outside } = await loadedBy(entry);
    expect(files).toContain(entry);
    expect(files.filter((file) => /^(config|server|demo|replay|cli)\//.test(file))).toEqual([]);
    const allowed = [...Object.keys({ ...dependencies, ...peerDependencies }), '@noble/hashes', 'ipaddr.js'];
    expect(outside.filter((path) => !/^(node|cloudflare):/.test(path) && !isIn(allowed, path))).toEqual([]);
  },
);

test.each([
  ['index.ts', ['@noble/hashes']],
  ['stores/cloudflare/index.ts', ['@noble/hashes']],
  ['stores/upstash/index.ts', ['@noble/hashes']],
  ['stores/records/index.ts', ['@noble/hashes']],
  ['client/index.ts', ['@noble/hashes']],
  ['adapters/fetch.ts', ['@noble/hashes', 'ipaddr.js']],
  ['adapters/hono.ts', ['@noble/hashes', 'ipaddr.js']],
])('%s loads no Node built-in, and no package but %j', async (entry, allowed) => {
  const { outside } = await loadedBy(entry);
  expect(outside.filter((path) => !isIn(allowed, path))).toEqual([]);
});
