import { formatDuration } from '../common/units.js';
import { CEILING } from './exact.js';
import { type Limit, Meter, type State } from './limit.js';
import { type Stamp, StampedStatus } from './status.js';
import { parseWindow, type Window, type WindowOptions } from './window-options.js';

/**
 * What text such as `'100/min'` means. It never refuses a client who is within the limit, and no stretch of one
 * `window` admits as much as 5% over it. Up to a limit of 20 it is exact.
 */
export function rollingWindow(options: WindowOptions): Limit {
  return new RollingWindow(parseWindow('rollingWindow', options));
}

interface Traits {
  isApart?: boolean;
  /** A name that was given has its own count, even if it is spelt as the default is. */
  isNamed?: boolean;
}

/** Makes one again from its name and `options`. */
export function rollingWindowFrom({ isApart, isNamed, name, ...options }: WindowOptions & Traits): Meter {
  return new RollingWindow(parseWindow('rollingWindow', isNamed ? { ...options, name } : options), isApart);
}

/** The list, with a count of its own for each rolling window that would share a sliding window's. */
export function withOwnCounts(limits: Meter[]): Meter[] {
  return limits.map((limit) => {
    const { id, name, unit } = limit;
    if (!(limit instanceof RollingWindow && limits.some((other) => other !== limit && other.id === id))) return limit;
    return Object.assign(rollingWindowFrom({ ...limit.options, name, isApart: true }), { unit });
  });
}

/** A grain is this part of the limit. */
export const GRAINS = 20;
/** Any two neighbours hold a grain, so the newest `2 × GRAINS` entries alone fill the limit. */
export const MAX_ENTRIES: number = 2 * GRAINS + 2;

// The state is a short log: pairs of (time, units), newest first. An entry leaves one window after its first charge,
// so nothing counts for too long. Later charges join the newest entry while it stays within a grain, so less than a
// grain leaves too early. An entry of no units counts for nothing, and keeps charges from joining the one behind it.
//
// A sliding window's state is such a list too, and each can read the other's. So the two keep one count, which
// outlives a change from either to the other.
export class RollingWindow extends Meter {
  readonly #grain: number;
  readonly #isApart: boolean;
  readonly #isNamed: boolean;

  /** @param isApart Whether it keeps a count of its own, because a sliding window beside it has the usual one. */
  constructor(window: Window, isApart = false) {
    const { name = `per-${window.period}`, period } = window;
    const slidingName = window.name ?? `sliding-window-${period}`;
    const count = isApart ? undefined : `sliding-window ${period} ${slidingName}`;
    super({ algorithm: 'rolling-window', ...window, name, count, settings: 'rolling' });
    this.#grain = Math.max(1, Math.ceil(window.quota / GRAINS));
    this.#isApart = isApart;
    this.#isNamed = window.name !== undefined;
  }

  used(state: State, now: number): number {
    const goneBy = now - this.windowMs;
    let used = 0;
    for (let i = 0; i < state.length && state[i]! > goneBy; i += 2) used += state[i + 1]!;
    return used;
  }

  /** The mark is one more than the age of the entry that was charged. A sliding window's marks are 0. */
  charge(state: State, now: number, units: number): number {
    if (!this.joins(state[0], state[1], now, units)) this.#startEntry(state, now);
    state[1] = Math.min(state[1] + units, CEILING);
    return now - state[0] + 1;
  }

  giveBack(state: State, now: number, units: number, _charged: number, { at, mark }: Stamp): void {
    const chargedTo = Math.min(mark > 0 ? at - mark + 1 : at, state[0]);
    if (chargedTo <= now - this.windowMs) return;
    // Our entries are merged only into earlier ones, and a sliding window's have the time of their last charge.
    let time = -1;
    for (let i = 0; i < state.length; i += 2) {
      const isNearer = mark > 0 ? time < 0 && state[i]! <= chargedTo : state[i]! >= chargedTo;
      if (isNearer && state[i + 1]! > 0) time = state[i]!;
    }
    for (let i = 0; i < state.length; i += 2) {
      const returned = state[i] === time ? Math.min(units, state[i + 1]!) : 0;
      state[i + 1]! -= returned;
      units -= returned;
    }
    // The newest entry may have lost its first charge, and then a whole grain could leave it too early.
    this.#compact(state, now);
  }

