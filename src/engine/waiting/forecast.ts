import type { Charge } from '../../stores/command.js';
import { Reading, Verdict } from '../../stores/decision.js';

/** The units that waiting calls will take from each count. All of them name the same records, in the same order. */
export class Backlog {
  readonly #units = new Map<string, number>();

  add(charges: readonly Charge[], sign: 1 | -1): void {
    for (const [i, { policy, cost }] of charges.entries()) {
      for (const { id } of policy.limits) {
        const units = this.#ahead(i, id) + sign * cost;
        if (units === 0) this.#units.delete(`${i} ${id}`);
        else this.#units.set(`${i} ${id}`, units);
      }
    }
  }

  /**
   * The refusal that a call would get if it had to wait behind the backlog. Each whole quota that is ahead
   * takes one more window, and the store knows how long the rest takes.
   */
  async forecast(charges: readonly Charge[], peek: (charges: readonly Charge[]) => Promise<Verdict>): Promise<Verdict> {
    const windows: number[] = [];
    const rests = charges.flatMap(({ policy, key, cost }, i) =>
      policy.limits.map((limit) => {
        const total = cost + this.#ahead(i, limit.id);
        const canQueue = !limit.isHeld && cost <= limit.quota;
        windows.push(canQueue ? Math.floor((total - 1) / limit.quota) : 0);
        return { policy: policy.with({ limits: [limit] }), key, cost: total - windows.at(-1)! * limit.quota };
      }),
    );
    const { limits } = await peek(rests);
    const readings = Verdict.readEach(charges, (limit, i) => {
      const { remaining, retryAfterMs, resetAfterMs } = limits[i]!;
      const waitMs = retryAfterMs + windows[i]! * limit.windowMs;
      return new Reading(limit, remaining, waitMs, Math.max(resetAfterMs, waitMs < Infinity ? waitMs : 0));
    });
    return new Verdict(charges, readings, 'limit');
  }

  #ahead(chargeIndex: number, limitId: number): number {
    return this.#units.get(`${chargeIndex} ${limitId}`) ?? 0;
  }
}

/** The part of a refusal's wait that no release of a concurrency slot can shorten. */
export function certainWaitOf({ charges, limits }: Verdict): number {
  const meters = charges.flatMap(({ policy }) => policy.limits);
  return Math.max(
    ...limits.map(({ retryAfterMs }, i) => (meters[i]!.isHeld && retryAfterMs < Infinity ? 0 : retryAfterMs)),
  );
}
