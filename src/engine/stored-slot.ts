import type { Stamp } from '../algorithms/status.js';
import { inBackground } from '../common/timers.js';
import type { Charge } from '../model/charge.js';
import { EngineDecision } from '../model/decision.js';
import type { Outcome } from '../model/outcome.js';
import type { Slot } from '../model/slot.js';

/** Renewing this often within a slot's life lets one renewal fail. */
const RENEWALS_PER_TTL = 3;

type Adjust = (charges: readonly Charge[]) => Promise<Outcome>;

/** A call's slot under a fixed concurrency limit. It is renewed in the store until it is released. */
export class StoredSlot implements Slot {
  readonly scope: string;
  #charge: Charge;
  readonly #adjust: Adjust;
  /** Undefined once the slot is no longer this process's. */
  #timer: ReturnType<typeof setInterval> | undefined;
  #stamp: Stamp;
  #renewal: Promise<void> | undefined;

  static allOf(decision: EngineDecision, adjust: Adjust): StoredSlot[] {
    const holder = new WeakRef(decision);
    return decision.storedResults.flatMap(({ charge, limits }) =>
      charge.policy.limits.flatMap((limit, i) => {
        const stamp = limit.isHeld && limits[i]!.stamp;
        return stamp
          ? new StoredSlot({ ...charge, policy: charge.policy.with({ limits: [limit] }) }, stamp, holder, adjust)
          : [];
      }),
    );
  }

  private constructor(charge: Charge, stamp: Stamp, holder: WeakRef<EngineDecision>, adjust: Adjust) {
    this.scope = charge.policy.scope;
    this.#charge = charge;
    this.#stamp = stamp;
    this.#adjust = adjust;
    const everyMs = charge.policy.limits[0]!.windowMs / RENEWALS_PER_TTL;
    this.#timer = inBackground(setInterval(() => this.#renewFor(holder), everyMs));
  }

  handOver(): void {
    clearInterval(this.#timer);
    this.#timer = undefined;
  }

  async release(): Promise<void> {
    if (this.#timer === undefined) return;
    this.handOver();
    // A renewal moves the slot, and only its reply says where to.
    if (this.#renewal) await this.#renewal;
    await this.#giveBackAndTake(0);
  }

  // A decision that was dropped can never be released, so its slot is left to expire.
  #renewFor(holder: WeakRef<EngineDecision>): void {
    if (holder.deref()) this.#renewal ??= this.#renew();
    else this.handOver();
  }

  async #renew(): Promise<void> {
    const outcome = await this.#giveBackAndTake(1);
    if (outcome instanceof EngineDecision) {
      this.#stamp = outcome.limits[0]!.stamp!;
      // A slot that was taken during an outage is in the store from its first renewal there.
      if (!outcome.charges[0]!.isLocal) this.#charge = { ...this.#charge, isLocal: false };
    }
    this.#renewal = undefined;
  }

  #giveBackAndTake(take: number): Promise<Outcome> {
    return this.#adjust([{ ...this.#charge, adjustments: [{ giveBack: 1, take, stamp: this.#stamp }] }]);
  }
}
