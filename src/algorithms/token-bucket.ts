import { ArgumentError, checkOptions, wholeNumber } from '../common/arguments.js';
import { formatDuration, MAX_PERIOD_MS, parseRate, type Rate } from '../common/units.js';
import { CEILING, EXACT_PRODUCT, mulDiv, mulMod } from './exact.js';
import { type Limit, Meter, type State } from './limit.js';
import { type Stamp, StampedStatus } from './status.js';

export interface TokenBucketOptions {
  /** The largest burst. The bucket starts full. */
  capacity: number;
  /** A rate, such as `'2/s'` or `'100 per minute'`. */
  refill: string;
  name?: string;
}

/** Allows bursts of up to `capacity`, and refills continuously. */
export function tokenBucket(options: TokenBucketOptions): Limit {
  checkOptions('tokenBucket', options, ['capacity', 'refill', 'name']);
  const capacity = wholeNumber('capacity', options.capacity, 0);
  const bucket = new TokenBucket(options.name, capacity, parseRate('refill', options.refill));
  if (bucket.windowMs > 10 * MAX_PERIOD_MS) {
    const remedy = `A capacity of ${capacity} would need over ten years to fill. Refill faster, or lower the capacity.`;
    throw new ArgumentError('refill', options.refill, remedy);
  }
  return bucket;
}

// The state holds what is missing from the bucket, not what is left, so that it outlives a change of capacity.
// At TIME, WHOLE units and PARTS / partsPerUnit of another were missing. RETURNED sums all that was given back.
const TIME = 0;
const WHOLE = 1;
const PARTS = 2;
const RETURNED = 3;

class TokenBucket extends Meter {
  readonly #partsPerMs: number;
  readonly #partsPerUnit: number;
  readonly #isNarrow: boolean;

  constructor(name: string | undefined, capacity: number, { thousandths, periodMs }: Rate) {
    const partsPerUnit = periodMs * 1000;
    super({
      algorithm: 'token-bucket',
      name,
      period: formatDuration(periodMs),
      quota: capacity,
      windowMs: capacity === 0 ? periodMs : mulDiv(capacity, partsPerUnit, thousandths - 1, thousandths),
      settings: thousandths,
    });
    this.#partsPerMs = thousandths;
    this.#partsPerUnit = partsPerUnit;
    this.#isNarrow = capacity * partsPerUnit < EXACT_PRODUCT;
  }

