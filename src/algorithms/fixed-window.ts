import { formatDuration } from '../common/units.js';
import { CEILING } from './exact.js';
import { type Limit, Meter, type State } from './limit.js';
import { type Stamp, StampedStatus } from './status.js';
import { alignedStart, parseWindow, type Window, type WindowOptions } from './window-options.js';

/** Counts in windows aligned to the epoch. Up to twice the limit can pass around the turn of a window. */
export function fixedWindow(options: WindowOptions): Limit {
  return new FixedWindow(parseWindow('fixedWindow', options));
}

// COUNT units were charged between SINCE and TIME, in a window that lasts until END.
export const TIME = 0;
export const COUNT = 1;
export const END = 2;
export const SINCE = 3;

/** A count that starts again when its window ends. Subclasses say where windows end. */
export abstract class ResettingCounter extends Meter {
  abstract override endOfPeriod(time: number): number;

  /** When the count starts again. */
  endOfCount(state: State): number {
    return state[END];
  }

  used(state: State, now: number): number {
    return now < this.endOfCount(state) ? state[COUNT] : 0;
  }

  charge(state: State, now: number, units: number): number {
    if (now >= this.endOfCount(state)) {
      state[COUNT] = 0;
      state[END] = this.endOfPeriod(now);
      state[SINCE] = now;
    }
    state[TIME] = now;
    state[COUNT] = Math.min(state[COUNT] + units, CEILING);
    return 0;
  }

  giveBack(state: State, _now: number, units: number, _charged: number, { at }: Stamp): void {
    if (at >= state[SINCE]) state[COUNT] = Math.max(0, state[COUNT] - units);
  }

  freeAt(state: State, target: number): number {
    return state[COUNT] > target ? this.endOfCount(state) : 0;
  }

  override admitInPlace(cells: Float64Array, offset: number, now: number, units: number): StampedStatus | undefined {
    const count = cells[offset + COUNT]! + units;
    const endsInMs = cells[offset + END]! - now;
    if (now < cells[offset + TIME]! || endsInMs <= 0 || count > this.quota) return undefined;
    cells[offset + TIME] = now;
    cells[offset + COUNT] = count;
    return new StampedStatus(this, this.quota - count, 0, endsInMs, now, 0);
  }

  override get isCounter(): boolean {
    return true;
  }

  override leasableUntil(at: number): number {
    return this.endOfPeriod(at);
  }

  get luaForm(): string {
    return 'counter';
  }
}

class FixedWindow extends ResettingCounter {
  constructor(window: Window) {
    super({ algorithm: 'fixed-window', ...window });
  }

  endOfPeriod(time: number): number {
    return alignedStart(time, this.windowMs) + this.windowMs;
  }

  override startOfPeriod(time: number): number {
    return alignedStart(time, this.windowMs);
  }

  protected resize(quota: number): Meter {
    return new FixedWindow({ name: this.name, period: '', quota, windowMs: this.windowMs });
  }

  luaArguments(): number[] {
    return [this.windowMs];
  }

  get options(): object {
    return { limit: this.quota, window: this.windowMs };
  }

  describe(): string {
    return `${this.amount(this.quota)} per ${formatDuration(this.windowMs)} (fixed window)`;
  }
}
