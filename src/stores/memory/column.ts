import type { Meter, State } from '../../algorithms/limit.js';
import { StampedStatus } from '../../algorithms/status.js';

/** The numbers of a state that is packed. */
export const WIDTH = 4;
/** A state up to this long is worth copying when it grows. */
const MAX_TRIMMED = 128;

/** One limit's states, for the rows of a page. Those of four numbers are packed, and a longer one has an array. */
export class Column {
  readonly cells: Float64Array;
  #long: (State | undefined)[] | undefined;

  constructor(
    readonly id: number,
    rows: number,
  ) {
    this.cells = new Float64Array(rows * WIDTH);
  }

  /** The row's state, if it is not packed. */
  longAt(row: number): State | undefined {
    return this.#long?.[row];
  }

  /** A packed state is copied into `scratch`, which is then returned. */
  read(row: number, scratch: State): State {
    const long = this.longAt(row);
    if (long) return long;
    for (let i = 0; i < WIDTH; i++) scratch[i] = this.cells[row * WIDTH + i]!;
    return scratch;
  }

  write(row: number, state: State): void {
    const { cells } = this;
    if (state.length === WIDTH) {
      for (let i = 0; i < WIDTH; i++) cells[row * WIDTH + i] = state[i]!;
      if (this.#long) this.#long[row] = undefined;
      return;
    }
    // An array that grows takes half as much room again, and a copy takes none. The idle first cell notes its length.
    this.#long ??= new Array(cells.length / WIDTH);
    const isNew = state !== this.#long[row];
    if (!isNew && (state.length <= cells[row * WIDTH]! || state.length > MAX_TRIMMED)) return;
    this.#long[row] = state.length > MAX_TRIMMED ? state : (state.slice() as State);
    cells[row * WIDTH] = state.length;
  }

  clear(row: number): void {
    for (let i = 0; i < WIDTH; i++) this.cells[row * WIDTH + i] = 0;
    if (this.#long) this.#long[row] = undefined;
  }

  /** `Meter.admitInPlace`, for a state of any length. */
  admit(row: number, limit: Meter, now: number, units: number): StampedStatus | undefined {
    const state = this.longAt(row);
    if (!state) return limit.admitInPlace(this.cells, row * WIDTH, now, units);
    const remaining = remainingAfter(limit, state, now, units);
    return remaining < 0 ? undefined : this.charge(row, limit, now, units, remaining);
  }

  /** Charges a long state that `remainingAfter` has found room in. */
  charge(row: number, limit: Meter, now: number, units: number, remaining: number): StampedStatus {
    const state = this.longAt(row)!;
    const { length } = state;
    const mark = limit.charge(state, now, units);
    if (state.length !== length) this.write(row, state);
    return new StampedStatus(limit, remaining, 0, limit.freeAt(state, 0) - now, now, mark);
  }
}

/** What a call would leave of the quota. Below 0 if it does not fit, or is unusual. */
export function remainingAfter(limit: Meter, state: State, now: number, units: number): number {
  return state[0] > now || limit.isHeld ? -1 : limit.quota - limit.used(state, now) - units;
}
