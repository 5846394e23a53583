import { digestOf } from '../../model/keys.js';
import { appIdentity } from './app.js';
import { builtIn, nodeProcess } from './built-ins.js';

/** Releases that write different entries get different folders. */
const ENTRY_FORMAT = 1;
/** A running app touches its folder far more often. */
const ABANDONED_MS = 3_600_000;

/** The folder that only this user can enter. A container may have nowhere to write but its shared memory. */
function usersFolder(): string {
  const fs = builtIn('fs');
  const uid = nodeProcess()!.geteuid!();
  const problems: string[] = [];
  for (const base of [builtIn('os').tmpdir(), '/dev/shm']) {
    const path = `${base}/sluicegate-${uid}`;
    try {
      fs.mkdirSync(path, { mode: 0o700 });
    } catch (error) {
      const { code, message } = error as NodeJS.ErrnoException;
      if (code !== 'EEXIST') {
        problems.push(message);
        continue;
      }
    }
    const found = fs.lstatSync(path);
    if (found.isDirectory() && found.uid === uid && (found.mode & 0o077) === 0) return path;
    throw new Error(`${path} is not this user's alone. Remove it, or set TMPDIR to another folder.`);
  }
  throw new Error(`${problems[0]}. Set TMPDIR to a folder that can be written.`);
}

/** Gives a function that makes the app's folder for this prefix, if need be, and removes those of apps that have ended. */
export function folderMaker(prefix: string): () => string {
  // Read now, since a worker's parent and environment may change.
  const name = digestOf(`${ENTRY_FORMAT} ${appIdentity()} ${prefix}`).slice(1, 33);
  return () => {
    const fs = builtIn('fs');
    const parent = usersFolder();
    for (const other of fs.readdirSync(parent).map((each) => `${parent}/${each}`)) {
      const touchedAt = fs.statSync(other, { throwIfNoEntry: false })?.mtimeMs ?? Infinity;
      if (Date.now() - touchedAt > ABANDONED_MS) fs.rmSync(other, { recursive: true, force: true });
    }
    fs.mkdirSync(`${parent}/${name}`, { recursive: true, mode: 0o700 });
    return `${parent}/${name}`;
  };
}
