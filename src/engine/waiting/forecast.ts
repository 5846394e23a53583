import type { Meter } from '../../algorithms/limit.js';
import { DatedStatus, StampedStatus } from '../../algorithms/status.js';
import type { Charge } from '../../model/charge.js';
import { EngineDecision } from '../../model/decision.js';

/** The units that waiting calls will take from each charge's counts. */
export class Backlog {
  #units: readonly number[] = [];

  copy(): Backlog {
    const copy = new Backlog();
    copy.#units = this.#units;
    return copy;
  }

  add(charges: readonly Charge[], sign: 1 | -1): void {
    this.#units = charges.map(({ cost }, i) => (this.#units[i] ?? 0) + sign * cost);
  }

  /**
   * The refusal that a call would get if it had to wait behind the backlog. Each whole quota that is ahead
   * takes one more window, and the store knows how long the rest takes.
   */
  async forecast(
    charges: readonly Charge[],
    peek: (charges: readonly Charge[]) => Promise<EngineDecision>,
  ): Promise<EngineDecision> {
    const ask = async (allowanceOf: (limit: Meter, index: number) => number) => {
      let next = 0;
      const rests = charges.flatMap(({ policy, key, cost }, i) =>
        policy.limits.map((limit) => {
          const [total, allowance] = [cost + (this.#units[i] ?? 0), allowanceOf(limit, next++)];
          const windows = !limit.isHeld && cost <= allowance ? Math.floor((total - 1) / allowance) : 0;
          return { policy: policy.with({ limits: [limit] }), key, cost: total - windows * allowance, windows };
        }),
      );
      return { rests, limits: (await peek(rests)).limits };
    };
    const first = await ask((limit) => limit.allowance);
    // Only the store knows of the key's overrides and grants.
    const { rests, limits } = first.limits.some(({ books }) => books?.entitlement)
      ? await ask((limit, i) => limit.allowance - limit.quota + first.limits[i]!.capacity)
      : first;
    const readings = EngineDecision.readEach(charges, (limit, i) => {
      const { remaining, resetAfterMs, wholeAt } = limits[i]!;
      const waitMs = waitBehind(limit, limits[i]!, rests[i]!);
      const resetMs = Math.max(resetAfterMs, waitMs < Infinity ? waitMs : 0);
      return new DatedStatus(limits[i]!, remaining, waitMs, resetMs, wholeAt && wholeAt + resetMs - resetAfterMs);
    });
    return new EngineDecision(charges, readings, 'limit');
  }
}

function waitBehind(limit: Meter, rest: StampedStatus, { cost, windows }: { cost: number; windows: number }): number {
  const { windowMs } = limit;
  if (windows === 0 || !rest.allowed) return rest.retryAfterMs + windows * windowMs;
  // The rest fits already, so the first of those windows has begun. A bucket must also refill the rest.
  const refillMs = limit.algorithm === 'token-bucket' ? Math.floor((cost * windowMs) / rest.limit) : 0;
  return Math.min(rest.resetAfterMs, windowMs) + refillMs + (windows - 1) * windowMs;
}

/** A refusal for a call that has room itself, and is held up by those ahead of it. */
export function heldUp(charges: readonly Charge[], waitMs: number): EngineDecision {
  return new EngineDecision(
    charges,
    EngineDecision.readEach(charges, (limit) => new StampedStatus(limit, 0, waitMs, waitMs)),
    'limit',
  );
}

/** The part of a refusal's wait that no release of a concurrency slot can shorten. */
export function certainWaitOf({ charges, limits }: EngineDecision): number {
  const meters = charges.flatMap(({ policy }) => policy.limits);
  return Math.max(
    ...limits.map(({ retryAfterMs }, i) => (meters[i]!.isHeld && retryAfterMs < Infinity ? 0 : retryAfterMs)),
  );
}
