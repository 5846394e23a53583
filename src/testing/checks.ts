import { calendarQuota } from '../algorithms/calendar-quota.js';
import { concurrency } from '../algorithms/concurrency.js';
import { fixedWindow } from '../algorithms/fixed-window.js';
import { rollingWindow } from '../algorithms/rolling-window.js';
import { slidingLog } from '../algorithms/sliding-log.js';
import { slidingWindow } from '../algorithms/sliding-window.js';
import { tokenBucket } from '../algorithms/token-bucket.js';
import { consumeAll } from '../limiter/limiter.js';
import type { Limiter } from '../limiter/types.js';
import type { Decision } from '../model/decision.js';
import { memoryStore } from '../stores/memory/index.js';
import { expectSame, type StoreTrial } from './trial.js';

const HOUR_MS = 3_600_000;
const RIVALS = 4;
/** More than the rivals ask for. */
const QUOTA = 10_000;
/** More than a batch. A full batch leaves at once, so the rivals' transactions begin in the same instant. */
const BURST = 300;
const NOT_ATOMIC = 'transact is not atomic: let no other writer in between its read and its write, even on a new key.';

const hourly = (limit: number) => slidingLog({ limit, window: '1h' });
const times = <Result>(count: number, make: (i: number) => Promise<Result>): Promise<Result[]> =>
  Promise.all(Array.from({ length: count }, (_, i) => make(i)));

async function sharesCounts(trial: StoreTrial): Promise<void> {
  const first = trial.limiter(await trial.store(), hourly(10));
  await trial.decided(first.consume('a', 3));
  expectSame('What is left of 10 after a call of 3', await trial.remaining(first, 'a'), 7, 'Make every write.');
  const second = trial.limiter(await trial.store(), hourly(10));
  expectSame('What a second store sees', await trial.remaining(second, 'a'), 7, 'Open each store onto the same data.');
  const other = trial.limiter(await trial.store({ prefix: `other-${trial.prefix}` }), hourly(10));
  expectSame(
    'What another prefix sees',
    await trial.remaining(other, 'a'),
    10,
    'Pass on the prefix that open is given.',
  );
  trial.now += HOUR_MS;
  expectSame(
    'What is left an hour later',
    await trial.remaining(first, 'a'),
    10,
    'Pass on the clock that open is given.',
  );
}

async function deletes(trial: StoreTrial): Promise<void> {
  const limiter = trial.limiter(await trial.store(), hourly(10));
  await trial.decided(limiter.consume('a'));
  await Promise.all([limiter.reset('a'), limiter.reset('never-seen')]);
  expectSame('What is left of 10', await trial.remaining(limiter, 'a'), 10, 'A value of undefined must delete.');
}

async function isAtomic(trial: StoreTrial): Promise<void> {
  const rivals = await times(RIVALS, async () => trial.limiter(await trial.store(), hourly(QUOTA)));
  await Promise.all(rivals.map((limiter) => trial.decided(limiter.peek('connect'))));
  const admitted = new Map<string, number>();
  // Each key is raced for while it has no record, and again when it has one.
  for (const key of ['a', 'a', 'b', 'b', 'c', 'c']) {
    const decisions = await times(RIVALS * BURST, (i) => trial.decided(rivals[i % RIVALS]!.consume(key)));
    admitted.set(key, (admitted.get(key) ?? 0) + decisions.filter(({ allowed }) => allowed).length);
    const counted = QUOTA - (await trial.remaining(rivals[0]!, key));
    expectSame(`The count after ${RIVALS} stores raced for one key`, counted, admitted.get(key), NOT_ATOMIC);
  }
}

async function isAtomicOverKeys(trial: StoreTrial): Promise<void> {
  const rivals = await times(RIVALS, async () => trial.limiter(await trial.store(), hourly(QUOTA)));
  // Each rival has keys of its own on both sides of the shared ones, so a lock on the first or the last is too little.
  const decisions = await times(RIVALS * 20, (i) => {
    const rival = i % RIVALS;
    const keys = [`a${rival}`, 'm', 'n', `z${rival}`];
    const calls = (rival % 2 ? keys : keys.reverse()).map((key) => ({ limiter: rivals[rival]!, key }));
    return trial.decided(consumeAll(calls));
  });
  const admitted = decisions.filter(({ allowed }) => allowed).length;
  for (const key of ['m', 'n']) {
    expectSame('The count of a shared key', QUOTA - (await trial.remaining(rivals[0]!, key)), admitted, NOT_ATOMIC);
  }
}

