import { emptyState, type Meter, type State } from '../../algorithms/limit.js';
import { RollingWindow } from '../../algorithms/rolling-window.js';
import { StampedStatus } from '../../algorithms/status.js';
import { RING_ENTRIES, Rings } from './rings.js';

/** What the shortcut needs of a limit. */
export type InPlaceLimit = Pick<Meter, 'id' | 'admitInPlace'>;

/** The numbers of a state that is packed. */
export const WIDTH = 4;
/** The longest state of a rolling window that a column holds. */
export const MAX_LOG_LENGTH: number = 2 + 2 * RING_ENTRIES;

// A rolling window with more than two entries has the older ones in a ring, and in its cells all that most calls need.
const NEWEST_TIME = 0;
const NEWEST_UNITS = 1;
const OLDEST_TIME = 2;
const OLDER_UNITS = 3;

/** One limit's states, for the rows of a page. */
export class Column {
  readonly cells: Float64Array;
  #rings: Rings | undefined;
  /** A calendar quota's fifth number, or 0. */
  #fifths: Float64Array | undefined;

  constructor(
    readonly id: number,
    rows: number,
  ) {
    this.cells = new Float64Array(rows * WIDTH);
  }

  hasLog(row: number): boolean {
    return this.#rings !== undefined && this.#rings.sizes[row]! > 0;
  }

  /** A state of four numbers is copied into `scratch`, which is then returned. */
  read(row: number, scratch: State): State {
    const fifth = this.#fifths?.[row];
    const state: State = fifth ? [0.5, 0, 0, 0, fifth] : this.hasLog(row) ? emptyState() : scratch;
    for (let i = 0; i < WIDTH; i++) state[i] = this.cells[row * WIDTH + i]!;
    const rings = this.#rings;
    for (let entry = (rings?.sizes[row] ?? 0) - 1, i = 2; entry >= 0; entry--) {
      state[i++] = rings!.timeOf(row, entry);
      state[i++] = rings!.unitsOf(row, entry);
    }
    return state;
  }

  /** Copies a state of four or five numbers, or a rolling window's of up to `MAX_LOG_LENGTH`. */
  write(row: number, state: State): void {
    const { cells } = this;
    const at = row * WIDTH;
    for (let i = 0; i < WIDTH; i++) cells[at + i] = state[i]!;
    this.#rings?.clear(row);
    if (state.length === WIDTH + 1) this.#fifths ??= new Float64Array(cells.length / WIDTH);
    if (this.#fifths) this.#fifths[row] = state.length === WIDTH + 1 ? state[WIDTH]! : 0;
    if (state.length <= WIDTH + 1) return;
    this.#rings ??= new Rings(cells.length / WIDTH);
    cells[at + OLDEST_TIME] = state[state.length - 2]!;
    cells[at + OLDER_UNITS] = 0;
    for (let i = state.length - 2; i > 0; i -= 2) {
      this.#rings.push(row, state[i]!, state[i + 1]!);
      cells[at + OLDER_UNITS]! += state[i + 1]!;
    }
  }

  clear(row: number): void {
    for (let i = 0; i < WIDTH; i++) this.cells[row * WIDTH + i] = 0;
    if (this.#fifths) this.#fifths[row] = 0;
    this.#rings?.clear(row);
  }

  /** `Meter.admitInPlace`, also for a row that has a log. */
  admit(row: number, limit: InPlaceLimit, now: number, units: number): StampedStatus | undefined {
    if (!this.hasLog(row)) return limit.admitInPlace(this.cells, row * WIDTH, now, units, this.#fifths?.[row]);
    const remaining = this.remainingInLog(row, limit, now, units);
    return remaining < 0 ? undefined : this.chargeLog(row, limit as RollingWindow, now, units, remaining);
  }

  /** What a call would leave of the quota. Below 0 if it does not fit, or anything is unusual. */
  remainingInLog(row: number, limit: InPlaceLimit, now: number, units: number): number {
    const { cells } = this;
    const at = row * WIDTH;
    const time = cells[at + NEWEST_TIME]!;
    const newest = cells[at + NEWEST_UNITS]!;
    if (!(limit instanceof RollingWindow) || time > now || newest === 0) return -1;
    const goneBy = now - limit.windowMs;
    const rings = this.#rings!;
    let older = cells[at + OLDER_UNITS]!;
    let left = rings.sizes[row]!;
    if (cells[at + OLDEST_TIME]! <= goneBy) {
      if (rings.timeOf(row, left - 1) <= goneBy) return -1;
      for (let entry = 0; rings.timeOf(row, entry) <= goneBy; entry++, left--) older -= rings.unitsOf(row, entry);
    }
    if (left === RING_ENTRIES && !limit.joins(time, newest, now, units)) return -1;
    return limit.quota - older - newest - units;
  }

  /** Makes the change that `RollingWindow.charge` would, once `remainingInLog` has found room. */
  chargeLog(row: number, limit: RollingWindow, now: number, units: number, remaining: number): StampedStatus {
    const { cells } = this;
    const at = row * WIDTH;
    let time = cells[at + NEWEST_TIME]!;
    if (!limit.joins(time, cells[at + NEWEST_UNITS]!, now, units)) {
      this.#startEntry(row, now, limit.windowMs);
      cells[at + OLDER_UNITS] = limit.quota - remaining - units;
      time = now;
    }
    cells[at + NEWEST_UNITS]! += units;
    return new StampedStatus(limit, remaining, 0, time + limit.windowMs - now, now, now - time + 1);
  }

  #startEntry(row: number, now: number, windowMs: number): void {
    const { cells } = this;
    const at = row * WIDTH;
    const rings = this.#rings!;
    while (cells[at + OLDEST_TIME]! <= now - windowMs) {
      rings.shift(row, 1);
      cells[at + OLDEST_TIME] = rings.timeOf(row, 0);
    }
    rings.push(row, cells[at + NEWEST_TIME]!, cells[at + NEWEST_UNITS]!);
    cells[at + NEWEST_TIME] = now;
    cells[at + NEWEST_UNITS] = 0;
  }
}
