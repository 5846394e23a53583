// What lets instances write to a record after a failure, in any order and more than once. Both parts are states like
// any other, which a record has only while it needs them. `redis/recovery.lua.ts` makes the same changes inside Redis.
import { CEILING } from '../algorithms/exact.js';
import { COUNT, END, SINCE, TIME } from '../algorithms/fixed-window.js';
import type { Meter, State } from '../algorithms/limit.js';
import type { Lineage } from '../algorithms/status.js';
import { DAY_MS } from '../common/units.js';
import { Bookkeeper } from './books/keeper.js';
import { type Charge, NO_AMENDMENT, type Recollection, type Serial, type Span } from './charge.js';
import { GUARD_ID, guardOf, type Ledger } from './ledger.js';
import {
  ENDS,
  historyOf,
  type LateWrite,
  MAX_HISTORY_LENGTH,
  mergeStretches,
  numbersOfWrite,
  partsOf,
  unitsOf,
} from './stretches.js';

/** Added to the id of a count or of the guard, it gives that of its baseline or history. No limit's id is higher. */
export const BASELINE_OFFSET: number = 2 ** 49;
export const BASELINE_KEEP_MS = 3_600_000;

/** The time of the last numbered write, a zero, then pairs of a writer and its last number, the latest first. */
export const WRITERS_ID: number = 2 ** 50;
export const MAX_WRITERS = 64;
export const WRITERS_KEEP_MS: number = DAY_MS;

/** Whether this write is its writer's next, in which case it is noted. */
export function takeTurn(ledger: Ledger, { writer, number, after, keepMs }: Serial, now: number): boolean {
  const writers = ledger.read(WRITERS_ID);
  const next: State = [Math.max(writers[0], now), 0, writer, number];
  let last = 0;
  for (let i = 2; i < writers.length; i += 2) {
    if (writers[i] === writer) last = writers[i + 1]!;
    else if (writers[i]! > 0 && next.length < 2 + 2 * MAX_WRITERS) next.push(writers[i]!, writers[i + 1]!);
  }
  if (last >= number || last < after) return false;
  ledger.write(WRITERS_ID, next, now + keepMs);
  return true;
}

/** Small enough to change no decision, and large enough for a double to tell apart. */
export const TICK_MS: number = 2 ** -10;

/** Moves a counter's time on as it is lowered. So of two sightings with one time, the higher is the later. */
export function tick(limit: Meter, state: State, at: number): void {
  if (limit.isCounter && limit.used(state, at) > 0 && at + TICK_MS < state[END]) state[TIME] = at + TICK_MS;
}

/** Lets a count that was written late take refunds of the charges that it stands for. */
export function backdate(limit: Meter, state: State, { since }: Span): void {
  if (limit.isCounter) state[SINCE] = Math.min(state[SINCE], since);
}

/** What a sighting of a counter needs beside its figure. Undefined for a record that was never restored or settled. */
export function lineageOf(ledger: Ledger, limit: Meter, now: number): Lineage | undefined {
  if (!limit.isCounter) return undefined;
  const history = liveHistory(ledger, limit, now);
  const writers = ledger.find(WRITERS_ID) ?? NONE;
  return history.length + writers.length > 0 ? { history, writers } : undefined;
}

const NONE: readonly number[] = [];

function liveHistory(ledger: Ledger, { id }: Meter, now: number): readonly number[] {
  const history = ledger.find(id + BASELINE_OFFSET);
  return history && now < history[ENDS] ? history : NONE;
}

/** Notes a late write apart from the open stretch, so that a sighting which already has it can take it out. */
export function noteLateWrite(ledger: Ledger, limit: Meter, write: LateWrite, now: number): void {
  const history = liveHistory(ledger, limit, now);
  if (write.units === 0 || history.length === 0 || history.length >= MAX_HISTORY_LENGTH) return;
  ledger.write(limit.id + BASELINE_OFFSET, [...history, ...numbersOfWrite(write)] as State, history[ENDS]!);
}

const hasWrite = (writers: readonly number[], { writer, number }: LateWrite): boolean =>
  writers.some((each, i) => i >= 2 && i % 2 === 0 && each === writer && writers[i + 1]! >= number);

/** Puts back what an instance remembers of one record. */
export function restore(ledger: Ledger, charge: Charge, now: number): void {
  const { policy, recollection, amendments } = charge;
  ledger.select(charge);
  const { counts, block } = recollection!;
  for (const [i, plan] of policy.limits.entries()) {
    new Bookkeeper(ledger, plan, now).amend(amendments?.[i] ?? NO_AMENDMENT, recollection, (limit) => {
      const restoreCount = limit.isCounter ? restoreCounter : restoreLevel;
      if (now < counts[i]!.until) restoreCount(ledger, limit, counts[i]!, recollection!, now);
    });
  }
  for (const { lineage } of counts) restoreWriters(ledger, lineage?.writers ?? NONE, now);
  if (block.seenAt > 0) restoreBlock(ledger, block, now);
}