async function keepsKeysApart(trial: StoreTrial): Promise<void> {
  const long = 'k'.repeat(127);
  const keys = ['', 'a', 'A', 'a ', 'á', '%', '_', "'", '"', '\\', '{,}', '\0', '😀', '😁', `${long}1`, `${long}2`];
  const limiter = trial.limiter(await trial.store(), hourly(100));
  await times(keys.length, (i) => trial.decided(limiter.consume(keys[i]!, i + 1)));
  // Among keys with no record, and in another order, so that a record in the wrong place shows.
  const asked = keys.flatMap((key) => [key, `new ${key}`]).reverse();
  const left = await times(asked.length, (i) => trial.remaining(limiter, asked[i]!));
  const remedy = 'Compare keys exactly, and give decide one record for each key, in order.';
  for (const [i, key] of asked.entries()) {
    expectSame(`The count of ${JSON.stringify(key)}`, 100 - left[i]!, keys.indexOf(key) + 1, remedy);
  }
}

/** Calls of each kind, at times that fill and drain each limit. Returns every figure. */
async function exercise(trial: StoreTrial, limiter: Limiter): Promise<unknown[]> {
  const figures: unknown[] = [];
  const note = async (call: Promise<Decision>): Promise<Decision> => {
    const decision = await trial.decided(call);
    figures.push([decision.reason, decision.remaining, decision.retryAfterMs, decision.resetAfterMs]);
    return decision;
  };
  const [first, second] = [await note(limiter.consume('a', 2)), await note(limiter.consume('a', 3))];
  await note(limiter.consume('a', 4));
  await Promise.all([limiter.settle(first, 1), limiter.release(first), limiter.block('b', '1m')]);
  await note(limiter.peek('a'));
  await note(limiter.consume('b'));
  await limiter.release(second);
  return figures;
}

async function decidesExactly(trial: StoreTrial): Promise<void> {
  const window = { limit: 8, window: '1m' } as const;
  const limits = [
    tokenBucket({ capacity: 8, refill: '3/min' }),
    rollingWindow(window),
    slidingWindow({ ...window, segments: 6 }),
    slidingLog(window),
    fixedWindow(window),
    calendarQuota({ limit: 8, per: 'month', timeZone: 'Europe/Paris' }),
    concurrency({ limit: 2, ttl: '1h' }),
  ];
  const [store, reference] = [await trial.store(), memoryStore({ clock: trial.clock })];
  for (const pauseMs of [0, 20_001, 61_000]) {
    trial.now += pauseMs;
    await Promise.all(
      limits.map(async (limit) => {
        const [actual, expected] = await Promise.all(
          [store, reference].map((each) => exercise(trial, trial.limiter(each, limit, limit.name))),
        );
        expectSame(
          `What a ${limit.algorithm} decided`,
          actual,
          expected,
          'Give back the very bytes that were written.',
        );
      }),
    );
  }
  await reference.close();
}

async function keepsRealTime(trial: StoreTrial): Promise<void> {
  const limiter = trial.limiter(await trial.store({ clock: undefined }), slidingLog({ limit: 1, window: '1m' }));
  await trial.decided(limiter.consume('a'));
  await new Promise((resolve) => setTimeout(resolve, 50));
  const { remaining, retryAfterMs } = await trial.decided(limiter.peek('a'));
  expectSame('What is left of 1 after a call', remaining, 0, 'Keep a record until expiresAt, in epoch milliseconds.');
  if (retryAfterMs > 59_975) throw new Error('Its time stood still for 50 ms. Give decide the time in milliseconds.');
}

/** What a store must do, from the plainest up. */
export const CHECKS: Record<string, (trial: StoreTrial) => Promise<void>> = {
  'stores share their counts': sharesCounts,
  'a reset deletes': deletes,
  'keys stay apart': keepsKeysApart,
  'a transaction is atomic': isAtomic,
  'a transaction is atomic over all its keys': isAtomicOverKeys,
  'every algorithm decides as in memory': decidesExactly,
  'records last in real time': keepsRealTime,
};
