import type { Meter, State } from '../algorithms/limit.js';
import { FirstStatus, StampedStatus } from '../algorithms/status.js';
import { ENTITLEMENT_OFFSET } from './books/format.js';
import { Bookkeeper } from './books/keeper.js';
import { mayBeInUse, survivorsOf } from './books/reset.js';
import { type Charge, type Operation, recordId, type Span } from './charge.js';
import { EngineDecision } from './decision.js';
import { report, timeFor, usedAt, waitUntil, wasWritten } from './figures.js';
import { GUARD_ID, guardOf, type Ledger, type StoredCount } from './ledger.js';
import type { Ban } from './policy.js';
import { backdate, lineageOf, noteLateWrite, restore, takeTurn, tick } from './recovery.js';

/** What the operations mean. `redis/operations.lua.ts` makes the same changes inside Redis. */
export function apply(ledger: Ledger, operation: Operation, charges: readonly Charge[], now: number): EngineDecision {
  if (operation === 'consume' && hasRoom(ledger, charges, now)) return admit(ledger, charges, now);
  if (operation === 'adjust') return adjust(ledger, charges, now);
  if (operation === 'block' || operation === 'reset') return administer(ledger, operation, charges, now);
  if (operation === 'amend') return amend(ledger, charges, now);
  const isRefusal = operation === 'consume' || operation === 'refuse';
  if (isRefusal) strikeOffenders(ledger, charges, now);
  if (operation === 'restore') restore(ledger, charges[0]!, now);
  return report(ledger, charges, now, isRefusal);
}

function roomUnder(ledger: Ledger, plan: Meter, now: number): number {
  if (!ledger.find(plan.id + ENTITLEMENT_OFFSET)) return plan.allowance - usedAt(plan, ledger.read(plan.id), now);
  const keeper = new Bookkeeper(ledger, plan, now);
  const { limit } = keeper;
  return keeper.roomUnder(limit, usedAt(limit, ledger.read(plan.id), now));
}

function fits(ledger: Ledger, { policy: { limits }, cost }: Charge, now: number): boolean {
  for (let i = 0; i < limits.length; i++) {
    const units = limits[i]!.unitsFor(cost);
    if (roomUnder(ledger, limits[i]!, now) < units) return false;
  }
  return true;
}

function hasRoom(ledger: Ledger, charges: readonly Charge[], now: number): boolean {
  for (let i = 0; i < charges.length; i++) {
    ledger.select(charges[i]!);
    if (ledger.read(GUARD_ID)[0] > now || !fits(ledger, charges[i]!, now)) return false;
  }
  return true;
}

/** Takes the units, if any, and stores the state. */
function commit(
  ledger: Ledger,
  limit: Meter,
  keeper: Bookkeeper | undefined,
  state: State,
  now: number,
  units: number,
  late?: Span,
  keepUntil = 0,
): StampedStatus {
  const at = timeFor(state, now);
  const wasEmpty = state[0] === 0;
  let mark = 0;
  if (units > 0) {
    keeper?.closeIfOver(state);
    mark = limit.charge(state, at, units);
    if (late) backdate(limit, state, late);
    keeper?.noteCharge(state);
  }
  keeper?.save(state, late?.since ?? now);
  const used = limit.used(state, at);
  const emptyAt = limit.freeAt(state, 0);
  const capacity = keeper ? keeper.capacityAt(used) : limit.quota;
  const remaining = Math.max(0, capacity - used);
  const resetMs = waitUntil(emptyAt, state, now);
  // Without a charge, the limit at hand may not be the one that the count was made under.
  const books = keeper?.booksOf(state, units === 0);
  ledger.write(limit.id, state, limit.keepUntil(state, emptyAt) || keepUntil);
  const isFirst = wasEmpty && !wasWritten(ledger);
  const status = isFirst
    ? new FirstStatus(limit, remaining, 0, resetMs, at, mark)
    : new StampedStatus(limit, remaining, 0, resetMs, at, mark);
  const lineage = lineageOf(ledger, limit, now);
  if (used <= limit.quota && at === now && !books && !lineage) return status;
  return status.withUsage(limit, {
    used,
    resetAt: emptyAt,
    wholeAt: now + resetMs,
    seenAt: at,
    isFirst,
    blockedUntil: 0,
    isBanned: false,
    capacity,
    books,
    lineage,
  });
}

function admit(ledger: Ledger, charges: readonly Charge[], now: number): EngineDecision {
  let count = 0;
  for (let i = 0; i < charges.length; i++) count += charges[i]!.policy.limits.length;
  const statuses = new Array<StampedStatus>(count);
  for (let i = 0, next = 0; i < charges.length; i++) {
    const charge = charges[i]!;
    const { limits } = charge.policy;
    ledger.select(charge);
    for (let j = 0; j < limits.length; j++) {
      const keeper = Bookkeeper.of(ledger, limits[j]!, now);
      const limit = keeper ? keeper.limit : limits[j]!;
      statuses[next++] = commit(ledger, limit, keeper, ledger.read(limit.id), now, limit.unitsFor(charge.cost));
    }
  }
  return new EngineDecision(charges, statuses, undefined);
}

