import { TERMS } from '../../algorithms/calendar-quota.js';
import { COUNT, END } from '../../algorithms/fixed-window.js';
import { GUARD_ID, type StoredCount } from '../ledger.js';
import {
  decodeEntitlement,
  decodePeriods,
  ENTITLEMENT_OFFSET,
  encodeEntitlement,
  encodePeriods,
  isBooksId,
  PERIODS_OFFSET,
} from './format.js';
import { catchUp, periodIn } from './keeper.js';
import { mergePeriod } from './merge.js';

/** No other count has five numbers, so a reset need not know the key's plan. */
const isQuotaCount = ({ id, state }: StoredCount): boolean =>
  id !== GUARD_ID && id <= ENTITLEMENT_OFFSET && state.length === TERMS + 1;

/** For a count whose limit is not known. */
export function mayBeInUse(count: StoredCount, now: number): boolean {
  const { id, state, keepUntil } = count;
  return isQuotaCount(count)
    ? state[COUNT] > 0 && state[END] > now
    : id !== GUARD_ID && id <= ENTITLEMENT_OFFSET && keepUntil > now;
}

/** What a reset leaves of a record: its grants, as far as they are unspent, its overrides and its closed periods. */
export function survivorsOf(counts: readonly StoredCount[], now: number): StoredCount[] {
  const kept = new Map(counts.filter(({ id }) => isBooksId(id)).map((count) => [count.id, { ...count }]));
  for (const { id, state, keepUntil } of counts.filter(isQuotaCount)) {
    const stored = kept.get(id + ENTITLEMENT_OFFSET);
    const entitlement = stored && decodeEntitlement(stored.state);
    if (entitlement) {
      catchUp(entitlement, state);
      stored.state = encodeEntitlement({ ...entitlement, changedAt: now, used: 0, fromGrants: 0 });
    }
    if (state[COUNT] === 0 || state[END] > now) continue;
    const closed = kept.get(id + PERIODS_OFFSET);
    const periods = decodePeriods(closed?.state ?? []);
    mergePeriod(periods, periodIn(state, entitlement), [], false, 0);
    kept.set(id + PERIODS_OFFSET, {
      id: id + PERIODS_OFFSET,
      state: encodePeriods(periods),
      keepUntil: Math.max(keepUntil, closed?.keepUntil ?? 0),
    });
  }
  return [...kept.values()];
}
