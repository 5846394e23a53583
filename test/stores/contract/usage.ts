import { expect, it } from 'vitest';
import {
  calendarQuota,
  concurrency,
  consumeAll,
  fixedWindow,
  slidingLog,
  slidingWindow,
  tokenBucket,
} from '../../../src/index.js';
import { atOnce, inTurn } from './calls.js';

const DAY_MS = 86_400_000;
const START = Date.UTC(2030, 0, 15);

export function usageCases(fresh) {
  const daily = (limit, more = {}) => calendarQuota({ name: 'daily', limit, per: 'day', ...more });

  it('tells what each algorithm has in use, and charges nothing', async () => {
    const { limiter, at } = fresh(START);
    const all = limiter([
      tokenBucket({ name: 'bucket', capacity: 10, refill: '1/s' }),
      slidingWindow({ name: 'sliding', limit: 10, window: '1m' }),
      slidingLog({ name: 'log', limit: 10, window: '1m' }),
      fixedWindow({ name: 'fixed', limit: 10, window: '1m' }),
      daily(10),
      concurrency({ name: 'slots', limit: 10, ttl: '1m' }),
    ]);
    const figures = async (key) => (await all.usage(key)).map(({ used, resetAt }) => [used, resetAt - START]);
    const decision = await all.consume('a', 4);
    at(1000);
    const expected = [
      [3, 4000],
      [4, 120_000],
      [4, 60_000],
      [4, 60_000],
      [4, DAY_MS],
      [1, 60_000],
    ];
    expect(await figures('a')).toEqual(expected);
    expect(await figures('a')).toEqual(expected);
    expect(await figures('unseen')).toEqual([1000, 1000, 1000, 60_000, DAY_MS, 1000].map((ms) => [0, ms]));
    await all.release(decision);
  });

  it('tells use beyond the limit, under another plan, and behind a block', async () => {
    const quota = fresh(START).limiter(daily(10, { overage: 5 }));
    const usage = (limit, used, remaining) => [
      { name: 'daily', limit, used, remaining, credit: 0, resetAt: START + DAY_MS },
    ];
    const decision = await quota.consume('a', 12);
    expect(await quota.usage('a')).toStrictEqual(usage(10, 12, 0));
    await quota.settle(decision, 40);
    await quota.block('a', '7d');
    expect(await quota.usage('a', { limits: daily(100) })).toStrictEqual(usage(100, 40, 60));
  });

  function watched(limits, options = {}) {
    const { limiter, at } = fresh(START);
    const events = [];
    const another = () => limiter(limits, { onThreshold: (event) => events.push(event), ...options });
    return {
      quota: another(),
      another,
      limiter,
      at,
      events,
      heard: () => events.map((e) => `${e.percent}% ${e.used}`),
    };
  }

  it('reports each threshold once a period, from the call that crosses it', async () => {
    const { quota, another, at, events, heard } = watched([daily(7, { overage: 9 }), '100/min'], {
      thresholds: [150, 50, 100],
    });
    const pair = [quota, another()];
    await atOnce(20, (i) => pair[i % 2].consume('a'));
    expect(heard()).toEqual(['50% 4', '100% 7', '150% 11']);
    at(DAY_MS);
    await quota.consume('a', 8);
    expect(heard().slice(3)).toEqual(['50% 8', '100% 8']);
    const event = { type: 'threshold', rule: 'api', key: 'a', name: 'daily', percent: 100, used: 8, limit: 7 };
    expect(events[4]).toStrictEqual({ ...event, resetAt: START + 2 * DAY_MS });
  });

  it('reports a crossing by a settlement, a wait or a joint call, and none by a peek or by a refusal elsewhere', async () => {
    const { quota, limiter, heard } = watched(fixedWindow({ limit: 10, window: '1h' }));
    const other = limiter('1/h', { name: 'other' });
    const together = (cost) =>
      consumeAll([
        { limiter: other, key: 'c' },
        { limiter: quota, key: 'c', cost },
      ]);
    const first = await quota.consume('a');
    await quota.peek('a', 9);
    expect(heard()).toEqual([]);
    await quota.settle(first, 12);
    await quota.wait('b', 9);
    await together(8);
    await together(2);
    expect(heard()).toEqual(['80% 12', '100% 12', '80% 9', '80% 8']);
  });

  it("reports 100% at a period's first refusal, once across limiters, and not again when it fills", async () => {
    const { quota, another, at, events, heard } = watched(daily(100));
    const pair = [quota, another()];
    await atOnce(20, (i) => pair[i % 2].consume('a', 7));
    expect(heard()).toEqual(['80% 84', '100% 98']);
    at(3_600_000);
    await quota.consume('a', 7);
    await quota.consume('a', 2);
    await quota.block('b', '1h');
    await quota.consume('b');
    expect(heard()).toEqual(['80% 84', '100% 98']);
    at(DAY_MS);
    await quota.consume('a', 101);
    expect(events.slice(2)).toMatchObject([{ percent: 100, used: 0, resetAt: START + 2 * DAY_MS }]);
  });

  it('reports again after a refund or under a larger plan, with the same end of period', async () => {
    const { quota, at, events, heard } = watched(daily(10), { thresholds: [80] });
    at(5000);
    await quota.refund(await quota.consume('a', 8));
    at(4000);
    await quota.consume('a', 9);
    await quota.consume('a', { cost: 7, limits: daily(20) });
    expect(heard()).toEqual(['80% 8', '80% 9', '80% 16']);
    expect(events.map(({ resetAt }) => resetAt)).toEqual(Array(3).fill(START + DAY_MS));
  });

  it('takes no lease, which would cross a threshold before the client does', async () => {
    const { quota, heard } = watched(daily(100), { thresholds: [40], lease: 50 });
    await inTurn(39, () => quota.consume('a'));
    expect(await quota.usage('a')).toMatchObject([{ used: 39 }]);
    expect(heard()).toEqual([]);
    await quota.consume('a');
    expect(heard()).toEqual(['40% 40']);
  });
}
