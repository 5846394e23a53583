import type { Meter } from '../algorithms/limit.js';
import { tokenBucket } from '../algorithms/token-bucket.js';
import { DAY_MS } from '../common/units.js';
import { type Outcome, StoreError } from '../model/outcome.js';
import { Policy } from '../model/policy.js';
import type { Engine } from './engine.js';

// A key's record has two counts, which every store can read and change in one step.
/** The milliseconds that the key has left. */
const TIME_LEFT = tokenBucket({ name: 'time-left', capacity: 2 * DAY_MS, refill: '1000/s' }) as Meter;
/** The attempts to redeem it. They are remembered for longer than it can last. */
const ATTEMPTS = tokenBucket({ name: 'attempts', capacity: 2, refill: '1/2d' }) as Meter;

/** Keys that expire, and that any process on the store can redeem, but only one. */
export class OneTimeKeys {
  readonly #engine: Engine;
  readonly #policy: Policy;

  constructor(engine: Engine, scope: string, timeoutMs: number | undefined) {
    this.#engine = engine;
    this.#policy = new Policy({ scope, limits: [TIME_LEFT, ATTEMPTS], timeoutMs });
  }

  /** For up to two days. False if the store failed. */
  async issue(key: string, lifetimeMs: number): Promise<boolean> {
    return !((await this.#add(key, [lifetimeMs, 0])) instanceof StoreError);
  }

  /** Whether this was the first attempt on a key that has time left. */
  async redeem(key: string): Promise<boolean | StoreError> {
    const outcome = await this.#add(key, [0, 1]);
    if (outcome instanceof StoreError) return outcome;
    // The reset only frees the space, and the record expires anyway.
    this.#engine.reset(this.#policy, key).catch(() => {});
    const [timeLeft, attempts] = outcome.limits.map(({ limit, remaining }) => limit - remaining);
    return timeLeft! > 0 && attempts === 1;
  }

  #add(key: string, amounts: readonly number[]): Promise<Outcome> {
    const adjustments = amounts.map((take) => ({ take, giveBack: 0, stamp: { at: 0, mark: 0 } }));
    return this.#engine.adjust([{ policy: this.#policy, key, cost: 1, adjustments }]);
  }
}