function adjust(ledger: Ledger, charges: readonly Charge[], now: number): EngineDecision {
  const { serial } = charges[0]!;
  ledger.select(charges[0]!);
  const isDue = !serial || takeTurn(ledger, serial, now);
  const statuses = charges.flatMap((charge) => {
    ledger.select(charge);
    return charge.policy.limits.map((plan, i) => {
      const { giveBack, take, stamp, late } = charge.adjustments![i]!;
      const keeper = Bookkeeper.of(ledger, plan, now);
      const limit = keeper ? keeper.limit : plan;
      const state = ledger.read(limit.id);
      // A counter that is refunded in full still has its time to keep.
      const keepUntil = serial && limit.isCounter && state[0] > 0 ? now + serial.keepMs : 0;
      if (!isDue) return commit(ledger, limit, keeper, state, now, 0, undefined, keepUntil);
      const isTooLate = late && now >= late.until;
      if (giveBack + take > 0) keeper?.closeIfOver(state);
      if (giveBack > 0) keeper?.refundClosed(state, giveBack, stamp.at);
      if (take > 0 && isTooLate) keeper?.addLate(take, late);
      const before = usedAt(limit, state, now);
      if (giveBack > 0 && serial) tick(limit, state, timeFor(state, now));
      if (giveBack > 0) limit.giveBack(state, timeFor(state, now), giveBack, limit.unitsFor(charge.cost), stamp);
      if (serial && late && limit.isCounter) {
        const units = usedAt(limit, state, now) + (isTooLate ? 0 : take) - before;
        noteLateWrite(ledger, limit, { ...serial, units }, now);
      }
      return commit(ledger, limit, keeper, state, now, isTooLate ? 0 : take, late, keepUntil);
    });
  });
  return new EngineDecision(charges, statuses, undefined);
}

function amend(ledger: Ledger, charges: readonly Charge[], now: number): EngineDecision {
  const { policy, amendments } = charges[0]!;
  ledger.select(charges[0]!);
  const previous = new Bookkeeper(ledger, policy.limits[0]!, now).entitlement;
  new Bookkeeper(ledger, policy.limits[0]!, now).amend(amendments![0]!);
  return report(ledger, charges, now, false, previous);
}

function administer(
  ledger: Ledger,
  operation: 'block' | 'reset',
  charges: readonly Charge[],
  now: number,
): EngineDecision {
  let hadCounts = operation === 'block';
  for (const charge of charges) {
    ledger.select(charge);
    if (operation === 'reset') hadCounts = reset(ledger, charge, now) || hadCounts;
    else block(ledger, now, charge.cost, false);
  }
  if (hadCounts) return EngineDecision.untouched(charges, 'store');
  return new EngineDecision(
    charges,
    EngineDecision.readEach(charges, (limit) => new FirstStatus(limit, limit.quota, 0, 0)),
    undefined,
  );
}

/** Says whether anything was in use under a limit that the charge does not name. */
function reset(ledger: Ledger, charge: Charge, now: number): boolean {
  const counts = ledger.counts();
  const isNamed = ({ id }: StoredCount): boolean => charge.policy.limits.some((limit) => limit.id === id);
  const hadOthers = counts.some((count) => !isNamed(count) && mayBeInUse(count, now));
  const survivors = survivorsOf(counts, now);
  ledger.clear();
  ledger.select(charge);
  for (const { id, state, keepUntil } of survivors) ledger.write(id, state, keepUntil);
  return hadOthers;
}

function block(ledger: Ledger, now: number, forMs: number, isBan: boolean): void {
  const until = forMs > 0 ? now + forMs : 0;
  ledger.write(GUARD_ID, guardOf(until, isBan), until);
}

/** A refusal is one strike against each record that had no room, however many of the call's charges name it. */
function strikeOffenders(ledger: Ledger, charges: readonly Charge[], now: number): void {
  let struck: Set<string> | undefined;
  for (const charge of charges) {
    const { ban } = charge.policy;
    if (!ban || struck?.has(recordId(charge))) continue;
    ledger.select(charge);
    if (ledger.read(GUARD_ID)[0] > now || fits(ledger, charge, now)) continue;
    strike(ledger, ban, now);
    if (charges.length > 1) struck = (struck ?? new Set<string>()).add(recordId(charge));
  }
}

function strike(ledger: Ledger, { after, withinMs, forMs }: Ban, now: number): void {
  const strikes = ledger.read(GUARD_ID).filter((lapsesAt, i) => i > 2 && lapsesAt > now);
  if (strikes.length + 1 >= after) block(ledger, now, forMs, true);
  else ledger.write(GUARD_ID, [0, 0, 0, now + withinMs, ...strikes], now + withinMs);
}
