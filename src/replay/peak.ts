import { emptyState, type Meter, type State } from '../algorithms/limit.js';
import { slidingLog } from '../algorithms/sliding-log.js';
import { alignedStart } from '../algorithms/window-options.js';

/** How finely a window is cut for a client whose every request is too many to remember. */
const SLICES = 1000;
const EXACT_ENTRIES = 2048;

const logs = new WeakMap<Meter, Meter>();

/** What a rolling window counts depends on its quota. But no quota refuses what an exact log of that size admits. */
function logFor(meter: Meter): Meter {
  if (!logs.has(meter)) logs.set(meter, slidingLog({ limit: meter.quota, window: meter.windowMs }) as Meter);
  return logs.get(meter)!;
}

/**
 * The most that one client ever had in use under a limit's arithmetic, with nothing refused. That is the smallest
 * quota that would have let all of it through.
 */
export class Peak {
  units = 0;
  readonly #state: State = emptyState();
  readonly #gauge: Meter;

  constructor(readonly meter: Meter) {
    this.#gauge = meter.algorithm === 'rolling-window' ? logFor(meter) : meter;
  }

  /** A request needs room for `needed` when it arrives, whatever it is charged. */
  add(now: number, units: number, needed = units): void {
    const at = this.#timeFor(now);
    this.units = Math.max(this.units, this.#gauge.used(this.#state, at) + needed);
    if (units > 0) this.#gauge.charge(this.#state, at, units);
  }

  /** As `add`, for units that are held until the function that it gives settles them. */
  reserve(now: number, units: number, needed: number): (now: number, cost: number) => void {
    this.add(now, 0, needed);
    const at = this.#timeFor(now);
    const stamp = { at, mark: this.#gauge.charge(this.#state, at, units) };
    return (later, cost) => {
      if (cost < units) this.#gauge.giveBack(this.#state, this.#timeFor(later), units - cost, units, stamp);
      if (cost > units) this.#gauge.charge(this.#state, this.#timeFor(later), cost - units);
    };
  }

  // With no quota to stop it, a sliding log would grow with the lines. Coarser times make its entries merge.
  #timeFor(now: number): number {
    const meter = this.#gauge;
    const { length } = this.#state;
    if (length <= 4 * EXACT_ENTRIES || length <= 2 * meter.maxStateLength) return now;
    return Math.max(this.#state[0], alignedStart(now, Math.ceil(meter.windowMs / SLICES)));
  }
}

/** The smallest of the peaks that is at least as high as `thousandths` of them. They must be sorted. */
export function covering(peaks: Float64Array, thousandths: number): number {
  return peaks[Math.ceil((peaks.length * thousandths) / 1000) - 1]!;
}
