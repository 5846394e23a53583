import { expect, it } from 'vitest';
import { calendarQuota, concurrency, fixedWindow, slidingLog, slidingWindow, tokenBucket } from '../../../src/index.js';
import { admitted, atOnce, inTurn } from './calls.js';

const HOUR_MS = 3_600_000;
const DAY_MS = 24 * HOUR_MS;
const [JAN, FEB, MAR, APR] = [0, 1, 2, 3].map((month) => Date.UTC(2030, month));
const monthly = (limit, more = {}) => calendarQuota({ name: 'calls', limit, per: 'month', ...more });
const period = (start, end, limit, used, fromGrants = 0, overage = 0) => ({
  name: 'calls',
  start,
  end,
  limit,
  used,
  fromGrants,
  overage,
});

export async function all(rows) {
  const list = [];
  for await (const row of rows) list.push(row);
  return list.sort((a, b) => (a.key < b.key ? -1 : 1));
}

export function booksCases(fresh, takesGrants: boolean, canList: boolean) {
  function open(limits, options = {}) {
    const { limiter, at } = fresh(JAN);
    const api = limiter(limits, options);
    const figures = async (key = 'a') =>
      (await api.usage(key)).map((row) => [row.limit, row.used, row.credit, row.remaining])[0];
    return { api, limiter, on: (time) => at(time - JAN), figures };
  }

  it('keeps closed periods with the limit that applied, for any instance', async () => {
    const { api, limiter, on, figures } = open(monthly(1000, { overage: 'unlimited', keep: 2 }));
    await api.consume('a', 1300);
    on(FEB);
    expect(await api.history('a')).toStrictEqual([period(FEB, MAR, 1000, 0), period(JAN, FEB, 1000, 1300, 0, 300)]);
    await limiter(monthly(50_000, { keep: 2 })).consume('a', 1200);
    expect(await figures()).toEqual([50_000, 1200, 0, 48_800]);
    on(MAR);
    await inTurn(3, () => api.consume('a'));
    expect(await api.history('a')).toEqual([
      period(MAR, APR, 1000, 3),
      period(FEB, MAR, 50_000, 1200),
      period(JAN, FEB, 1000, 1300, 0, 300),
    ]);
    on(APR);
    expect((await api.history('a')).map(({ used }) => used)).toEqual([0, 3, 1200]);
    await limiter(monthly(5, { keep: 0 })).consume('b');
    on(APR + 30 * DAY_MS);
    expect(await limiter(monthly(5, { keep: 0 })).history('b')).toMatchObject([{ used: 0 }]);
  });

  it("gives a period by the key's own calendar", async () => {
    const { api, on } = open(monthly(10));
    on(JAN + 20 * DAY_MS);
    await api.consume('a', { cost: 7, limits: monthly(70, { startDay: 17, timeZone: 'Asia/Kathmandu' }) });
    on(MAR);
    const [start, end] = [JAN, FEB].map((time) => time + 16 * DAY_MS - 5.75 * HOUR_MS);
    expect((await api.history('a'))[1]).toEqual(period(start, end, 70, 7));
  });

  it('bills a late settlement once: less in its own period, and more in the open one', async () => {
    const { api, on } = open(monthly(100, { overage: 50 }));
    on(FEB - 1);
    const [first, second, third] = await inTurn(3, () => api.consume('a', 40));
    on(FEB);
    await api.settle(first, 30);
    await api.settle(second, 45);
    await api.settle(third, 35);
    await api.settle(third, 0);
    expect(await api.history('a')).toEqual([period(FEB, MAR, 100, 5), period(JAN, FEB, 100, 105, 0, 5)]);
  });

  it.each([
    ['a rolling window', '10/h'],
    ['a sliding window', slidingWindow({ limit: 10, window: '1h' })],
    ['a log', slidingLog({ limit: 10, window: '1h' })],
    ['a fixed window', fixedWindow({ limit: 10, window: '1h' })],
    ['a bucket', tokenBucket({ capacity: 10, refill: '10/d' })],
    ['slots', concurrency({ limit: 10, ttl: '1h' })],
    ['a quota', monthly(10)],
  ])('overrides %s for one key, until it ends or is lifted', async (_, limits) => {
    const { api, on, figures } = open(limits);
    await api.override('a', 25, { for: '1m' });
    const decisions = await atOnce(30, () => api.consume('a'));
    expect([admitted(decisions), decisions[0].limit, decisions[0].remaining]).toEqual([25, 25, 24]);
    expect(await figures('b')).toEqual([10, 0, 0, 10]);
    on(JAN + 60_000);
    expect(await figures()).toEqual([10, 25, 0, 0]);
    await api.override('a', 26);
    await api.reset('a');
    expect(await figures()).toEqual([26, 0, 0, 26]);
    await api.override('a', 0, { for: '5m' });
    expect(await api.consume('a')).toMatchObject({ allowed: false, limit: 0, retryAfterMs: 300_000 });
    await api.override('a', null);
    expect(await api.consume('a')).toMatchObject({ limit: 10, remaining: 9 });
    await Promise.all(decisions.map((decision) => api.release(decision)));
  });

  it("changes a bucket's refill in proportion", async () => {
    const { api } = open(tokenBucket({ capacity: 10, refill: '2/s' }));
    await api.override('a', 50);
    expect(await api.consume('a', 50)).toMatchObject({ resetAfterMs: 5000 });
    expect(await api.consume('a')).toMatchObject({ retryAfterMs: 100 });
  });

  if (canList) {
    it('reports every key once, and lists blocks', async () => {
      const { api, limiter, on } = open(monthly(5, { overage: 9 }));
      await Promise.all([api.consume('a', 7), api.consume('b', 2), api.block('c', '40d'), api.block('d', '1d')]);
      await limiter(monthly(5), { name: 'other' }).consume('a');
      on(FEB);
      await api.consume('b', 3);
      expect(await all(api.report({ at: FEB - 1 }))).toStrictEqual([
        { key: 'a', ...period(JAN, FEB, 5, 7, 0, 2) },
        { key: 'b', ...period(JAN, FEB, 5, 2) },
      ]);
      expect(await all(api.report())).toMatchObject([{ key: 'b', used: 3 }]);
      expect(await all(api.blocked())).toStrictEqual([{ key: 'c', until: JAN + 40 * DAY_MS, cause: 'block' }]);
    });
  }

  if (!takesGrants) {
    it('refuses a grant', () => expect(open(monthly(5)).api.grant('a', 1, { id: 'x' })).rejects.toThrow(/may evict/));
    return;
  }

  if (canList) {
    it('reports a long key by its digest', async () => {
      const { api } = open(monthly(5));
      await api.consume('x'.repeat(200), 4);
      expect(await all(api.report())).toMatchObject([{ key: expect.stringMatching(/^#[\da-f]{64}$/), used: 4 }]);
    });
  }

  it('spends the allowance, then the grant that expires first, then overage, and refunds the other way', async () => {
    const { api } = open(monthly(10, { overage: 4 }));
    const books = async () => [(await api.grants('a')).map(({ left }) => left), (await api.history('a'))[0].overage];
    await api.grant('a', 5, { id: 'pack' });
    await api.grant('a', 3, { id: 'day', for: '24h' });
    expect(await api.consume('a', 9)).toMatchObject({ limit: 10, remaining: 9 });
    const middle = await api.consume('a', 5);
    expect(await books()).toEqual([[0, 4], 0]);
    const last = await api.consume('a', 7);
    expect(await books()).toEqual([[0, 0], 3]);
    expect(await api.consume('a', 2)).toMatchObject({ allowed: false, retryAfterMs: FEB - JAN });
    await api.settle(last, 2);
    expect(await books()).toEqual([[0, 2], 0]);
    await api.refund(middle);
    expect(await books()).toEqual([[2, 5], 0]);
  });

  it("gives a reservation back to the day's grant that it came from, and not to an older pack", async () => {
    const { api } = open(monthly(0));
    await api.grant('a', 2000, { id: 'pack' });
    await api.consume('a', 1000);
    await api.grant('a', 500, { id: 'day', for: '24h' });
    await api.settle(await api.consume('a', 700), 10);
    expect((await api.grants('a')).map(({ left }) => left)).toEqual([490, 1000]);
  });

  it('grants an id once, also when it is spent, revoked or reset', async () => {
    const { api, limiter, on, figures } = open(monthly(0));
    const pair = [api, limiter(monthly(0))];
    expect((await atOnce(6, (i) => pair[i % 2].grant('a', 10, { id: 'paid' }))).filter(Boolean)).toHaveLength(1);
    expect(admitted(await atOnce(7, (i) => pair[i % 2].consume('a')))).toBe(7);
    await api.reset('a');
    expect(await figures()).toEqual([0, 0, 3, 3]);
    expect([await api.revoke('a', 'paid'), await api.revoke('a', 'paid'), await api.revoke('a', 'new')]).toEqual([
      3, 0, 0,
    ]);
    on(JAN + 30 * DAY_MS);
    expect([await api.grant('a', 10, { id: 'paid' }), await api.grant('a', 2, { id: 'new' })]).toEqual([false, true]);
    expect(await api.consume('a', 3)).toMatchObject({ remaining: 2, retryAfterMs: Infinity });
    expect(await api.revoke('a', (await api.grants('a')).at(-1).id)).toBe(2);
  });

  it('carries credit over the months, lets a grant expire, and returns a late refund to it', async () => {
    const { api, on, figures } = open(monthly(10));
    await api.grant('a', 100, { id: 'pack' });
    await api.grant('a', 20, { id: 'day', for: '1d' });
    await inTurn(15, () => api.consume('a'));
    on(JAN + DAY_MS);
    const decision = await api.consume('a', 30);
    on(FEB);
    expect(await figures()).toEqual([10, 0, 70, 80]);
    await inTurn(12, () => api.consume('a'));
    await api.settle(decision, 4);
    expect(await api.history('a')).toEqual([period(FEB, MAR, 10, 12, 2), period(JAN, FEB, 10, 19, 9)]);
    expect(await api.grants('a')).toMatchObject([
      { spent: 5, expired: 15 },
      { spent: 6, left: 94 },
    ]);
    on(JAN + 900 * DAY_MS);
    expect(await figures()).toEqual([10, 0, 94, 104]);
  });

  it('gives all of a grant to a key that is in debt', async () => {
    const { api } = open(monthly(10));
    await api.settle(await api.consume('a'), 25);
    expect((await api.consume('a')).allowed).toBe(false);
    await api.grant('a', 5, { id: 'more' });
    expect(admitted(await inTurn(7, () => api.consume('a')))).toBe(5);
    expect(await api.history('a')).toEqual([period(JAN, FEB, 10, 30, 5, 15)]);
  });

  it('keeps the books through a reset by a limiter that knows none of the limits', async () => {
    const { api, limiter, on, figures } = open(monthly(10));
    await api.grant('a', 9, { id: 'pack' });
    await inTurn(14, () => api.consume('a'));
    on(FEB);
    await limiter('1/s').reset('a');
    expect(await api.history('a')).toEqual([period(FEB, MAR, 10, 0), period(JAN, FEB, 10, 14, 4)]);
    expect(await figures()).toEqual([10, 0, 5, 15]);
  });

  it('has thresholds, leases and waits follow credit and overrides', async () => {
    const heard = [];
    const { api, limiter } = open(monthly(10), {
      onThreshold: ({ percent, used, limit }) => heard.push([percent, used, limit]),
    });
    await api.override('a', 20);
    await api.grant('a', 5, { id: 'x' });
    await inTurn(27, () => api.consume('a'));
    expect(heard).toEqual([
      [80, 20, 25],
      [100, 25, 25],
    ]);

    const leased = limiter(monthly(0), { lease: 50 });
    await leased.grant('b', 120, { id: 'x' });
    const decisions = await inTurn(130, () => leased.consume('b'));
    expect([admitted(decisions), decisions[60].limit]).toEqual([120, 0]);
    expect(decisions[60].remaining).toBeGreaterThan(0);

    const queue = limiter(monthly(1));
    await queue.grant('c', 9, { id: 'x' });
    expect(admitted(await atOnce(12, () => queue.wait('c')))).toBe(10);
  });
}
