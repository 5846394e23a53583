// What lets instances write to a record after a failure, in any order and more than once. Both parts are states like
// any other, which a record has only while it needs them. `redis/recovery.lua.ts` makes the same changes inside Redis.
import { END, SINCE, TIME } from '../algorithms/fixed-window.js';
import type { Meter, State } from '../algorithms/limit.js';
import { Bookkeeper } from './books/keeper.js';
import { type Charge, NO_AMENDMENT, type Recollection, type Serial, type Span } from './charge.js';
import { GUARD_ID, guardOf, type Ledger } from './ledger.js';

/** Added to the id of a count or of the guard, it gives that of its baseline. No limit's id is higher. */
export const BASELINE_OFFSET: number = 2 ** 49;
export const BASELINE_KEEP_MS = 3_600_000;
export const MAX_BASELINES = 8;

/** The time of the last numbered write, a zero, then pairs of a writer and its last number, the latest first. */
export const WRITERS_ID: number = 2 ** 50;
export const MAX_WRITERS = 64;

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

// A baseline says: at SEEN_AT the count was FIGURE, and whatever else it holds was charged since OPENED_AT, which is
// after the loss. Whoever saw it later than SEEN_AT replaces the figure, and changes the count by the difference.
// Those of earlier losses follow, for instances that have been away since.
const OPENED_AT = 0;
const SEEN_AT = 1;
const FIGURE = 2;
const ENDS = 3;

/** Puts back what an instance remembers of one record. */
export function restore(ledger: Ledger, charge: Charge, now: number): void {
  const { policy, recollection, amendments } = charge;
  ledger.select(charge);
  const { counts, block } = recollection!;
  for (const [i, plan] of policy.limits.entries()) {
    new Bookkeeper(ledger, plan, now).amend(amendments?.[i] ?? NO_AMENDMENT, recollection, (limit) => {
      if (now < counts[i]!.until) restoreCount(ledger, limit, counts[i]!, recollection!, now);
    });
  }
  if (block.seenAt > 0) restoreBlock(ledger, block, now);
}

function restoreCount(
  ledger: Ledger,
  limit: Meter,
  count: Recollection['counts'][number],
  { soundAt, isEmptied }: Recollection,
  now: number,
): void {
  const { isCounter } = limit;
  let baseline = [...ledger.read(limit.id + BASELINE_OFFSET)] as State;
  const state = ledger.read(limit.id);
  let at = Math.max(state[0], now);

  if (baseline[ENDS] <= now || baseline[OPENED_AT] <= soundAt) {
    const earlier = baseline[ENDS] > now ? baseline.slice(0, 4 * (MAX_BASELINES - 1)) : [];
    const isAllNew = isEmptied && state[isCounter ? SINCE : 0] >= soundAt;
    const seenAt = isCounter ? state[0] : 0;
    const ends = Math.min(count.until, now + BASELINE_KEEP_MS);
    baseline = [
      Math.floor(Math.max(at, soundAt)) + 1,
      isAllNew ? 0 : seenAt,
      isAllNew ? 0 : limit.used(state, at),
      ends,
      ...earlier,
    ];
  }
  // Ours is the first that was opened after we last knew the store to be sound.
  let own = 0;
  while (baseline[own + 4 + OPENED_AT]! > soundAt) own += 4;
  const extra = count.used - baseline[own + FIGURE]!;
  // Only a counter can be lowered, since the others would have to know which charge to take back.
  const isLater = isCounter && count.seenAt > baseline[own + SEEN_AT]!;
  const wins = isLater || (extra > 0 && count.seenAt >= baseline[own + SEEN_AT]!);
  if (wins) [baseline[own + SEEN_AT], baseline[own + FIGURE]] = [isCounter ? count.seenAt : 0, count.used];
  if (wins && extra !== 0) {
    // A later sighting may include this change, and this one may include those of earlier baselines.
    for (let later = 0; later < own; later += 4) baseline[later + FIGURE]! += extra;
    baseline.length = own + 4;
  }

  // A counter's time moves to the opening, so that a later sighting is known as such even within a millisecond.
  if (isCounter && baseline[OPENED_AT] > at && baseline[OPENED_AT] < count.until) at = baseline[OPENED_AT];
  if (wins && extra < 0) {
    tick(limit, state, at);
    limit.giveBack(state, at, -extra, -extra, { at: Number.MAX_SAFE_INTEGER, mark: 0 });
    at = Math.max(at, state[0]);
  }
  const units = wins ? Math.max(0, extra) : 0;
  if (units > 0 || isCounter) {
    limit.charge(state, at, units);
    if (units > 0) backdate(limit, state, count);
    ledger.write(limit.id, state, Math.max(limit.keepUntil(state, limit.freeAt(state, 0)), baseline[ENDS]));
  }
  ledger.write(limit.id + BASELINE_OFFSET, baseline, baseline[ENDS]);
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
