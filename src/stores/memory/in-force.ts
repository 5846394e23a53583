import { COUNT, END, TIME } from '../../algorithms/fixed-window.js';
import { leftOf } from '../../algorithms/grants.js';
import type { Meter } from '../../algorithms/limit.js';
import { CreditedStatus, type StampedStatus } from '../../algorithms/status.js';
import type { EngineDecision } from '../../model/decision.js';
import type { Policy } from '../../model/policy.js';

/** What the shortcut needs of a limit. */
export type InPlaceLimit = Pick<Meter, 'id' | 'admitInPlace'>;

/** A policy's limits as a key's overrides and grants leave them, until the first of those ends. */
export interface LimitsInForce {
  readonly policy: Policy;
  readonly limits: readonly InPlaceLimit[];
  readonly until: number;
}

/** A calendar quota with credit. It changes only the count, and the grants catch up when they are next read. */
class CreditedQuota implements InPlaceLimit {
  constructor(
    readonly id: number,
    readonly limit: Meter,
    readonly capacity: number,
    readonly end: number,
  ) {}

  admitInPlace(cells: Float64Array, offset: number, now: number, units: number): StampedStatus | undefined {
    const { capacity, end } = this;
    const count = cells[offset + COUNT]! + units;
    // The last unit is left to the general path, which then knows that the grants need not be kept for ever.
    if (now < cells[offset + TIME]! || now >= end || cells[offset + END] !== end || count >= capacity) return undefined;
    cells[offset + TIME] = now;
    cells[offset + COUNT] = count;
    return new CreditedStatus(this.limit, capacity, count, end - now, now);
  }
}

/** From an admission of one charge by the general path. */
export function limitsInForce({ charges, limits: statuses }: EngineDecision, now: number): LimitsInForce {
  const { policy } = charges[0]!;
  let until = Infinity;
  const limits = policy.limits.map((plan, i): InPlaceLimit => {
    const { books, capacity, quota } = statuses[i]!;
    if (!books?.entitlement) return plan;
    const { override, grants } = books.entitlement;
    const limit = now < override.until ? plan.withQuota(quota) : plan;
    if (limit !== plan) until = Math.min(until, override.until);
    until = Math.min(until, grants.find((grant) => leftOf(grant, now) > 0)?.expiresAt ?? Infinity);
    return capacity === quota ? limit : new CreditedQuota(limit.id, limit, capacity, limit.endOfPeriod(now)!);
  });
  return { policy, limits, until };
}
