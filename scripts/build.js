// Compiles src/ to dist/. There is one copy of the code, as ES modules: `require` reaches it through
// one-line CommonJS files, which exist so that CommonJS projects get type declarations of their own kind.
import { execFileSync } from 'node:child_process';
import { chmodSync, cpSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join, posix } from 'node:path';
import { bundle } from './bundle.js';

/** What tests and the benchmark load from dist/ by its path, besides the public entries. */
const INNER_ENTRIES = [
  ...['server/index', 'replay/index', 'http/request-limiter'],
  ...['config/read', 'config/threaded-read', 'identity/key-table'],
];

const { exports, bin } = JSON.parse(readFileSync('package.json', 'utf8'));
const entries = Object.values(exports).filter((entry) => entry.import);
const nameOf = (file) => posix.relative('dist/esm', file).replace(/\.js$/, '');
const declarationOf = (file) => join(file.replace(/\.js$/, '.d.ts'));

/** The declaration files that the entry points lead to. */
function publicDeclarations() {
  const files = new Set(entries.map((entry) => declarationOf(entry.import)));
  for (const file of files) {
    const imports = readFileSync(file, 'utf8').matchAll(/\b(?:from |import[ (])['"](\.[^'"]+\.js)['"]/g);
    for (const [, path] of imports) files.add(declarationOf(join(file, '..', path)));
  }
  return files;
}

rmSync('dist', { recursive: true, force: true });
const tsc = ['node_modules/typescript/bin/tsc', '--emitDeclarationOnly', '--outDir', 'dist/esm'];
execFileSync(process.execPath, tsc, { stdio: 'inherit' });
await bundle('dist/esm', [...entries.map((entry) => nameOf(entry.import)), nameOf(bin.sluicegate), ...INNER_ENTRIES]);
cpSync('src', 'dist/esm', { recursive: true, filter: (path) => statSync(path).isDirectory() || !path.endsWith('.ts') });
chmodSync(bin.sluicegate, 0o755);

const declarations = publicDeclarations();
for (const name of readdirSync('dist/esm', { recursive: true }).filter((name) => name.endsWith('.d.ts'))) {
  const file = join('dist/esm', name);
  if (declarations.has(file)) cpSync(file, join('dist/cjs', name));
  else rmSync(file);
}

writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n');
for (const entry of entries.filter((entry) => entry.require)) {
  const target = posix.relative(posix.dirname(entry.require), entry.import);
  writeFileSync(entry.require, `module.exports = require('${target}');\n`);
}
