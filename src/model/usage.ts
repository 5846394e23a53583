import { creditOf } from '../algorithms/grants.js';
import type { StampedStatus } from '../algorithms/status.js';
import { overrideIn } from './books/statement.js';

/** What a key has used of one limit. */
export interface Usage {
  /** The limit's name. */
  readonly name: string;
  /** The key's override, or else the limit under which a calendar quota was last charged. */
  readonly limit: number;
  /** Can pass `limit` through grants, overage, a settlement or a smaller plan. */
  readonly used: number;
  /** What is left of `limit`, never below 0, and `credit`. A block does not change it. */
  readonly remaining: number;
  /** The granted units that are left. */
  readonly credit: number;
  /** When the whole quota is available again, or a quota's period ends, in epoch milliseconds. */
  readonly resetAt: number;
}

/** The key's limit as far as its record tells, whichever plan it was read under. */
export function recordedLimitOf(status: StampedStatus): number | undefined {
  if (overrideIn(status)) return status.limit;
  const { latest, entitlement } = status.books ?? {};
  if (!latest || latest.limit < 0 || status.used === 0) return undefined;
  return entitlement && entitlement.replaced >= 0 ? entitlement.replaced : latest.limit;
}

/** @param isPlanKnown Whether the status was read under the plan that the key has now. */
export function usageOf(status: StampedStatus, isPlanKnown: boolean): Usage {
  const { name, used, resetAt, seenAt } = status;
  const entitlement = status.books?.entitlement;
  const limit = (isPlanKnown ? undefined : recordedLimitOf(status)) ?? status.limit;
  const credit = entitlement ? creditOf(entitlement.grants, seenAt) : 0;
  const fromGrants = entitlement && used > 0 ? entitlement.fromGrants : 0;
  return { name, limit, used, remaining: Math.max(0, limit - used + fromGrants) + credit, credit, resetAt };
}