  freeAt(state: State, target: number): number {
    let room = target;
    for (let i = 0; i < state.length; i += 2) {
      room -= state[i + 1]!;
      if (room < 0) return state[i]! + this.windowMs;
    }
    return 0;
  }

  // For when two entries are enough.
  override admitInPlace(cells: Float64Array, offset: number, now: number, units: number): StampedStatus | undefined {
    const goneBy = now - this.windowMs;
    const time = cells[offset]!;
    const newest = cells[offset + 1]!;
    const hasOlder = cells[offset + 2]! > goneBy;
    const remaining = this.quota - units - newest - (hasOlder ? cells[offset + 3]! : 0);
    if (time > now || time <= goneBy || newest === 0 || remaining < 0) return undefined;
    if (this.joins(time, newest, now, units)) {
      cells[offset + 1] = newest + units;
      return new StampedStatus(this, remaining, 0, time - goneBy, now, now - time + 1);
    }
    if (hasOlder) return undefined;
    cells[offset] = now;
    cells[offset + 1] = units;
    cells[offset + 2] = time;
    cells[offset + 3] = newest;
    return new StampedStatus(this, remaining, 0, this.windowMs, now, 1);
  }

  // A leased unit leaves the window as much too early as it was spent after its charge.
  override leasableUntil(at: number): number {
    return at + Math.ceil(this.windowMs / GRAINS);
  }

  override get hasDefaultName(): boolean {
    return !this.#isNamed;
  }

  override get maxStateLength(): number {
    return 2 * (MAX_ENTRIES + 1);
  }

  protected resize(quota: number): Meter {
    const name = this.#isNamed ? this.name : undefined;
    return new RollingWindow({ name, period: '', quota, windowMs: this.windowMs }, this.#isApart);
  }

  get luaForm(): string {
    return 'rolling';
  }

  luaArguments(): number[] {
    return [this.windowMs, this.#grain];
  }

  get options(): WindowOptions & Traits {
    const traits = { ...(this.#isApart && { isApart: true }), ...(this.#isNamed && { isNamed: true }) };
    return { limit: this.quota, window: this.windowMs, ...traits };
  }

  describe(): string {
    return `${this.amount(this.quota)} per ${formatDuration(this.windowMs)} (rolling window)`;
  }

  /** Whether a charge goes into the newest entry, which has this time and holds so many units. */
  joins(time: number, held: number, now: number, units: number): boolean {
    return held > 0 && (time === now || (time > now - this.windowMs && held + units <= this.#grain));
  }

  /** Drops the entries that have left, and puts an empty one first. */
  #startEntry(state: State, now: number): void {
    const goneBy = now - this.windowMs;
    while (state.length > 0 && state[state.length - 2]! <= goneBy) dropOldest(state);
    if (state.length >= 2 * MAX_ENTRIES) this.#compact(state, now);
    if (state.length === 0 || state[1] > 0) {
      state.push(0, 0);
      for (let i = state.length - 1; i > 1; i--) state[i] = state[i - 2]!;
    }
    if (state.length < 4) state.push(0, 0);
    state[0] = now;
    state[1] = 0;
  }

  /** Rewrites the log with the fewest entries that keep the promises, behind an empty one. */
  #compact(state: State, now: number): void {
    // Oldest first, and each entry's units before its time.
    const kept: number[] = [];
    for (let i = state.length - 2; i >= 0; i -= 2) {
      const [time, units, last] = [state[i]!, state[i + 1]!, kept.length - 2];
      if (units === 0 || time <= now - this.windowMs) continue;
      if (last >= 0 && (kept[last + 1] === time || kept[last]! + units < this.#grain)) kept[last]! += units;
      else kept.push(units, time);
    }
    // Only a debt or a smaller plan leaves this many. Nothing fits until the oldest two have both left.
    while (kept.length >= 2 * MAX_ENTRIES) kept.splice(0, 3, kept[0]! + kept[2]!);
    state.splice(0, state.length, now, 0, ...(kept.length > 0 ? kept.reverse() : [0, 0]));
  }
}

// Quicker than setting the length.
function dropOldest(state: State): void {
  state.pop();
  state.pop();
}
