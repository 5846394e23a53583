import { ArgumentError, wholeNumber } from '../common/arguments.js';
import { formatDuration } from '../common/units.js';
import { CEILING, mulDiv } from './exact.js';
import { type Limit, Meter, type State } from './limit.js';
import { type Stamp, StampedStatus } from './status.js';
import { alignedStart, parseWindow, type Window, type WindowOptions } from './window-options.js';

export interface SlidingWindowOptions extends WindowOptions {
  /** Into how many equal parts the window is cut. More come closer to an exact log. Default: 1. */
  segments?: number;
}

const MAX_SEGMENTS = 1440;

/** Estimates the last `window` from a few counters, fading the oldest out as time passes. */
export function slidingWindow(options: SlidingWindowOptions): Limit {
  const window = parseWindow('slidingWindow', options, 'segments');
  const segments = wholeNumber('segments', options.segments ?? 1, 1, MAX_SEGMENTS);
  if (window.windowMs % segments !== 0) {
    throw new ArgumentError('segments', segments, `Use a number that cuts ${window.period} into whole milliseconds.`);
  }
  return new SlidingWindow(window, segments);
}

// The state is pairs of (time of the last charge, count), newest first, one for each segment in use.
// It holds times, not segment numbers, so that counts outlive a change of `segments`.
export class SlidingWindow extends Meter {
  readonly segments: number;
  readonly #segmentMs: number;

  constructor(window: Window, segments: number) {
    super({ algorithm: 'sliding-window', ...window, settings: segments });
    this.segments = segments;
    this.#segmentMs = window.windowMs / segments;
  }

  used(state: State, now: number): number {
    const segmentMs = this.#segmentMs;
    const start = alignedStart(now, segmentMs);
    const fadingFrom = start - this.windowMs;
    let whole = 0;
    let fading = 0;
    for (let i = 0; i < state.length && state[i]! >= fadingFrom; i += 2) {
      if (state[i]! < fadingFrom + segmentMs) fading += state[i + 1]!;
      else whole += state[i + 1]!;
    }
    return whole + fading - mulDiv(fading, now - start, 0, segmentMs);
  }

  charge(state: State, now: number, units: number): number {
    const start = alignedStart(now, this.#segmentMs);
    if (state[0] < start) {
      let kept = 2;
      while (kept < state.length && state[kept]! >= start - this.windowMs) kept += 2;
      if (state.length !== kept + 2) state.length = kept + 2;
      for (let i = kept - 1; i >= 0; i--) state[i + 2] = state[i]!;
      state[1] = 0;
    }
    state[0] = now;
    state[1] = Math.min(state[1] + units, CEILING);
    return 0;
  }

  giveBack(state: State, _now: number, units: number, _charged: number, { at }: Stamp): void {
    const start = alignedStart(Math.min(at, state[0]), this.#segmentMs);
    let i = 0;
    while (i < state.length && state[i]! >= start + this.#segmentMs) i += 2;
    if (i < state.length && state[i]! >= start) state[i + 1] = Math.max(0, state[i + 1]! - units);
  }

  freeAt(state: State, target: number): number {
    const segmentMs = this.#segmentMs;
    let room = target;
    for (let i = 0; i < state.length; ) {
      const start = alignedStart(state[i]!, segmentMs);
      let count = 0;
      for (; i < state.length && state[i]! >= start; i += 2) count += state[i + 1]!;
      // Older segments will be gone by the time this one has faded to the room that newer ones leave.
      if (count > room) return start + this.windowMs + segmentMs - mulDiv(room, segmentMs, 0, count);
      room -= count;
    }
    return 0;
  }

  // For one segment, when the key has been charged in this window before.
  override admitInPlace(cells: Float64Array, offset: number, now: number, units: number): StampedStatus | undefined {
    const { windowMs } = this;
    const start = alignedStart(now, windowMs);
    const time = cells[offset]!;
    const olderTime = cells[offset + 2]!;
    if (windowMs !== this.#segmentMs || time < start || time > now || olderTime >= start) return undefined;
    const count = cells[offset + 1]! + units;
    const fading = olderTime < start - windowMs ? 0 : cells[offset + 3]!;
    const remaining = this.quota - count - (fading > 0 ? fading - mulDiv(fading, now - start, 0, windowMs) : 0);
    if (remaining < 0) return undefined;
    cells[offset] = now;
    cells[offset + 1] = count;
    return new StampedStatus(this, remaining, 0, start + 2 * windowMs - now, now, 0);
  }

  override leasableUntil(at: number): number {
    return alignedStart(at, this.#segmentMs) + this.#segmentMs;
  }

  override get maxStateLength(): number {
    return 2 * (this.windowMs / this.#segmentMs + 1);
  }

  protected resize(quota: number): Meter {
    return new SlidingWindow({ name: this.name, period: '', quota, windowMs: this.windowMs }, this.segments);
  }

  get luaForm(): string {
    return 'sliding';
  }

  luaArguments(): number[] {
    return [this.windowMs, this.#segmentMs];
  }

  get options(): object {
    return { limit: this.quota, window: this.windowMs, segments: this.windowMs / this.#segmentMs };
  }

  describe(): string {
    return `${this.amount(this.quota)} per ${formatDuration(this.windowMs)} (sliding window)`;
  }
}
