import type { State } from '../../algorithms/limit.js';

export const PAGE_BITS = 10;
export const PAGE_SIZE = 1 << PAGE_BITS;

/** How much a row is worth keeping. Eviction takes the lowest first. */
export const Standing = { free: 0, neverRefused: 1, refused: 2 } as const;

const WIDTH = 4;
const MAX_COLUMNS = 6;

interface LooseState {
  readonly state: State;
  readonly keepUntil: number;
}

/**
 * The records of up to `PAGE_SIZE` keys, as rows of typed arrays: no object per key, and nothing for the
 * garbage collector to trace. A state of four numbers is packed in its limit's column. Others are kept loose.
 */
export class Page {
  readonly keys: (string | undefined)[];
  /** When each row expires. */
  readonly keepUntil: Float64Array;
  readonly standing: Uint8Array;
  /** The number of rows of each standing. */
  readonly tally: number[];
  /** No row expires before this. */
  earliest = Infinity;

  readonly #columnIds: number[] = [];
  readonly #columns: Float64Array[] = [];
  #loose: (Map<number, LooseState> | undefined)[] | undefined;
  /** No row before this one is free. */
  #firstFree = 0;

  constructor(
    readonly number: number,
    readonly rows: number,
  ) {
    this.keys = new Array(rows);
    this.keepUntil = new Float64Array(rows).fill(Infinity);
    this.standing = new Uint8Array(rows);
    this.tally = [rows, 0, 0];
  }

  /** A packed state is copied into `scratch`, which is then returned. */
  read(row: number, id: number, scratch: State): State | undefined {
    const loose = this.#loose?.[row]?.get(id);
    if (loose) return loose.state;
    const column = this.#columnOf(id);
    if (!column) return undefined;
    const at = row * WIDTH;
    scratch[0] = column[at]!;
    scratch[1] = column[at + 1]!;
    scratch[2] = column[at + 2]!;
    scratch[3] = column[at + 3]!;
    return scratch;
  }

  /** Returns whether it kept the array itself, and not a copy. */
  write(row: number, id: number, state: State, keepUntil: number, now: number): boolean {
    if (keepUntil > this.keepUntil[row]!) this.keepUntil[row] = keepUntil;
    const column = state.length === WIDTH ? (this.#columnOf(id) ?? this.#addColumn(id)) : undefined;
    if (!column) {
      this.#writeLoose(row, id, { state, keepUntil }, now);
      return true;
    }
    const at = row * WIDTH;
    column[at] = state[0];
    column[at + 1] = state[1];
    column[at + 2] = state[2];
    column[at + 3] = state[3];
    this.#loose?.[row]?.delete(id);
    return false;
  }

  occupy(key: string, keepUntil: number): number {
    const row = this.standing.indexOf(Standing.free, this.#firstFree);
    this.#firstFree = row + 1;
    this.keys[row] = key;
    this.keepUntil[row] = keepUntil;
    this.earliest = Math.min(this.earliest, keepUntil);
    this.rank(row, Standing.neverRefused);
    return row;
  }

  vacate(row: number): void {
    this.#firstFree = Math.min(this.#firstFree, row);
    this.keys[row] = undefined;
    this.keepUntil[row] = Infinity;
    this.rank(row, Standing.free);
    for (const column of this.#columns) for (let i = 0; i < WIDTH; i++) column[row * WIDTH + i] = 0;
    if (this.#loose) this.#loose[row] = undefined;
  }

  rank(row: number, standing: number): void {
    this.tally[this.standing[row]!]!--;
    this.tally[standing]!++;
    this.standing[row] = standing;
  }

  #columnOf(id: number): Float64Array | undefined {
    for (let i = 0; i < this.#columnIds.length; i++) if (this.#columnIds[i] === id) return this.#columns[i];
    return undefined;
  }

  #addColumn(id: number): Float64Array | undefined {
    if (this.#columns.length === MAX_COLUMNS) return undefined;
    this.#columnIds.push(id);
    this.#columns.push(new Float64Array(this.rows * WIDTH));
    return this.#columns.at(-1);
  }

  #writeLoose(row: number, id: number, entry: LooseState, now: number): void {
    this.#loose ??= new Array(this.rows);
    this.#loose[row] ??= new Map();
    const states = this.#loose[row];
    if (!states.has(id)) {
      for (const [otherId, other] of states) if (other.keepUntil <= now) states.delete(otherId);
      // The packed copy is out of date from here on, and must not show again when the loose one goes.
      this.#columnOf(id)?.fill(0, row * WIDTH, (row + 1) * WIDTH);
    }
    states.set(id, entry);
  }
}
