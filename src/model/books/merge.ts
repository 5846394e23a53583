// Books change by merging. So a change that arrives twice is made once, and the same steps serve an operator's change
// and the instances that put back, in any order, what a store has lost.
import { type Entitlement, FOREVER, type Grant, type PeriodCount } from '../../algorithms/books.js';
import { spend } from '../../algorithms/grants.js';
import type { Recollection } from '../charge.js';
import { MAX_GRANTS } from './format.js';

type LossExtent = Pick<Recollection, 'soundAt' | 'isEmptied'>;

/** Adds a new grant, a revocation or an override. Its times count from now. */
export function mergeChange(stored: Entitlement, { override, grants }: Entitlement, now: number): void {
  if (override.setAt > 0) {
    const setAt = Math.max(now, stored.override.setAt + 1);
    stored.override = { amount: override.amount, until: Math.min(FOREVER, now + override.until), setAt };
  }
  for (const grant of grants) {
    const known = stored.grants.find(({ id }) => id === grant.id);
    if (known && grant.isRevoked) Object.assign(known, { isRevoked: true, touchedAt: now });
    else if (!known?.units) {
      const added = { ...grant, expiresAt: Math.min(FOREVER, now + grant.expiresAt), touchedAt: now };
      for (const behind of insert(stored, added)) behind.recent = 0;
    }
  }
}

/**
 * Adds the grants, revocations and override that were seen at `seenAt`. If the store knows of nothing later, what was
 * spent is taken from that sighting too, and whatever the count holds beyond it is then spent again. Says if it was.
 */
export function mergeSighting(
  stored: Entitlement,
  seen: Entitlement,
  seenAt: number,
  { soundAt }: LossExtent,
): boolean {
  const known = new Map(stored.grants.map((grant) => [grant.id, grant]));
  const isAllNew = stored.createdAt >= soundAt;
  const knownTo = Math.max(stored.restoredTo, isAllNew ? 0 : stored.changedAt);
  const isLater =
    seenAt > knownTo ||
    (seenAt === knownTo && seen.used > stored.used) ||
    seen.grants.some(({ id, spent }) => spent > 0 && !known.has(id));

  if (seen.override.setAt > stored.override.setAt) stored.override = seen.override;
  if (isLater) {
    const { replaced, end, used, fromGrants } = seen;
    Object.assign(stored, { replaced, end, used, fromGrants, restoredTo: seenAt });
    for (const grant of stored.grants) if (isAllNew && grant.touchedAt >= soundAt) grant.spent = grant.recent = 0;
  }
  for (const grant of seen.grants) {
    const own = known.get(grant.id);
    if (!own?.units) insert(stored, { ...grant, isRevoked: grant.isRevoked || own !== undefined });
    else if (grant.units > 0) {
      own.isRevoked ||= grant.isRevoked;
      if (isLater) Object.assign(own, { spent: grant.spent, recent: grant.recent });
    }
  }
  return isLater;
}

/** Puts the grant in its place, unless there is no room, and gives those that are spent after it. */
function insert(entitlement: Entitlement, grant: Grant): Grant[] {
  const others = entitlement.grants.filter(({ id }) => id !== grant.id);
  if (others.length >= MAX_GRANTS) return [];
  const behind = others.filter(({ expiresAt }) => expiresAt > grant.expiresAt);
  entitlement.grants = [...others.slice(0, others.length - behind.length), grant, ...behind];
  return behind;
}

/** The period that ends then, in a list of them, newest first. If there is none, `missing` takes its place. */
export function periodAt(periods: PeriodCount[], missing: PeriodCount): PeriodCount {
  const at = periods.filter(({ end }) => end > missing.end).length;
  if (periods[at]?.end !== missing.end) periods.splice(at, 0, { ...missing });
  return periods[at]!;
}

/** Changes what a closed period has used. */
export function spendIn(period: PeriodCount, grants: readonly Grant[], units: number, at: number): void {
  const { used, fromGrants } = period;
  period.fromGrants = spend(grants, { limit: period.limit < 0 ? Infinity : period.limit, used, fromGrants }, units, at);
  period.used += units;
}

/**
 * Adds a sighting of a closed period. Of its count, and of its late changes, the later version stands. The difference
 * is spent on top of the version that the grants go by: the sighting's if `isLater`.
 */
export function mergePeriod(
  periods: PeriodCount[],
  seen: PeriodCount,
  grants: readonly Grant[],
  isLater: boolean,
  at: number,
  loss?: LossExtent,
): void {
  const own = periodAt(periods, seen);
  const isAllNew = loss?.isEmptied && own.changedAt >= loss.soundAt;
  const isHigher = seen.used - seen.late > own.used - own.late;
  const isNewer = seen.changedAt > own.changedAt || (isHigher && (isAllNew || seen.changedAt === own.changedAt));
  const { start, limit, changedAt, used, late: included } = isNewer ? seen : own;
  const { late, lateAt } = seen.lateAt > own.lateAt ? seen : own;
  Object.assign(
    own,
    { start, limit, changedAt, late, lateAt },
    isLater && { used: seen.used, fromGrants: seen.fromGrants },
  );
  spendIn(own, grants, Math.max(0, used - included + late) - own.used, at);
}
