import type { Meter } from '../algorithms/limit.js';
import { Tally } from '../algorithms/tally.js';
import { tokenBucket } from '../algorithms/token-bucket.js';
import { DAY_MS } from '../common/units.js';
import type { Charge, Serial } from '../model/charge.js';
import type { EngineDecision } from '../model/decision.js';
import { StoreError } from '../model/outcome.js';
import { Policy } from '../model/policy.js';
import type { Engine } from './engine.js';

// A key's record has three counts, which every store can read and change in one step.
/** The milliseconds that the key has left. */
const TIME_LEFT = tokenBucket({ name: 'time-left', capacity: 2 * DAY_MS, refill: '1000/s' }) as Meter;
/** The attempts to redeem it. They are remembered for longer than it can last. */
const ATTEMPTS = tokenBucket({ name: 'attempts', capacity: 2, refill: '1/2d' }) as Meter;
/** The first attempt's random mark, by which it knows itself if its reply is lost and it is sent again. */
const WINNER = new Tally('winner', 2 * DAY_MS);
/** Every attempt has this number, so only the first changes the record. */
const FIRST: Serial = { writer: 1, number: 1, after: 0, keepMs: 2 * DAY_MS };

/** Keys that expire, and that any process on the store can redeem, but only one. */
export class OneTimeKeys {
  readonly #engine: Engine;
  readonly #policy: Policy;

  constructor(engine: Engine, scope: string, timeoutMs: number | undefined) {
    this.#engine = engine;
    this.#policy = new Policy({ scope, limits: [TIME_LEFT, ATTEMPTS, WINNER], timeoutMs, isForOneUse: true });
  }

  /** For up to two days. False if the store failed. */
  async issue(key: string, lifetimeMs: number): Promise<boolean> {
    return !((await this.#engine.adjust([this.#adding(key, [lifetimeMs, 0, 0])])) instanceof StoreError);
  }

  /**
   * Whether this was the first attempt on a key that has time left. If the store fails, the attempt waits for it, and
   * `onLate` is called if it then succeeds.
   */
  async redeem(key: string, onLate: () => void): Promise<boolean | StoreError> {
    const mark = 1 + Math.floor(Math.random() * 2 ** 48);
    let isRedeemed = false;
    const redeems = (decision: EngineDecision): boolean => {
      if (isRedeemed) return false;
      isRedeemed = this.#isWonBy(mark, key, decision);
      return isRedeemed;
    };
    const attempt = { ...this.#adding(key, [0, 1, mark]), serial: FIRST };
    const outcome = await this.#engine.adjust([attempt], (decision) => redeems(decision) && onLate());
    return outcome instanceof StoreError ? outcome : redeems(outcome);
  }

  #isWonBy(mark: number, key: string, { limits }: EngineDecision): boolean {
    const [timeLeft, attempts, winner] = limits.map(({ used }) => used);
    // The reset only frees the space. A later attempt leaves the record, since the first may yet be sent again.
    if (timeLeft === 0 || winner === mark) this.#engine.reset(this.#policy, key).catch(() => {});
    return timeLeft! > 0 && attempts === 1 && winner === mark;
  }

  #adding(key: string, amounts: readonly number[]): Charge {
    const adjustments = amounts.map((take) => ({ take, giveBack: 0, stamp: { at: 0, mark: 0 } }));
    return { policy: this.#policy, key, cost: 1, adjustments };
  }
}
