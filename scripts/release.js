import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

/** Oldest first. A server gives a commit only by its whole hash. */
export const RELEASES = [
  { version: '0.1.0', commit: '95461b9ed0793810069c2263db99dc27981276ca' },
  { version: '0.2.0', commit: '56373876ae3d05c9a8bab33bc1de06318f2b2e71' },
];
/** The latest release's commit. */
export const RELEASE = RELEASES.at(-1).commit.slice(0, 7);

const ROOT = fileURLToPath(new URL('..', import.meta.url));
// From here the release finds the packages that are installed, and `npm ci` clears it away along with them.
const CACHE = join(ROOT, 'node_modules/.cache/sluicegate');
const PATHS = ['src', 'package.json', 'tsconfig.json', 'README.md', 'docs', 'examples', 'deploy'];

function git(...args) {
  const env = { ...process.env, GIT_TERMINAL_PROMPT: '0' };
  return execFileSync('git', args, { cwd: ROOT, env, maxBuffer: Infinity, stdio: 'pipe', timeout: 50_000 });
}

function archiveOf(commit) {
  try {
    const isShallow = String(git('rev-parse', '--is-shallow-repository')).trim() === 'true';
    // Without `--depth`, the fetch takes no lock that another test's fetch could be holding.
    if (isShallow) git('fetch', '--no-tags', '--no-write-fetch-head', 'origin', commit);
    return git('archive', commit, ...PATHS);
  } catch (cause) {
    const remedy = 'Work in a Git clone. If it is shallow, run "git fetch --unshallow".';
    throw new Error(`The release is built from commit ${commit}, which Git cannot get. ${remedy}`, { cause });
  }
}

function buildIn(folder, commit) {
  execFileSync('tar', ['-x', '-C', folder], { input: archiveOf(commit) });
  // Unchecked, since the installed packages' types may have changed since the release.
  const tsc = join(ROOT, 'node_modules/typescript/bin/tsc');
  execFileSync(process.execPath, [tsc, '--noCheck', '--outDir', 'dist/esm'], { cwd: folder, stdio: 'inherit' });
  cpSync(join(folder, 'src'), join(folder, 'dist/esm'), { recursive: true, filter: (path) => !path.endsWith('.ts') });
}

/** The folder of a released package, with its docs and examples. The first call builds it from Git's history. */
export function builtRelease(commit = RELEASE) {
  const release = RELEASES.find((each) => each.commit.startsWith(commit));
  if (!release) throw new Error(`Commit ${commit} is not a release. Add it to RELEASES in scripts/release.js.`);
  const folder = join(CACHE, release.commit);
  if (existsSync(folder)) return folder;
  mkdirSync(CACHE, { recursive: true });
  // Built aside and then renamed, so that no process sees half of it.
  const draft = mkdtempSync(`${folder}-`);
  try {
    buildIn(draft, release.commit);
    renameSync(draft, folder);
  } catch (error) {
    const hasLostRace = existsSync(folder);
    if (!hasLostRace) throw error;
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
  return folder;
}
