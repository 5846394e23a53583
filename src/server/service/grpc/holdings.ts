import type { CallBounds } from './protocol.js';

/** Counts the memory that the open calls of one connection hold, and with it that of all connections. */
export class Holdings {
  readonly #bounds: CallBounds;
  readonly #all: { bytes: number };
  #bytes = 0;

  constructor(bounds: CallBounds, all: { bytes: number }) {
    this.#bounds = bounds;
    this.#all = all;
  }

  /** False if there is no room. A connection that holds little is spared, so that a flood is refused before it is. */
  take(bytes: number): boolean {
    const { sharedBytes, ownBytes, mostBytes } = this.#bounds;
    if (this.#all.bytes + bytes > (this.#bytes + bytes > ownBytes ? sharedBytes : mostBytes)) return false;
    this.#bytes += bytes;
    this.#all.bytes += bytes;
    return true;
  }

  release(bytes: number): void {
    this.#bytes -= bytes;
    this.#all.bytes -= bytes;
  }
}
