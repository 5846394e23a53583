// The arithmetic of grants. `redis/books.lua.ts` is its twin.
import { DAY_MS } from '../common/units.js';
import { FOREVER, type Grant, type PeriodCount } from './books.js';

/** What has ended is remembered for this long, so that it is neither granted nor restored again. */
export const REMEMBER_ENDED_MS: number = 32 * DAY_MS;

export const leftOf = (grant: Grant, at: number): number =>
  grant.isRevoked || at >= grant.expiresAt ? 0 : grant.units - grant.spent;

export function creditOf(grants: readonly Grant[], at: number): number {
  let credit = 0;
  for (const grant of grants) credit += leftOf(grant, at);
  return credit;
}

export const rememberedUntil = (grant: Grant): number =>
  Math.min(FOREVER, Math.max(grant.touchedAt, leftOf(grant, 0) > 0 ? grant.expiresAt : 0) + REMEMBER_ENDED_MS);

type Balance = Pick<PeriodCount, 'limit' | 'used' | 'fromGrants'>;

/**
 * Changes what a period has used by `units`, at the time `at`, and returns its new `fromGrants`. They come from the
 * limit, then from the grants, and the rest is overage. Units below 0 go back the other way.
 */
export function spend(grants: readonly Grant[], period: Balance, units: number, at: number): number {
  const overLimit = period.used - period.fromGrants - period.limit;
  if (units >= 0) return period.fromGrants + draw(grants, units - Math.max(0, -overLimit), at);
  const owed = Math.min(period.fromGrants, -units - Math.max(0, overLimit));
  // Recent spending was in the order of the list, so to undo it first is to undo the latest first.
  const returned = putBack(grants, owed, 'recent');
  return Math.min(period.fromGrants - returned - putBack(grants, owed - returned, 'spent'), period.used + units);
}

function draw(grants: readonly Grant[], wanted: number, at: number): number {
  let drawn = 0;
  for (let i = 0; i < grants.length && drawn < wanted; i++) {
    const grant = grants[i]!;
    const units = Math.min(wanted - drawn, leftOf(grant, at));
    if (units === 0) continue;
    grant.spent += units;
    grant.recent += units;
    grant.touchedAt = Math.max(grant.touchedAt, at);
    drawn += units;
  }
  return drawn;
}

function putBack(grants: readonly Grant[], owed: number, part: 'recent' | 'spent'): number {
  let returned = 0;
  for (let i = grants.length - 1; i >= 0 && returned < owed; i--) {
    const grant = grants[i]!;
    const units = Math.min(owed - returned, grant[part]);
    grant.spent -= units;
    grant.recent = Math.max(0, grant.recent - units);
    returned += units;
  }
  return returned;
}
