// Node takes longer to find and link a small file than to run it, so src/ is merged into few. Every module is in just
// one of them, so there is one copy of every class. Nothing is minified, so that a stack trace can be read.
//
// Libraries are bundled too, so that nobody installs the command's for one middleware. The rule is in package.json:
// what src/ imports from `devDependencies` is bundled, and dependencies and peers are not.
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { builtinModules, createRequire } from 'node:module';
import { dirname, join, posix, relative, resolve, sep } from 'node:path';
import { build } from 'rolldown';
import { esmExternalRequirePlugin } from 'rolldown/plugins';

const manifestIn = (folder) => JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
const { dependencies, peerDependencies } = manifestIn('.');
const INSTALLED = Object.keys({ ...dependencies, ...peerDependencies });

const OUTPUT = {
  format: 'esm',
  // One character outside Latin-1 would double the size of its whole file in memory.
  charset: 'ascii',
  comments: { legal: true, annotation: true, jsdoc: false },
  minifyInternalExports: false,
  polyfillRequire: false,
};

/** Each is one file, with all that its modules import, but for what an earlier one has. */
const SHARED_FILES = {
  library: /^index$/,
  middleware: /^adapters\/shared\//,
};

const isOwn = (id) => id.startsWith(resolve('src') + sep);
/** Such as `engine/engine`. */
const nameOf = (id) => relative('src', id).replaceAll(sep, '/').replace(/\.ts$/, '');
const sourceOf = (name) => resolve('src', `${name}.ts`);

// A bundled library takes along all that it imports, even one of our peers, which may not be installed.
const isInstalled = (specifier, importer) =>
  importer !== undefined && isOwn(importer) && INSTALLED.some((name) => `${specifier}/`.startsWith(`${name}/`));

/** Keeps a path from `import.meta.url` to an asset or a thread true, whichever file its module is merged into. */
const pathsHold = {
  name: 'paths hold',
  transform(code, id) {
    if (!isOwn(id) || !code.includes('import.meta.url')) return undefined;
    for (const [, path] of code.matchAll(/new URL\(['"]([^'"]+)\.js['"], import\.meta\.url\)/g)) {
      const thread = resolve(dirname(id), `${path}.ts`);
      if (existsSync(thread)) this.emitFile({ type: 'chunk', id: thread, fileName: `${nameOf(thread)}.js` });
    }
    // One with a fallback is for an application's bundle, where it finds only packages.
    return code.replaceAll(/import\.meta\.url(?! \?\?)/g, `__urlOf("${nameOf(id)}.js")`);
  },
  renderChunk(code, { fileName }) {
    const urlOf = (_, file) => `new URL("${posix.relative(posix.dirname(fileName), file)}", import.meta.url).href`;
    return code.replaceAll(/__urlOf\("(.+?)"\)/g, urlOf);
  },
};

/**
 * CommonJS libraries load Node's own modules with `require`. Any path will do for those, and `import.meta.url` is
 * undefined once an application has been bundled as CommonJS.
 */
const requireWhereUsed = {
  name: 'require where used',
  renderChunk(code) {
    if (!/(?<![.\w])require\(/.test(code)) return undefined;
    const definition =
      "import { createRequire as __requireFrom } from 'node:module';\nconst require = __requireFrom(process.execPath);\n";
    return code.replace(/^(#!.*\n)?/, `$1${definition}`);
  },
};

/**
 * `"sideEffects": false` lets an application's bundler drop whole files, which is too coarse once they are merged. This
 * says the same of each constant in them, so that one which is not used goes, with all that it names.
 */
const constantsArePure = {
  name: 'constants are pure',
  renderChunk(code, { name }) {
    if (!(name in SHARED_FILES)) return undefined;
    const computed = this.parse(code)
      .body.flatMap(({ declarations = [] }) => declarations.flatMap(({ init }) => init ?? []))
      .filter(({ type, start, end }) => !/Function|Class|Literal/.test(type) && /[(.]/.test(code.slice(start, end)));
    return computed.reduceRight(
      (text, { start, end }) =>
        `${text.slice(0, start)}/* @__PURE__ */ (() => (${text.slice(start, end)}))()${text.slice(end)}`,
      code,
    );
  },
};

function bundleSource(folder, entries) {
  const groups = Object.entries(SHARED_FILES).map(([name, pattern]) => ({
    name,
    test: (id) => isOwn(id) && pattern.test(nameOf(id)),
  }));
  return build({
    input: Object.fromEntries(entries.map((name) => [name, sourceOf(name)])),
    platform: 'node',
    external: isInstalled,
    preserveEntrySignatures: 'strict',
    plugins: [pathsHold, requireWhereUsed, constantsArePure],
    output: {
      ...OUTPUT,
      dir: folder,
      chunkFileNames: 'shared/[name]-[hash].js',
      codeSplitting: { groups },
      paths: { ioredis: '#ioredis' },
    },
  });
}

/**
 * ioredis is CommonJS, and fails in an application that is bundled as an ES module. So `#ioredis` in package.json gives
 * bundlers this copy, which is one, and gives Node the installed package, which instrumentation can find.
 */
function copyIoredisForBundlers(folder) {
  const names = Object.keys(createRequire(import.meta.url)('ioredis')).filter((name) => name !== 'default');
  const entry = {
    name: 'entry',
    resolveId: (id) => (id === 'entry' ? id : undefined),
    load: (id) => (id === 'entry' ? `export { ${names} } from 'ioredis';` : undefined),
  };
  return build({
    input: 'entry',
    platform: 'node',
    plugins: [entry, esmExternalRequirePlugin({ external: builtinModules.flatMap((name) => [name, `node:${name}`]) })],
    output: { ...OUTPUT, file: join(folder, 'vendor/ioredis.js'), paths: (name) => name.replace(/^(node:)?/, 'node:') },
  });
}

function noticeOf(folder) {
  const { name, version, license } = manifestIn(folder);
  const files = readdirSync(folder).filter((file) => /^(licen[cs]e|notice)/i.test(file));
  if (files.length === 0) throw new Error(`${name} has no licence file to ship. List it under "dependencies".`);
  const texts = files.map((file) => readFileSync(join(folder, file), 'utf8').trim());
  return [`${name} ${version} (${license})`, ...texts].join('\n\n');
}

/** Compiles src/ into `folder`. Each of `entries`, such as `adapters/express`, keeps its path and its exports. */
export async function bundle(folder, entries) {
  const builds = await Promise.all([bundleSource(folder, entries), copyIoredisForBundlers(folder)]);
  const modules = builds.flatMap(({ output }) => output).flatMap(({ moduleIds }) => moduleIds);
  const packages = new Set(
    modules.flatMap((id) => id.replaceAll(sep, '/').match(/^.*node_modules\/(?:@[^/]+\/)?[^/]+/) ?? []),
  );
  const notices = [...packages].map(noticeOf).sort();
  writeFileSync(join(folder, 'vendor/LICENSES.txt'), `${notices.join(`\n\n${'='.repeat(80)}\n\n`)}\n`);
}
