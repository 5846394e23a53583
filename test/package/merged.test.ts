// The build merges src/ into few files. What an entry does not need must stay out of those that it loads.
import { readdirSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { build } from 'esbuild';
import { expect, test } from 'vitest';
import { ROOT } from '../support/processes.js';

const DIST = join(ROOT, 'dist/esm');
const { exports } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));

const bundled = (contents: string, options = {}) =>
  build({
    stdin: { contents, resolveDir: DIST },
    absWorkingDir: DIST,
    bundle: true,
    write: false,
    metafile: true,
    format: 'esm',
    packages: 'external',
    ...options,
  });

/** The built files that Node reads for these, and the packages and built-ins that they name. */
async function loadedBy(...entries: string[]) {
  const imports = entries.map((entry) => `import './${entry}';`).join('');
  const { metafile } = await bundled(imports, { ignoreAnnotations: true, external: ['#ioredis'] });
  const { '<stdin>': _, ...inputs } = metafile.inputs;
  const outside = Object.values(inputs).flatMap((input) => input.imports.filter(({ external }) => external));
  return { files: Object.keys(inputs), outside: outside.map(({ path }) => path) };
}

/** The build heads each module's code with its path. */
const modulesIn = (file: string) =>
  Array.from(readFileSync(join(DIST, file), 'utf8').matchAll(/^\/\/ (src\/\S+\.ts)$/gm), ([, path]) => path);

test('the library and an adapter are five files, which load nothing else', async () => {
  const { files, outside } = await loadedBy('index.js', 'adapters/express.js');
  const names = files.map((file) => basename(file).match(/^[a-z]+/)![0]);
  expect([names.sort(), outside]).toEqual([['express', 'index', 'library', 'middleware', 'rolldown'], []]);
});

test('no module is in two files', () => {
  const files = readdirSync(DIST, { recursive: true, encoding: 'utf8' }).filter((file) => file.endsWith('.js'));
  const modules = files.flatMap(modulesIn);
  expect(modules).toContain('src/model/outcome.ts');
  expect(modules.filter((path, i) => modules.indexOf(path) < i)).toEqual([]);
});

const ENTRIES = Object.values(exports).flatMap((entry) => entry.import?.replace('./dist/esm/', '') ?? []);

test.each(ENTRIES.filter((entry) => entry !== 'config/index.js'))(
  '%s loads none of the file reader or the server',
  async (entry) => {
    const modules = (await loadedBy(entry)).files.flatMap(modulesIn);
    expect(modules).toContain('src/common/arguments.ts');
    expect(modules.filter((path) => /^src\/(config|server|demo|replay|cli)\//.test(path))).toEqual([]);
  },
);

test.each([
  ...['stores/cloudflare/index.js', 'stores/upstash/index.js', 'stores/records/index.js'],
  ...['client/index.js', 'adapters/fetch.js', 'adapters/hono.js'],
])('%s loads no Node built-in and no package', async (entry) => {
  expect((await loadedBy(entry)).outside).toEqual([]);
});

test.each([
  ['StoreError', 'index.js', []],
  ['tokenBucket', 'index.js', ['TokenBucket']],
  ['pacedFetch', 'client/index.js', []],
  ['createLimiter', 'index.js', ['Engine', 'SlidingWindow', 'TokenBucket']],
])("an application's bundle of %s keeps only the classes that it needs", async (name, entry, needed) => {
  const { outputFiles } = await bundled(`export { ${name} } from './${entry}';`);
  const isKept = (each) => outputFiles[0].text.includes(`var ${each} = class`);
  expect(['Engine', 'RequestLimiter', 'SlidingWindow', 'TokenBucket'].filter(isKept)).toEqual(needed);
});
