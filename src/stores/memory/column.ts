import type { Meter, State } from '../../algorithms/limit.js';
import { RollingWindow } from '../../algorithms/rolling-window.js';
import { StampedStatus } from '../../algorithms/status.js';

/** The numbers of a state that is packed. */
export const WIDTH = 4;

// A rolling window with more than two entries has its log in an array, and in its cells all that most calls need.
const NEWEST_TIME = 0;
const NEWEST_UNITS = 1;
const OLDEST_TIME = 2;
const OLDER_UNITS = 3;
/** The log has the state's numbers, but its length in place of the newest entry, and room to grow. */
const LENGTH = 0;
/** Room for the 21 entries of a client at its limit. No small integers, so that it is an array of doubles. */
const BLANK_LOG: readonly number[] = Array.from({ length: 42 }, () => 0.5);

/** One limit's states, for the rows of a page. */
export class Column {
  readonly cells: Float64Array;
  #logs: (number[] | undefined)[] | undefined;

  constructor(
    readonly id: number,
    rows: number,
  ) {
    this.cells = new Float64Array(rows * WIDTH);
  }

  hasLog(row: number): boolean {
    return this.#logs?.[row] !== undefined;
  }

  /** A state of four numbers is copied into `scratch`, which is then returned. */
  read(row: number, scratch: State): State {
    const log = this.#logs?.[row];
    const state = log ? (log.slice(0, log[LENGTH]) as State) : scratch;
    for (let i = log ? NEWEST_UNITS : WIDTH - 1; i >= 0; i--) state[i] = this.cells[row * WIDTH + i]!;
    return state;
  }

  /** Copies a state of four numbers, or a rolling window's of any length. */
  write(row: number, state: State): void {
    const { cells } = this;
    const at = row * WIDTH;
    for (let i = 0; i < WIDTH; i++) cells[at + i] = state[i]!;
    if (state.length === WIDTH) {
      if (this.#logs) this.#logs[row] = undefined;
      return;
    }
    this.#logs ??= new Array(cells.length / WIDTH);
    let log = this.#logs[row];
    if (!log || log.length < state.length) log = (state.length > BLANK_LOG.length ? state : BLANK_LOG).slice();
    this.#logs[row] = log;
    log[LENGTH] = state.length;
    for (let i = 2; i < state.length; i++) log[i] = state[i]!;
    for (let i = WIDTH + 1; i < state.length; i += 2) cells[at + OLDER_UNITS]! += state[i]!;
    cells[at + OLDEST_TIME] = state[state.length - 2]!;
  }

  clear(row: number): void {
    for (let i = 0; i < WIDTH; i++) this.cells[row * WIDTH + i] = 0;
    if (this.#logs) this.#logs[row] = undefined;
  }

  /** `Meter.admitInPlace`, also for a row that has a log. */
  admit(row: number, limit: Meter, now: number, units: number): StampedStatus | undefined {
    if (!this.hasLog(row)) return limit.admitInPlace(this.cells, row * WIDTH, now, units);
    const remaining = this.remainingInLog(row, limit, now, units);
    return remaining < 0 ? undefined : this.chargeLog(row, limit as RollingWindow, now, units, remaining);
  }

  /** What a call would leave of the quota. Below 0 if it does not fit, or anything is unusual. */
  remainingInLog(row: number, limit: Meter, now: number, units: number): number {
    const { cells } = this;
    const at = row * WIDTH;
    const time = cells[at + NEWEST_TIME]!;
    const newest = cells[at + NEWEST_UNITS]!;
    if (!(limit instanceof RollingWindow) || time > now || newest === 0) return -1;
    const goneBy = now - limit.windowMs;
    const joins = limit.joins(time, newest, now, units);
    let older = cells[at + OLDER_UNITS]!;
    if (!joins || cells[at + OLDEST_TIME]! <= goneBy) {
      const log = this.#logs![row]!;
      let length = log[LENGTH]! | 0;
      for (; length > 2 && log[length - 2]! <= goneBy; length -= 2) older -= log[length - 1]!;
      if (length === 2 || (!joins && length >= BLANK_LOG.length)) return -1;
    }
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
    const log = this.#logs![row]!;
    let length = log[LENGTH]! | 0;
    while (log[length - 2]! <= now - windowMs) length -= 2;
    for (let i = length - 1; i >= 2; i--) log[i + 2] = log[i]!;
    log[LENGTH] = length + 2;
    log[2] = cells[at + NEWEST_TIME]!;
    log[3] = cells[at + NEWEST_UNITS]!;
    cells[at + NEWEST_TIME] = now;
    cells[at + NEWEST_UNITS] = 0;
    cells[at + OLDEST_TIME] = log[length]!;
  }
}
