import type { Meter } from '../algorithms/limit.js';
import { tokenBucket } from '../algorithms/token-bucket.js';
import { DAY_MS } from '../common/units.js';
import type { EngineDecision } from '../model/decision.js';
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
    this.#policy = new Policy({ scope, limits: [TIME_LEFT, ATTEMPTS], timeoutMs, isForOneUse: true });
  }

  /** For up to two days. False if the store failed. */
  async issue(key: string, lifetimeMs: number): Promise<boolean> {
    return !((await this.#add(key, [lifetimeMs, 0])) instanceof StoreError);
  }

  /**
   * Whether this was the first attempt on a key that has time left. If the store fails, the attempt waits for it, and
   * `onLate` is called if it then succeeds.
   */
  async redeem(key: string, onLate: () => void): Promise<boolean | StoreError> {
    const outcome = await this.#add(key, [0, 1], (decision) => this.#isRedeemed(key, decision) && onLate());
    return outcome instanceof StoreError ? outcome : this.#isRedeemed(key, outcome);
  }

  #isRedeemed(key: string, { limits }: EngineDecision): boolean {
    const [timeLeft, attempts] = limits.map(({ limit, remaining }) => limit - remaining);
    // The reset only frees the space. A later attempt leaves the record, since the first may yet be sent again.
    if (timeLeft === 0 || attempts === 1) this.#engine.reset(this.#policy, key).catch(() => {});
    return timeLeft! > 0 && attempts === 1;
  }

  #add(key: string, amounts: readonly number[], onLate?: (decision: EngineDecision) => void): Promise<Outcome> {
    const adjustments = amounts.map((take) => ({ take, giveBack: 0, stamp: { at: 0, mark: 0 } }));
    return this.#engine.adjust([{ policy: this.#policy, key, cost: 1, adjustments }], onLate);
  }
}