type Remembered = Recollection['counts'][number];

/** Each restore opens a stretch, since no instance can tell whether the open one was cut short by a rollback. */
function restoreCounter(ledger: Ledger, limit: Meter, count: Remembered, loss: Recollection, now: number): void {
  const { history = NONE, writers = NONE } = count.lineage ?? {};
  const storedHistory = liveHistory(ledger, limit, now);
  const state = ledger.read(limit.id);
  const used = limit.used(state, Math.max(state[TIME], now));
  const afterLoss = Math.floor(loss.soundAt) + 1;
  const closedAt = Math.max(state[TIME], now, afterLoss);
  // An instance that knew of no loss may have begun the count again.
  const isAllNew = storedHistory.length === 0 && loss.isEmptied && used > 0 && state[SINCE] >= loss.soundAt;
  const stored = isAllNew
    ? partsOf(NONE, used, closedAt, Math.max(state[SINCE], afterLoss))
    : partsOf(storedHistory, used, state[TIME]);
  const seen = partsOf(history, count.used, count.seenAt);
  // A side that has a write, but not as a late one, has it in one of its stretches.
  const isSeenLate = (write: LateWrite): boolean =>
    seen.lateWrites.some(({ writer, number }) => writer === write.writer && number === write.number);
  const closed = {
    stretches: mergeStretches([...stored.stretches, ...seen.stretches]),
    lateWrites: [
      ...stored.lateWrites.filter((write) => isSeenLate(write) || !hasWrite(writers, write)),
      ...seen.lateWrites.filter((write) => !hasWrite(ledger.find(WRITERS_ID) ?? NONE, write)),
    ],
  };

  const openedAt = closedAt + TICK_MS;
  const ends = Math.min(count.until, now + BASELINE_KEEP_MS);
  // The count's time moves to the opening, so that a later sighting is known as such even within a millisecond.
  limit.charge(state, openedAt < count.until ? openedAt : Math.max(state[TIME], now), 0);
  state[COUNT] = Math.min(Math.max(0, unitsOf(closed)), CEILING);
  if (count.used > 0) backdate(limit, state, count);
  ledger.write(limit.id, state, Math.max(limit.keepUntil(state, limit.freeAt(state, 0)), ends));
  ledger.write(limit.id + BASELINE_OFFSET, historyOf(openedAt, ends, closed), ends);
}

/** A sighting includes the numbered writes before it, which their writers may yet send again. */
function restoreWriters(ledger: Ledger, seen: readonly number[], now: number): void {
  for (let i = seen.length - 2; i >= 2; i -= 2) {
    takeTurn(ledger, { writer: seen[i]!, number: seen[i + 1]!, after: 0, keepMs: WRITERS_KEEP_MS }, now);
  }
}

/**
 * Any other count has a baseline. It says that `figure` has been put back, and that whatever else the count holds was
 * charged since `openedAt`, which is after the loss. Whoever remembers more adds the difference.
 */
function restoreLevel(ledger: Ledger, limit: Meter, count: Remembered, loss: Recollection, now: number): void {
  let [openedAt, , figure, ends] = ledger.read(limit.id + BASELINE_OFFSET);
  const state = ledger.read(limit.id);
  const at = Math.max(state[0], now);
  if (ends <= now || openedAt <= loss.soundAt) {
    openedAt = Math.floor(Math.max(at, loss.soundAt)) + 1;
    figure = loss.isEmptied && state[0] >= loss.soundAt ? 0 : limit.used(state, at);
    ends = Math.min(count.until, now + BASELINE_KEEP_MS);
  }
  if (count.used > figure) {
    limit.charge(state, at, count.used - figure);
    ledger.write(limit.id, state, Math.max(limit.keepUntil(state, limit.freeAt(state, 0)), ends));
  }
  ledger.write(limit.id + BASELINE_OFFSET, [openedAt, 0, Math.max(figure, count.used), ends], ends);
}

/** The latest sighting wins, so a block that was lifted stays so. A longer one that was set since the loss stays too. */
function restoreBlock(ledger: Ledger, { until, isBan, seenAt }: Recollection['block'], now: number): void {
  const [, lastSeenAt, restoredUntil] = ledger.read(GUARD_ID + BASELINE_OFFSET);
  if (seenAt < lastSeenAt || (seenAt === lastSeenAt && until <= restoredUntil)) return;
  const [blockedUntil] = ledger.read(GUARD_ID);
  if (until > blockedUntil || (blockedUntil > 0 && blockedUntil === restoredUntil)) {
    ledger.write(GUARD_ID, guardOf(until, isBan), until);
  }
  ledger.write(GUARD_ID + BASELINE_OFFSET, [now, seenAt, until, now + BASELINE_KEEP_MS], now + BASELINE_KEEP_MS);
}
