// Compiles src/ to dist/. There is one copy of the code, as ES modules: `require` reaches it through
// one-line CommonJS files, which exist so that CommonJS projects get type declarations of their own kind.
import { execSync } from 'node:child_process';
import { chmodSync, cpSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { posix } from 'node:path';

const { exports, bin } = JSON.parse(readFileSync('package.json', 'utf8'));
const foldersAnd = (wanted) => (path) => statSync(path).isDirectory() || wanted(path);

rmSync('dist', { recursive: true, force: true });
execSync('npx tsc --outDir dist/esm', { stdio: 'inherit' });
cpSync('src', 'dist/esm', { recursive: true, filter: foldersAnd((path) => !path.endsWith('.ts')) });
chmodSync(bin.sluicegate, 0o755);

cpSync('dist/esm', 'dist/cjs', { recursive: true, filter: foldersAnd((path) => path.endsWith('.d.ts')) });
writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n');
for (const entry of Object.values(exports).filter((entry) => entry.require)) {
  const target = posix.relative(posix.dirname(entry.require), entry.import);
  writeFileSync(entry.require, `module.exports = require('${target}');\n`);
}
