import { emptyState, type State } from '../algorithms/limit.js';
import type { StoredCount } from './ledger.js';
import { FORMAT_VERSION, KEEP_UNTIL_OFFSET, LENGTH_OFFSET, readState, stateBytes } from './record-format.js';

/** A count that is over by our clock may still be in force by another process's. */
const CLOCK_SKEW_MS = 60_000;

/** Most records are read and written here, since a small array is cheap until something asks for its buffer. */
const scratch = new Uint8Array(1024);
const scratchView = new DataView(scratch.buffer);

function viewOf(bytes: Uint8Array): DataView {
  if (bytes.length > scratch.length) return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  scratch.set(bytes);
  return scratchView;
}

/** A record that is read and written whole, decoded. A log's entries are part of its state. */
export class StoredRecord {
  isChanged = false;
  /** False for bytes in an unknown format, until the record is cleared. */
  isReadable: boolean;
  #counts: StoredCount[] = [];

  constructor(bytes: Uint8Array | undefined) {
    this.isReadable = bytes === undefined || this.#decode(bytes);
  }

  get counts(): readonly StoredCount[] {
    return this.isReadable ? this.#counts : [];
  }

  read(id: number): State {
    return this.#find(id)?.state ?? emptyState();
  }

  find(id: number): State | undefined {
    return this.#find(id)?.state;
  }

  write(id: number, state: State, keepUntil: number): void {
    const count = this.#find(id);
    if (count) {
      count.state = state;
      count.keepUntil = keepUntil;
    } else {
      this.#counts.push({ id, state, keepUntil });
    }
    this.isChanged = true;
  }

  clear(): void {
    this.#counts = [];
    this.isChanged = this.isReadable = true;
  }

  /** Leaves out the states that no longer carry information. */
  encode(now: number): { bytes: Uint8Array; keepUntil: number } {
    const live = this.#counts.filter(({ keepUntil }) => keepUntil + CLOCK_SKEW_MS > now);
    const size = live.reduce((sum, { state }) => sum + stateBytes(state.length), 1);
    const view = size <= scratch.length ? scratchView : new DataView(new ArrayBuffer(size));
    view.setUint8(0, FORMAT_VERSION);
    let at = 1;
    let latest = now;
    for (const { id, state, keepUntil } of live) {
      view.setFloat64(at, id, true);
      view.setFloat64(at + KEEP_UNTIL_OFFSET, keepUntil, true);
      view.setUint32(at + LENGTH_OFFSET, state.length, true);
      for (let i = 0; i < state.length; i++) view.setFloat64(at + stateBytes(i), state[i]!, true);
      at += stateBytes(state.length);
      latest = Math.max(latest, keepUntil);
    }
    return { bytes: view === scratchView ? scratch.slice(0, size) : new Uint8Array(view.buffer), keepUntil: latest };
  }

  #find(id: number): StoredCount | undefined {
    for (const count of this.#counts) if (count.id === id) return count;
    return undefined;
  }

  #decode(bytes: Uint8Array): boolean {
    if (bytes[0] !== FORMAT_VERSION) return false;
    const view = viewOf(bytes);
    let at = 1;
    while (at + stateBytes(0) <= bytes.length) {
      const length = view.getUint32(at + LENGTH_OFFSET, true);
      if (length < 4 || at + stateBytes(length) > bytes.length) return false;
      const keepUntil = view.getFloat64(at + KEEP_UNTIL_OFFSET, true);
      this.#counts.push({ id: view.getFloat64(at, true), state: readState(view, at), keepUntil });
      at += stateBytes(length);
    }
    return at === bytes.length;
  }
}
