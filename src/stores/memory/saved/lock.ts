import { type FileHandle, open, readFile, rm, stat } from 'node:fs/promises';
import { hostname } from 'node:os';
import { setTimeout as pause } from 'node:timers/promises';

const TOUCH_EVERY_MS = 1000;
/** A lock that nobody touches for this long has lost its holder. */
const STALE_MS = 4000;
const POLL_MS = 100;

/** Another process has the lock. */
export class LockHeld extends Error {}

/**
 * A file that names the one process which may write. Node has no `flock`, and a process id says little across
 * containers and reboots, so the holder also touches the file each second.
 */
export class FileLock {
  readonly #path: string;
  readonly #handle: FileHandle;
  readonly #timer: NodeJS.Timeout;

  static async take(path: string): Promise<FileLock> {
    const handle = await open(path, 'wx').catch(async (error) => {
      if (error.code !== 'EEXIST') throw error;
      await removeIfAbandoned(path);
    });
    if (!handle) return FileLock.take(path);
    const lock = new FileLock(path, handle);
    // The name only spares the next process a wait, so a full disk need not stop this one.
    await handle.writeFile(`process ${process.pid} on ${hostname()}\n`).catch(() => {});
    return lock;
  }

  private constructor(path: string, handle: FileHandle) {
    this.#path = path;
    this.#handle = handle;
    this.#timer = setInterval(() => handle.utimes(new Date(), new Date()).catch(() => {}), TOUCH_EVERY_MS).unref();
  }

  /** True if another process has taken this one for dead, as it may after a freeze. */
  async isUsurped(): Promise<boolean> {
    const [own, named] = await Promise.all([this.#handle.stat(), stat(this.#path).catch(() => undefined)]);
    return named !== undefined && named.ino !== own.ino;
  }

  async release(): Promise<void> {
    clearInterval(this.#timer);
    const isUsurped = await this.isUsurped();
    await this.#handle.close();
    if (!isUsurped) await rm(this.#path, { force: true });
  }
}

async function removeIfAbandoned(path: string): Promise<void> {
  const touchedAt = async (): Promise<number | undefined> => (await stat(path).catch(() => undefined))?.mtimeMs;
  const first = await touchedAt();
  const holder = (await readFile(path, 'utf8').catch(() => '')).trim();
  const patienceMs = hasExited(holder) ? 0 : STALE_MS;
  for (let waitedMs = 0; ; waitedMs += POLL_MS) {
    const latest = await touchedAt();
    if (latest === undefined) break;
    if (latest !== first) throw new LockHeld(holder || 'another process');
    if (waitedMs >= patienceMs) break;
    await pause(POLL_MS);
  }
  await rm(path, { force: true });
}

function hasExited(holder: string): boolean {
  const [, pid, host] = /^process (\d+) on (.*)$/.exec(holder) ?? [];
  if (host !== hostname()) return false;
  try {
    return !process.kill(Number(pid), 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'ESRCH';
  }
}
