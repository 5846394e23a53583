import { type Entitlement, FOREVER } from '../algorithms/books.js';
import type { Meter, State } from '../algorithms/limit.js';
import { DatedStatus, type StampedStatus } from '../algorithms/status.js';
import { Bookkeeper } from './books/keeper.js';
import type { Charge } from './charge.js';
import { EngineDecision } from './decision.js';
import { GUARD_ID, type Ledger } from './ledger.js';
import { lineageOf, WRITERS_ID } from './recovery.js';

/** Stored time never moves back. */
export const timeFor = (state: State, now: number): number => Math.max(state[0], now);

export const waitUntil = (time: number, state: State, now: number): number =>
  time > timeFor(state, now) ? time - now : 0;

export const usedAt = (limit: Meter, state: State, now: number): number => limit.used(state, timeFor(state, now));

/** A count that was refunded in full is dropped, but the refund leaves a trace. */
export const wasWritten = (ledger: Ledger): boolean => ledger.read(WRITERS_ID)[0] > 0;

/** When the whole quota is back. A period that nobody has used ends at its usual time. */
function resetTimeOf(limit: Meter, state: State, now: number): number {
  const waitMs = waitUntil(limit.freeAt(state, 0), state, now);
  return waitMs > 0 ? now + waitMs : (limit.endOfPeriod(now) ?? now);
}

/** How long until the units fit the limit. */
function waitUnder(limit: Meter, keeper: Bookkeeper | undefined, state: State, units: number, now: number): number {
  const room = limit.allowance - units;
  if (!keeper?.entitlement?.grants.length)
    return room < 0 ? Infinity : waitUntil(limit.freeAt(state, room), state, now);
  if (keeper.roomUnder(limit, usedAt(limit, state, now)) >= units) return 0;
  const waitMs = waitUntil(limit.freeAt(state, 0), state, now);
  return room + keeper.creditAt(now + waitMs) < 0 ? Infinity : waitMs;
}

/** The same, where an override may end first. */
function waitFor(plan: Meter, keeper: Bookkeeper | undefined, state: State, units: number, now: number): number {
  const waitMs = waitUnder(keeper ? keeper.limit : plan, keeper, state, units, now);
  const until = keeper?.entitlement?.override.until ?? 0;
  if (until <= now || until === FOREVER || now + waitMs < until) return waitMs;
  return Math.max(until - now, waitUnder(plan, keeper, state, units, now));
}

/** The figures of a call that charges nothing. `previous` is the entitlement that an `amend` has changed. */
export function report(
  ledger: Ledger,
  charges: readonly Charge[],
  now: number,
  isRefusal: boolean,
  previous?: Entitlement,
): EngineDecision {
  const statuses: StampedStatus[] = [];
  let reason: 'limit' | 'blocked' | undefined;
  for (const charge of charges) {
    ledger.select(charge);
    const guard = ledger.read(GUARD_ID);
    const blockedMs = Math.max(0, guard[0] - now);
    const isBanned = blockedMs > 0 && guard[1] === 1;
    for (const plan of charge.policy.limits) {
      const keeper = Bookkeeper.of(ledger, plan, now);
      const limit = keeper ? keeper.limit : plan;
      const state = ledger.read(limit.id);
      const retryMs = Math.max(blockedMs, waitFor(plan, keeper, state, limit.unitsFor(charge.cost), now));
      const resetMs = Math.max(blockedMs, waitUntil(limit.freeAt(state, 0), state, now));
      const used = usedAt(limit, state, now);
      const capacity = keeper ? keeper.capacityAt(used) : limit.quota;
      const remaining = blockedMs > 0 ? 0 : Math.max(0, capacity - used);
      const status = new DatedStatus(limit, remaining, retryMs, resetMs, now + resetMs);
      const lineage = lineageOf(ledger, limit, now);
      if (isRefusal && !keeper && !lineage && blockedMs === 0 && used <= limit.quota && state[0] <= now)
        statuses.push(status);
      else {
        const books = keeper?.booksOf(state, true);
        statuses.push(
          status.withUsage(limit, {
            used,
            resetAt: resetTimeOf(limit, state, now),
            wholeAt: now + resetMs,
            seenAt: timeFor(state, now),
            isFirst: state[0] === 0 && !wasWritten(ledger),
            blockedUntil: blockedMs && now + blockedMs,
            isBanned,
            capacity,
            books: books && previous ? { ...books, previous } : books,
            lineage,
          }),
        );
      }
      if (retryMs > 0) reason ??= 'limit';
      if (retryMs > 0 && isRefusal) ledger.noteRefusal();
    }
    if (blockedMs > 0) reason = 'blocked';
  }
  return new EngineDecision(charges, statuses, reason);
}
