// The libraries of the command and the rules loader are bundled, so that nobody installs them for one middleware. The
// rule is in package.json: what src/ imports from `devDependencies` is bundled, and dependencies and peers are not.
//
// The project's own files are not merged. Each stays where tsc put it, so there is one copy of every class, and a
// path from `import.meta.url` to a worker or an asset holds in src/ and in dist/ alike.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createRequire, isBuiltin } from 'node:module';
import { join } from 'node:path';
import { build } from 'esbuild';

const manifestIn = (folder) => JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
const { dependencies, peerDependencies } = manifestIn('.');
const INSTALLED = Object.keys({ ...dependencies, ...peerDependencies });
const FOR_NODE = { bundle: true, format: 'esm', platform: 'node', metafile: true, logLevel: 'warning' };
// Names stay, so that a stack trace can be read.
const COMPACT = { minifyWhitespace: true, lineLimit: 160, legalComments: 'eof' };

const isBundled = (specifier) =>
  !specifier.startsWith('.') &&
  !isBuiltin(specifier) &&
  !INSTALLED.some((name) => `${specifier}/`.startsWith(`${name}/`));

// A bundled library takes along all that it imports, even one of our peers, which may not be installed.
const ownFilesStayApart = {
  name: 'own files stay apart',
  setup({ onResolve }) {
    onResolve({ filter: /./ }, ({ kind, importer, path }) => {
      if (kind !== 'entry-point' && !importer.includes('node_modules') && !isBundled(path)) return { external: true };
    });
  },
};

async function filesThatImportBundled(folder) {
  const { metafile } = await build({
    ...FOR_NODE,
    entryPoints: [`${folder}/**/*.js`],
    external: ['*'],
    outdir: 'unused',
    write: false,
  });
  return Object.keys(metafile.inputs).filter((file) =>
    metafile.inputs[file].imports.some(({ path }) => isBundled(path)),
  );
}

function noticeOf(folder) {
  const { name, version, license } = manifestIn(folder);
  const files = readdirSync(folder).filter((file) => /^(licen[cs]e|notice)/i.test(file));
  if (files.length === 0) throw new Error(`${name} has no licence file to ship. List it under "dependencies".`);
  const texts = files.map((file) => readFileSync(join(folder, file), 'utf8').trim());
  return [`${name} ${version} (${license})`, ...texts].join('\n\n');
}

/** Turns `require('events')` into an import, since a bundle that is an ES module has no `require`. */
const builtInsAsImports = {
  name: 'built-ins as imports',
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /./ }, ({ kind, path }) => {
      if (kind === 'require-call' && isBuiltin(path)) return { path: path.replace('node:', ''), namespace: 'built-in' };
    });
    onLoad({ filter: /./, namespace: 'built-in' }, ({ path }) => ({
      contents: `import builtIn from 'node:${path}'; module.exports = builtIn;`,
    }));
  },
};

/**
 * ioredis is CommonJS, and fails in an application that is bundled as an ES module. So `#ioredis` in package.json gives
 * bundlers this copy, which is one, and gives Node the installed package, which instrumentation can find.
 */
async function copyIoredisForBundlers(folder) {
  for (const name of readdirSync(folder, { recursive: true }).filter((name) => name.endsWith('.js'))) {
    const code = readFileSync(join(folder, name), 'utf8');
    if (code.includes("from 'ioredis'"))
      writeFileSync(join(folder, name), code.replaceAll("from 'ioredis'", "from '#ioredis'"));
  }
  const names = Object.keys(createRequire(import.meta.url)('ioredis')).filter((name) => name !== 'default');
  const { metafile } = await build({
    ...FOR_NODE,
    ...COMPACT,
    stdin: { contents: `export { ${names} } from 'ioredis';`, resolveDir: '.' },
    outfile: join(folder, 'vendor/ioredis.js'),
    plugins: [builtInsAsImports],
  });
  return metafile;
}

/** Rewrites the compiled files in `folder`. What several of them share goes in vendor/, with the licences. */
export async function bundleLibraries(folder) {
  const { metafile } = await build({
    ...FOR_NODE,
    ...COMPACT,
    entryPoints: await filesThatImportBundled(folder),
    outbase: folder,
    outdir: folder,
    allowOverwrite: true,
    splitting: true,
    chunkNames: 'vendor/[hash]',
    external: Object.keys(dependencies),
    plugins: [ownFilesStayApart],
    // CommonJS libraries load Node's own modules with `require`. Any path will do for those, and
    // `import.meta.url` is undefined once an application has been bundled as CommonJS.
    banner: {
      js: "import { createRequire as __require_from } from 'node:module';\nconst require = __require_from(process.execPath);",
    },
  });
  const inputs = { ...metafile.inputs, ...(await copyIoredisForBundlers(folder)).inputs };
  const packages = new Set(
    Object.keys(inputs).flatMap((file) => file.match(/^.*node_modules\/(?:@[^/]+\/)?[^/]+/) ?? []),
  );
  const notices = [...packages].map(noticeOf).sort();
  writeFileSync(join(folder, 'vendor/LICENSES.txt'), `${notices.join(`\n\n${'='.repeat(80)}\n\n`)}\n`);
}
