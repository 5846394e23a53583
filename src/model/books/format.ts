// The numbers that books are stored as. docs/reference/stored-format.md describes them.
import { type Entitlement, FOREVER, type Grant, type PeriodCount } from '../../algorithms/books.js';
import { REMEMBER_ENDED_MS, rememberedUntil } from '../../algorithms/grants.js';
import type { State } from '../../algorithms/limit.js';

/** Added to a limit's id, these give the ids of its entitlement and of its closed periods. */
export const ENTITLEMENT_OFFSET: number = 2 ** 48;
export const PERIODS_OFFSET: number = 2 ** 51;

export const isEntitlementId = (id: number): boolean => id > ENTITLEMENT_OFFSET && id < 2 * ENTITLEMENT_OFFSET;
export const isBooksId = (id: number): boolean => isEntitlementId(id) || id > PERIODS_OFFSET;

/** An entitlement is its head and then its grants. Closed periods follow one another, newest first. */
export const HEAD_FIELDS: readonly string[] = [
  ...[
    'changedAt',
    'createdAt',
    'restoredTo',
    'amount',
    'overrideEnd',
    'setAt',
    'replaced',
    'ends',
    'used',
    'fromGrants',
  ],
];
export const GRANT_FIELDS: readonly string[] = ['id', 'units', 'expiresAt', 'spent', 'recent', 'touchedAt', 'revoked'];
export const PERIOD_FIELDS: readonly string[] = [
  'start',
  'ends',
  'quota',
  'used',
  'fromGrants',
  'changedAt',
  'late',
  'lateAt',
];

/** Those that are live, or ended in the last 32 days. Lua can write no state of 8,000 numbers. */
export const MAX_GRANTS = 1000;

export const newEntitlement = (now: number): Entitlement => decodeEntitlement([0, now, 0, 0, 0, 0, -1, 0, 0, 0]);

export function decodeEntitlement(numbers: readonly number[]): Entitlement {
  const grants: Grant[] = [];
  for (let at = HEAD_FIELDS.length; at < numbers.length; at += GRANT_FIELDS.length) {
    grants.push({
      id: numbers[at]!,
      units: numbers[at + 1]!,
      expiresAt: numbers[at + 2]!,
      spent: numbers[at + 3]!,
      recent: numbers[at + 4]!,
      touchedAt: numbers[at + 5]!,
      isRevoked: numbers[at + 6] === 1,
    });
  }
  return {
    changedAt: numbers[0]!,
    createdAt: numbers[1]!,
    restoredTo: numbers[2]!,
    override: { amount: numbers[3]!, until: numbers[4]!, setAt: numbers[5]! },
    replaced: numbers[6]!,
    end: numbers[7]!,
    used: numbers[8]!,
    fromGrants: numbers[9]!,
    grants,
  };
}

export function encodeEntitlement(entitlement: Entitlement): State {
  const { changedAt, createdAt, restoredTo, override, replaced, end, used, fromGrants } = entitlement;
  const { amount, until, setAt } = override;
  const state: State = [changedAt, createdAt, restoredTo, amount, until, setAt, replaced, end, used, fromGrants];
  for (const { id, units, expiresAt, spent, recent, touchedAt, isRevoked } of entitlement.grants) {
    state.push(id, units, expiresAt, spent, recent, touchedAt, isRevoked ? 1 : 0);
  }
  return state;
}

export function keptUntil({ override, grants }: Entitlement): number {
  let until = override.setAt > 0 ? Math.min(FOREVER, override.until + REMEMBER_ENDED_MS) : 0;
  for (const grant of grants) until = Math.max(until, rememberedUntil(grant));
  return until;
}

export const decodePeriods = (numbers: readonly number[]): PeriodCount[] =>
  Array.from({ length: numbers.length / PERIOD_FIELDS.length }, (_, i) => {
    const [start = 0, end = 0, limit = 0, used = 0, fromGrants = 0, changedAt = 0, late = 0, lateAt = 0] =
      numbers.slice(i * PERIOD_FIELDS.length, (i + 1) * PERIOD_FIELDS.length);
    return { start, end, limit, used, fromGrants, changedAt, late, lateAt };
  });

export const encodePeriods = (periods: readonly PeriodCount[]): State =>
  periods.flatMap((each) => [
    each.start,
    each.end,
    each.limit,
    each.used,
    each.fromGrants,
    each.changedAt,
    each.late,
    each.lateAt,
  ]) as State;

export const emptyPeriod = (end: number, limit: number): PeriodCount => ({
  start: 0,
  end,
  limit,
  used: 0,
  fromGrants: 0,
  changedAt: 0,
  late: 0,
  lateAt: 0,
});
