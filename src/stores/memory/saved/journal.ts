import { type FileHandle, open, rename, rm } from 'node:fs/promises';
import { nextTurn } from '../../../common/timers.js';
import type { TrackedBackend } from './backend.js';
import { encodeEntry, HEADER, type SavedRecord } from './format.js';

export const SAVE_EVERY_MS = 1000;
/** The records that are encoded in one turn, which takes about a millisecond. */
const PAGE_SIZE = 512;
const MIN_REWRITE_BYTES = 1 << 20;
/** The keys name clients and their addresses. */
const OWNER_ONLY = 0o600;

/** What a file held when it was read. */
export interface FileExtent {
  /** The length of its sound part. */
  readonly length: number;
  /** About how much of that was not outdated. */
  readonly liveLength: number;
}

/**
 * Appends changed records to a counts file, and writes the file anew once it has doubled. It works a page at a time,
 * so no request waits for it. Only the lock's holder may use it, and only one save at a time.
 */
export class SavedLog {
  readonly #path: string;
  readonly #store: TrackedBackend;
  #file: FileHandle | undefined;
  #length: number;
  #liveLength: number;
  /** Whether the file lacks changes that are no longer tracked. */
  #isBehind: boolean;

  /** With no `extent`, the first save writes every record. */
  constructor(path: string, store: TrackedBackend, extent?: FileExtent) {
    this.#path = path;
    this.#store = store;
    this.#length = extent?.length ?? 0;
    this.#liveLength = extent?.liveLength ?? 0;
    this.#isBehind = extent === undefined;
  }

  /** If it rejects, the next save makes up for it. */
  async save(): Promise<void> {
    if (!this.#isBehind) await this.#appendChanges();
    if (this.#isBehind || this.#length > Math.max(MIN_REWRITE_BYTES, 2 * this.#liveLength)) await this.#rewrite();
  }

  /** Removes the file if it has nothing left to keep. */
  async close(): Promise<void> {
    await this.#file?.close();
    for (const { counts } of this.#store.everyRecord()) if (counts.length > 0) return;
    await rm(this.#path, { force: true });
  }

  /** `copy` is a file that is being written anew, and needs the changes too. False if they were too many to tell. */
  async #appendChanges(copy?: FileHandle): Promise<boolean> {
    const changes = this.#store.takeChanges();
    const canAppend = !this.#isBehind && changes !== 'all';
    this.#isBehind = true;
    if (changes === 'all') return false;
    const lengthBefore = this.#length;
    for (const page of pagesOf(changes)) {
      const bytes = this.#encode(page);
      await copy?.writeFile(bytes);
      if (canAppend) await this.#append(bytes);
    }
    if (this.#length > lengthBefore) await this.#file!.datasync();
    this.#isBehind = !canAppend;
    return true;
  }

  async #append(bytes: Buffer): Promise<void> {
    if (!this.#file) {
      this.#file = await open(this.#path, 'a', OWNER_ONLY);
      // Entries behind a torn one could never be read.
      await this.#file.truncate(this.#length);
    }
    const whole = this.#length === 0 ? Buffer.concat([HEADER, bytes]) : bytes;
    await this.#file.writeFile(whole);
    this.#length += whole.length;
  }

  async #rewrite(): Promise<void> {
    const draftPath = `${this.#path}.new`;
    const draft = await open(draftPath, 'w', OWNER_ONLY);
    try {
      await draft.writeFile(HEADER);
      let isWhole = true;
      let dueAt = performance.now() + SAVE_EVERY_MS;
      for (const page of pagesOf(this.#store.everyRecord())) {
        const bytes = this.#encode(page.filter(({ counts }) => counts.length > 0));
        await (bytes.length > 0 ? draft.writeFile(bytes) : nextTurn());
        if (performance.now() < dueAt) continue;
        // A large table takes seconds, and a crash meanwhile must lose no more than at any other time.
        isWhole = (await this.#appendChanges(draft)) && isWhole;
        dueAt = performance.now() + SAVE_EVERY_MS;
      }
      await draft.datasync();
      const { size } = await draft.stat();
      await this.#file?.close();
      this.#file = undefined;
      await rename(draftPath, this.#path);
      this.#length = this.#liveLength = size;
      this.#isBehind = !isWhole;
    } finally {
      await draft.close();
      await rm(draftPath, { force: true });
    }
  }

  #encode(records: readonly SavedRecord[]): Buffer {
    const now = this.#store.now();
    return Buffer.concat(records.map((record) => encodeEntry(record, now)));
  }
}

/** A page must be encoded before anything else runs, since its states may be the table's own. */
function* pagesOf(records: Iterable<SavedRecord>): Generator<SavedRecord[]> {
  let page: SavedRecord[] = [];
  for (const record of records) {
    if (page.push(record) < PAGE_SIZE) continue;
    yield page;
    page = [];
  }
  if (page.length > 0) yield page;
}