  used(state: State, now: number): number {
    const started = state[PARTS] > 0 ? 1 : 0;
    if (now === state[TIME]) return state[WHOLE] + started;
    // Refill first makes up the started unit, and only whole units count after that.
    const headStart = started * (this.#partsPerUnit - state[PARTS]);
    const refilled = mulDiv(now - state[TIME], this.#partsPerMs, headStart, this.#partsPerUnit);
    return Math.max(0, state[WHOLE] + started - refilled);
  }

  charge(state: State, now: number, units: number): number {
    this.#refill(state, now);
    const ahead = state[WHOLE];
    state[WHOLE] = Math.min(ahead + units, CEILING);
    return ahead + state[RETURNED];
  }

  // Refill pays off charges in the order they were made, so a charge shrinks only once those ahead of it are
  // paid. Whatever was given back since may have been theirs, and counts as paid.
  giveBack(state: State, now: number, units: number, charged: number, { at, mark }: Stamp): void {
    const elapsed = now - Math.min(at, state[TIME]);
    const ahead = Math.max(0, Math.min(mark - state[RETURNED], this.quota - charged));
    const outstanding = ahead + charged - mulDiv(elapsed, this.#partsPerMs, 0, this.#partsPerUnit);
    if (outstanding <= 0) return;
    const returned = Math.min(units, outstanding);
    const partsPaid = outstanding > units ? 0 : mulMod(elapsed, this.#partsPerMs, this.#partsPerUnit);
    this.#refill(state, now);
    this.#pay(state, returned - 1, this.#partsPerUnit - partsPaid);
    state[RETURNED] += returned;
  }

  freeAt(state: State, target: number): number {
    const excess = state[WHOLE] - target;
    if (excess < 0 || excess + state[PARTS] === 0) return 0;
    return state[TIME] + mulDiv(excess, this.#partsPerUnit, state[PARTS] + this.#partsPerMs - 1, this.#partsPerMs);
  }

  override admitInPlace(cells: Float64Array, offset: number, now: number, units: number): StampedStatus | undefined {
    const partsPerUnit = this.#partsPerUnit;
    const elapsed = now - cells[offset + TIME]!;
    const whole = cells[offset + WHOLE]!;
    if (!this.#isNarrow || elapsed < 0 || whole > this.quota || cells[offset + RETURNED]! > 0) return undefined;
    const missing = Math.max(0, whole * partsPerUnit + cells[offset + PARTS]! - elapsed * this.#partsPerMs);
    const ahead = Math.floor(missing / partsPerUnit);
    const parts = missing - ahead * partsPerUnit;
    const remaining = this.quota - ahead - (parts > 0 ? 1 : 0) - units;
    if (remaining < 0) return undefined;
    cells[offset + TIME] = now;
    cells[offset + WHOLE] = ahead + units;
    cells[offset + PARTS] = parts;
    const fullInMs = Math.ceil((missing + units * partsPerUnit) / this.#partsPerMs);
    return new StampedStatus(this, remaining, 0, fullInMs, now, ahead);
  }

  // RETURNED matters for as long as any charge could be outstanding.
  override keepUntil(state: State, emptyAt: number): number {
    return state[RETURNED] > 0 ? Math.max(emptyAt, state[TIME] + this.windowMs) : emptyAt;
  }

  override leftOf(used: number, elapsedMs: number): number {
    return this.used([0, used, 0, 0], Math.max(0, elapsedMs));
  }

  override leasableUntil(): number {
    return Infinity;
  }

  // The refill changes in proportion, so the bucket takes as long to fill.
  protected resize(quota: number): Meter {
    const thousandths = quota > 0 && this.quota > 0 ? mulDiv(this.#partsPerMs, quota, 0, this.quota) : this.#partsPerMs;
    return new TokenBucket(this.name, quota, {
      thousandths: Math.max(1, thousandths),
      periodMs: this.#partsPerUnit / 1000,
    });
  }

  get luaForm(): string {
    return 'bucket';
  }

  luaArguments(): number[] {
    return [this.#partsPerMs, this.#partsPerUnit, this.quota, this.windowMs];
  }

  get options(): object {
    // With four decimals, the point cannot be taken for a thousands separator.
    return { capacity: this.quota, refill: `${(this.#partsPerMs / 1000).toFixed(3)}0/${this.#partsPerUnit / 1000}ms` };
  }

  describe(): string {
    const refill = `${this.amount(this.#partsPerMs / 1000)} per ${formatDuration(this.#partsPerUnit / 1000)}`;
    return `${refill}, in bursts of up to ${this.amount(this.quota)} (token bucket)`;
  }

  #refill(state: State, now: number): void {
    const elapsed = now - state[TIME];
    state[TIME] = now;
    if (elapsed === 0) return;
    const whole = mulDiv(elapsed, this.#partsPerMs, 0, this.#partsPerUnit);
    this.#pay(state, whole, whole > state[WHOLE] ? 0 : mulMod(elapsed, this.#partsPerMs, this.#partsPerUnit));
  }

  #pay(state: State, whole: number, parts: number): void {
    const borrowed = parts > state[PARTS] ? 1 : 0;
    const left = state[WHOLE] - whole - borrowed;
    state[WHOLE] = Math.max(left, 0);
    state[PARTS] = left < 0 ? 0 : state[PARTS] + borrowed * this.#partsPerUnit - parts;
  }
}
