import { formatDuration } from '../common/units.js';
import { type Limit, Meter, type State } from './limit.js';
import type { Stamp } from './status.js';
import { parseWindow, type Window, type WindowOptions } from './window-options.js';

/** Exact over any stretch of `window`, at the price of an entry for each millisecond that has a charge. */
export function slidingLog(options: WindowOptions): Limit {
  return new SlidingLog('sliding-log', parseWindow('slidingLog', options));
}

// After four numbers come the entries, oldest first: pairs of (time, running total of units). With running
// totals every question is a binary search, whatever the limit or the cost. The first SKIPPED entries have
// expired, and BASE is the total up to them. TOTAL is that of the last entry.
const TIME = 0;
const BASE = 1;
const TOTAL = 2;
const SKIPPED = 3;
const ENTRIES = 4;

/** Totals start again from 0 before they grow too large to be exact. */
export const REBASE_AT = 2 ** 50;

const sizeOf = (state: State): number => (state.length - ENTRIES) / 2;
const timeOf = (state: State, entry: number): number => state[ENTRIES + 2 * entry]!;
const totalBefore = (state: State, entry: number): number =>
  entry > state[SKIPPED] ? state[ENTRIES + 2 * entry - 1]! : state[BASE];

/** The first entry whose time (column 0) or total (column 1) exceeds `value`, or the size if none does. */
function firstOver(state: State, column: 0 | 1, value: number): number {
  let low = state[SKIPPED];
  let high = sizeOf(state);
  // The answer is usually at one end, and the middle of a long log is not in the CPU's cache.
  if (low === high || state[ENTRIES + 2 * low + column]! > value) return low;
  if (high - low > 1 && state[ENTRIES + 2 * (high - 2) + column]! <= value) low = high - 1;
  else if (high - low > 4 && state[ENTRIES + 2 * (low + 4) + column]! > value) high = low + 4;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (state[ENTRIES + 2 * middle + column]! > value) high = middle;
    else low = middle + 1;
  }
  return low;
}

function subtractFrom(state: State, entry: number, units: number): void {
  for (let i = ENTRIES + 2 * entry + 1; i < state.length; i += 2) state[i]! -= units;
  state[TOTAL] -= units;
}

export class SlidingLog extends Meter {
  constructor(algorithm: 'sliding-log' | 'concurrency' | 'adaptive-concurrency', window: Window) {
    super({ algorithm, ...window, settings: window.windowMs });
  }

  used(state: State, now: number): number {
    return state[TOTAL] - totalBefore(state, firstOver(state, 0, now - this.windowMs));
  }

  charge(state: State, now: number, units: number): number {
    this.#dropExpired(state, now);
    state[TIME] = now;
    state[TOTAL] += units;
    if (state.length > ENTRIES && state[state.length - 2] === now) state[state.length - 1] = state[TOTAL];
    else state.push(now, state[TOTAL]);
    return 0;
  }

  giveBack(state: State, _now: number, units: number, _charged: number, stamp: Stamp): void {
    const at = Math.min(stamp.at, state[TIME]);
    const entry = firstOver(state, 0, at - 1);
    if (entry === sizeOf(state) || timeOf(state, entry) !== at) return;
    const held = totalBefore(state, entry + 1) - totalBefore(state, entry);
    subtractFrom(state, entry, Math.min(units, held));
    if (units >= held) state.splice(ENTRIES + 2 * entry, 2);
  }

  freeAt(state: State, target: number): number {
    const mustExpire = state[TOTAL] - target;
    return mustExpire > state[BASE] ? timeOf(state, firstOver(state, 1, mustExpire - 1)) + this.windowMs : 0;
  }

  // Expired entries stay until they are half of the log.
  override get maxStateLength(): number {
    return ENTRIES + 4 * Math.min(this.quota, this.windowMs);
  }

  protected resize(quota: number): Meter {
    return new SlidingLog('sliding-log', { name: this.name, period: '', quota, windowMs: this.windowMs });
  }

  get luaForm(): string {
    return 'log';
  }

  luaArguments(): number[] {
    return [this.windowMs];
  }

  get options(): object {
    return { limit: this.quota, window: this.windowMs };
  }

  describe(): string {
    return `${this.amount(this.quota)} per ${formatDuration(this.windowMs)} (sliding log)`;
  }

  #dropExpired(state: State, now: number): void {
    const oldest = firstOver(state, 0, now - this.windowMs);
    state[BASE] = totalBefore(state, oldest);
    state[SKIPPED] = oldest;
    // Moving the entries only now and then keeps the cost of a charge constant on average.
    if (oldest > 0 && 2 * oldest >= sizeOf(state)) {
      state.splice(ENTRIES, 2 * oldest);
      state[SKIPPED] = 0;
    }
    if (state[BASE] >= REBASE_AT) {
      subtractFrom(state, state[SKIPPED], state[BASE]);
      state[BASE] = 0;
    }
  }
}

/** The state of a log whose entries were kept apart from its first numbers. Without them it counts nothing. */
export function logOf([time, base, total]: State, entries: readonly [time: number, total: number][]): State {
  return entries.length === 0 ? [time, 0, 0, 0] : [time, base, total, 0, ...entries.flat()];
}
