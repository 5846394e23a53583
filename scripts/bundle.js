// The libraries of the command and the rules loader are bundled, so that nobody installs them for one middleware. The
// rule is in package.json: what src/ imports from `devDependencies` is bundled, and dependencies and peers are not.
//
// The project's own files are not merged. Each stays where tsc put it, so there is one copy of every class, and a
// path from `import.meta.url` to a worker or an asset holds in src/ and in dist/ alike.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { join } from 'node:path';
import { build } from 'esbuild';

const manifestIn = (folder) => JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
const { dependencies, peerDependencies } = manifestIn('.');
const INSTALLED = Object.keys({ ...dependencies, ...peerDependencies });
const FOR_NODE = { bundle: true, format: 'esm', platform: 'node', metafile: true, logLevel: 'warning' };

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

/** Rewrites the compiled files in `folder`. What several of them share goes in vendor/, with the licences. */
export async function bundleLibraries(folder) {
  const { metafile } = await build({
    ...FOR_NODE,
    entryPoints: await filesThatImportBundled(folder),
    outbase: folder,
    outdir: folder,
    allowOverwrite: true,
    splitting: true,
    // Names stay, so that a stack trace can be read.
    minifyWhitespace: true,
    lineLimit: 160,
    legalComments: 'eof',
    chunkNames: 'vendor/[hash]',
    external: Object.keys(dependencies),
    plugins: [ownFilesStayApart],
    // CommonJS libraries load Node's own modules with `require`. Any path will do for those, and
    // `import.meta.url` is undefined once an application has been bundled as CommonJS.
    banner: {
      js: "import { createRequire as __require_from } from 'node:module';\nconst require = __require_from(process.execPath);",
    },
  });
  const packages = new Set(
    Object.keys(metafile.inputs).flatMap((file) => file.match(/^.*node_modules\/(?:@[^/]+\/)?[^/]+/) ?? []),
  );
  const notices = [...packages].map(noticeOf).sort();
  writeFileSync(join(folder, 'vendor/LICENSES.txt'), `${notices.join(`\n\n${'='.repeat(80)}\n\n`)}\n`);
}
