import type { Meter, State } from '../algorithms/limit.js';
import { DatedStatus, FirstStatus, StampedStatus } from '../algorithms/status.js';
import { type Charge, type Operation, recordId, type Span } from './charge.js';
import { EngineDecision } from './decision.js';
import { GUARD_ID, type Ledger } from './ledger.js';
import type { Ban } from './policy.js';
import { backdate, restore, takeTurn, tick, WRITERS_ID } from './recovery.js';

export { GUARD_ID, type Ledger };

/** What the operations mean. `redis/operations.lua.ts` makes the same changes inside Redis. */
export function apply(ledger: Ledger, operation: Operation, charges: readonly Charge[], now: number): EngineDecision {
  if (operation === 'consume' && hasRoom(ledger, charges, now)) return admit(ledger, charges, now);
  if (operation === 'adjust') return adjust(ledger, charges, now);
  if (operation === 'block' || operation === 'reset') return administer(ledger, operation, charges, now);
  const isRefusal = operation === 'consume' || operation === 'refuse';
  if (isRefusal) strikeOffenders(ledger, charges, now);
  if (operation === 'restore') restore(ledger, charges[0]!, now);
  return report(ledger, charges, now, isRefusal);
}

/** Stored time never moves back. */
const timeFor = (state: State, now: number): number => Math.max(state[0], now);

const waitUntil = (time: number, state: State, now: number): number => (time > timeFor(state, now) ? time - now : 0);

const usedAt = (limit: Meter, state: State, now: number): number => limit.used(state, timeFor(state, now));

/** When the whole quota is back. A period that nobody has used ends at its usual time. */
function resetTimeOf(limit: Meter, state: State, now: number): number {
  const waitMs = waitUntil(limit.freeAt(state, 0), state, now);
  return waitMs > 0 ? now + waitMs : (limit.endOfPeriod(now) ?? now);
}

function fits(ledger: Ledger, { policy: { limits }, cost }: Charge, now: number): boolean {
  for (let i = 0; i < limits.length; i++) {
    const limit = limits[i]!;
    if (limit.allowance - usedAt(limit, ledger.read(limit.id), now) < limit.unitsFor(cost)) return false;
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

/** A count that was refunded in full is dropped, but the refund leaves a trace. */
const wasWritten = (ledger: Ledger): boolean => ledger.read(WRITERS_ID)[0] > 0;

/** Takes the units, if any, and stores the state. */
function commit(
  ledger: Ledger,
  limit: Meter,
  state: State,
  now: number,
  units: number,
  late?: Span,
  keepUntil = 0,
): StampedStatus {
  const at = timeFor(state, now);
  const wasEmpty = state[0] === 0;
  const mark = units > 0 ? limit.charge(state, at, units) : 0;
  if (late && units > 0) backdate(limit, state, late);
  const used = limit.used(state, at);
  const emptyAt = limit.freeAt(state, 0);
  const remaining = Math.max(0, limit.quota - used);
  const resetMs = waitUntil(emptyAt, state, now);
  ledger.write(limit.id, state, limit.keepUntil(state, emptyAt) || keepUntil);
  const isFirst = wasEmpty && !wasWritten(ledger);
  const status = isFirst
    ? new FirstStatus(limit, remaining, 0, resetMs, at, mark)
    : new StampedStatus(limit, remaining, 0, resetMs, at, mark);
  if (used <= limit.quota && at === now) return status;
  return status.withUsage(limit, {
    used,
    resetAt: emptyAt,
    wholeAt: now + resetMs,
    seenAt: at,
    isFirst,
    blockedUntil: 0,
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
      const limit = limits[j]!;
      statuses[next++] = commit(ledger, limit, ledger.read(limit.id), now, limit.unitsFor(charge.cost));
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
    return charge.policy.limits.map((limit, i) => {
      const { giveBack, take, stamp, late } = charge.adjustments![i]!;
      const state = ledger.read(limit.id);
      if (!isDue) return commit(ledger, limit, state, now, 0);
      if (giveBack > 0 && serial) tick(limit, state, timeFor(state, now));
      if (giveBack > 0) limit.giveBack(state, timeFor(state, now), giveBack, limit.unitsFor(charge.cost), stamp);
      // A counter that is refunded in full still has its time to keep.
      const keepUntil = serial && limit.isCounter && state[0] > 0 ? now + serial.keepMs : 0;
      return commit(ledger, limit, state, now, late && now >= late.until ? 0 : take, late, keepUntil);
    });
  });
  return new EngineDecision(charges, statuses, undefined);
}

/** The figures of a call that charges nothing. */
function report(ledger: Ledger, charges: readonly Charge[], now: number, isRefusal: boolean): EngineDecision {
  const statuses: StampedStatus[] = [];
  let reason: 'limit' | 'blocked' | undefined;
  for (const charge of charges) {
    const { limits } = charge.policy;
    ledger.select(charge);
    const blockedMs = Math.max(0, ledger.read(GUARD_ID)[0] - now);
    for (const limit of limits) {
      const state = ledger.read(limit.id);
      const room = limit.allowance - limit.unitsFor(charge.cost);
      const retryMs = Math.max(blockedMs, room < 0 ? Infinity : waitUntil(limit.freeAt(state, room), state, now));
      const resetMs = Math.max(blockedMs, waitUntil(limit.freeAt(state, 0), state, now));
      const used = usedAt(limit, state, now);
      const remaining = blockedMs > 0 ? 0 : Math.max(0, limit.quota - used);
      const status = new DatedStatus(limit, remaining, retryMs, resetMs, now + resetMs);
      if (isRefusal && blockedMs === 0 && used <= limit.quota && state[0] <= now) statuses.push(status);
      else {
        const resetAt = resetTimeOf(limit, state, now);
        const seenAt = timeFor(state, now);
        const isFirst = state[0] === 0 && !wasWritten(ledger);
        const blockedUntil = blockedMs && now + blockedMs;
        statuses.push(
          status.withUsage(limit, { used, resetAt, wholeAt: now + resetMs, seenAt, isFirst, blockedUntil }),
        );
      }
      if (retryMs > 0) reason ??= 'limit';
      if (retryMs > 0 && isRefusal) ledger.noteRefusal();
    }
    if (blockedMs > 0) reason = 'blocked';
  }
  return new EngineDecision(charges, statuses, reason);
}

function administer(
  ledger: Ledger,
  operation: 'block' | 'reset',
  charges: readonly Charge[],
  now: number,
): EngineDecision {
  for (const charge of charges) {
    ledger.select(charge);
    if (operation === 'reset') ledger.clear();
    else block(ledger, now, charge.cost);
  }
  return EngineDecision.untouched(charges, 'store');
}

function block(ledger: Ledger, now: number, forMs: number): void {
  const until = forMs > 0 ? now + forMs : 0;
  ledger.write(GUARD_ID, [until, 0, 0, 0], until);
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
  const strikes = ledger.read(GUARD_ID).filter((lapsesAt, i) => i > 0 && lapsesAt > now);
  if (strikes.length + 1 >= after) block(ledger, now, forMs);
  else ledger.write(GUARD_ID, [0, 0, 0, now + withinMs, ...strikes], now + withinMs);
}
