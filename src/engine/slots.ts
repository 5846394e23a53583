import type { Stamp } from '../algorithms/limit.js';
import type { Charge, Outcome } from '../stores/command.js';
import { Verdict } from '../stores/decision.js';
import { inBackground } from '../stores/timers.js';

/** Renewing this often within a slot's life lets one renewal fail. */
const RENEWALS_PER_TTL = 3;

type Adjust = (charges: readonly Charge[]) => Promise<Outcome>;

/** The concurrency slots of one admitted call, kept alive until they are released. */
export class HeldSlots {
  readonly #adjust: Adjust;
  readonly #slots: { charge: Charge; stamp: Stamp }[] = [];
  readonly #timer: ReturnType<typeof setInterval>;
  #renewal: Promise<void> | undefined;

  constructor(verdict: Verdict, adjust: Adjust) {
    this.#adjust = adjust;
    for (const { charge, readings } of verdict.parts()) {
      for (const [i, limit] of charge.policy.limits.entries()) {
        const policy = limit.isHeld && charge.policy.with({ limits: [limit] });
        if (policy) this.#slots.push({ charge: { ...charge, policy }, stamp: readings[i]!.stamp! });
      }
    }
    const ttlMs = Math.min(...this.#slots.map(({ charge }) => charge.policy.limits[0]!.windowMs));
    const holder = new WeakRef(verdict);
    this.#timer = inBackground(setInterval(() => this.#renewFor(holder), ttlMs / RENEWALS_PER_TTL));
  }

  stopRenewing(): void {
    clearInterval(this.#timer);
  }

  async release(): Promise<void> {
    this.stopRenewing();
    // A renewal moves the slots, and only its reply says where to.
    if (this.#renewal) await this.#renewal;
    await this.#giveBackAndTake(0);
  }

  // A decision that was dropped can never be released, so its slots are left to expire.
  #renewFor(holder: WeakRef<Verdict>): void {
    if (holder.deref()) this.#renewal ??= this.#renew();
    else this.stopRenewing();
  }

  async #renew(): Promise<void> {
    const outcome = await this.#giveBackAndTake(1);
    if (outcome instanceof Verdict)
      for (const [i, slot] of this.#slots.entries()) slot.stamp = outcome.limits[i]!.stamp!;
    this.#renewal = undefined;
  }

  #giveBackAndTake(take: number): Promise<Outcome> {
    return this.#adjust(
      this.#slots.map(({ charge, stamp }) => ({ ...charge, adjustments: [{ giveBack: 1, take, stamp }] })),
    );
  }
}
