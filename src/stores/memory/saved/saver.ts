import { createReadStream, existsSync } from 'node:fs';
import { rm, stat } from 'node:fs/promises';
import type { TrackedBackend } from './backend.js';
import { decodeFile, type SavedRecord, UnknownFormat } from './format.js';
import { type FileExtent, SAVE_EVERY_MS, SavedLog } from './journal.js';
import { FileLock, LockHeld } from './lock.js';

const CHUNK_BYTES = 1 << 20;
/** After a failure, so many saves are left out. */
const SAVES_SKIPPED = 4;
/** Receipts and claims serve other records, and are no reason to start a file. */
const HELPER_SCOPE = 'sluicegate:';
const OTHER_STORES = 'a store, such as sqlite:/data/counts.db or redis://127.0.0.1:6379, or say store: memory';

export const notSaved = (problem: string): string => `Quotas and blocks will not survive a restart. ${problem}`;

export const unwritable = (path: string, code: string): string =>
  `Cannot write ${path} (${code}). Make its folder writable, or give the rules file ${OTHER_STORES}.`;

export async function readInto(
  store: TrackedBackend,
  path: string,
  isWanted: (record: SavedRecord) => boolean = () => true,
): Promise<FileExtent> {
  let entries = 0;
  const length = await decodeFile(createReadStream(path, { highWaterMark: CHUNK_BYTES }), (record) => {
    entries++;
    if (isWanted(record)) store.load(record);
  }).catch((error) => {
    if (error.code === 'ENOENT') return 0;
    if (!(error instanceof UnknownFormat)) throw new Error(`Cannot read the counts in ${path}: ${error.message}`);
    throw new Error(`${path} is no counts file of this release. Move it away, or run the release that wrote it.`);
  });
  return { length, liveLength: length * Math.min(1, store.size / (entries || 1)) };
}

/** Owns the counts file from when there is first something to keep in it. */
export class Saver {
  readonly #store: TrackedBackend;
  readonly #path: string;
  readonly #onProblem: (message: string) => void;
  #owned: { readonly lock: FileLock; readonly journal: SavedLog } | undefined;
  /** Set once this process is not to write the file. */
  #hasGivenUp = false;
  #savesToSkip = 0;
  #isFailing = false;
  #timer: NodeJS.Timeout | undefined;
  #saving: Promise<void> | undefined;
  #stopping: Promise<void> | undefined;

  constructor(store: TrackedBackend, path: string, onProblem: (message: string) => void) {
    this.#store = store;
    this.#path = path;
    this.#onProblem = onProblem;
  }

  /** Locks and reads the file. If it is taken late, the records that this process has made meanwhile stand. */
  async takeFile(insists: boolean, isLate = false): Promise<void> {
    const [store, path] = [this.#store, this.#path];
    const lock = await FileLock.take(`${path}.lock`).catch((error) => {
      const problem =
        error instanceof LockHeld
          ? `${path} is in use by ${error.message}. Stop that server, or give the rules file ${OTHER_STORES}.`
          : unwritable(path, error.code);
      // Two servers would each admit a whole quota.
      if (insists && error instanceof LockHeld) throw new Error(problem);
      this.#giveUp(problem);
    });
    try {
      const own = new Set(isLate && existsSync(path) ? Array.from(store.everyRecord(), nameOf) : []);
      const extent = await readInto(store, path, (record) => own.size === 0 || !own.has(nameOf(record)));
      if (!lock) return;
      const lostBytes = ((await stat(path).catch(() => undefined))?.size ?? 0) - extent.length;
      if (lostBytes > 0)
        this.#onProblem(`The last ${lostBytes} bytes of ${path} are cut short or damaged, and are dropped.`);
      await rm(`${path}.new`, { force: true });
      this.#owned = { lock, journal: new SavedLog(path, store, isLate ? undefined : extent) };
    } catch (error) {
      await lock?.release();
      throw error;
    }
  }

  start(): void {
    const save = (): void => {
      if (this.#saving || this.#savesToSkip-- > 0) return;
      this.#saving = this.#save().finally(() => {
        this.#saving = undefined;
      });
    };
    this.#timer = setInterval(save, SAVE_EVERY_MS).unref();
  }

  stop(): Promise<void> {
    this.#stopping ??= this.#finish();
    return this.#stopping;
  }

  async #finish(): Promise<void> {
    clearInterval(this.#timer);
    await this.#saving;
    this.#isFailing = false;
    await this.#save();
    try {
      if (!this.#hasGivenUp) await this.#owned?.journal.close();
      await this.#owned?.lock.release();
    } catch (error) {
      this.#onProblem(`Cannot close ${this.#path}: ${(error as Error).message}`);
    }
  }

  async #save(): Promise<void> {
    if (this.#hasGivenUp) return void this.#store.takeChanges();
    try {
      if (!this.#owned && this.#hasNews())
        await this.takeFile(false, true).catch(({ message }) => this.#giveUp(message));
      if (await this.#owned?.lock.isUsurped()) return this.#giveUp(`Another process has taken over ${this.#path}.`);
      await this.#owned?.journal.save();
      this.#isFailing = false;
    } catch (error) {
      if (!this.#isFailing)
        this.#onProblem(`Cannot save counts to ${this.#path}, and will try again: ${(error as Error).message}`);
      this.#isFailing = true;
      this.#savesToSkip = SAVES_SKIPPED;
    }
  }

  #hasNews(): boolean {
    const changes = this.#store.takeChanges();
    if (changes === 'all') return true;
    for (const { scope, counts } of changes) if (counts.length > 0 && !scope.startsWith(HELPER_SCOPE)) return true;
    return false;
  }

  #giveUp(problem: string): void {
    this.#hasGivenUp = true;
    this.#onProblem(notSaved(problem));
  }
}

const nameOf = ({ scope, key }: SavedRecord): string => `${scope.length}:${scope}${key}`;
