import { expect, it } from 'vitest';
import { headersFor, rollingWindow, slidingWindow } from '../../../src/index.js';
import { admitted, atOnce, inTurn } from './calls.js';

const MINUTE = 60_000;
const DAY = 86_400_000;

export function rollingCases(fresh) {
  it('admits 600 of 1000/d every night, and gives the quota back in a day', async () => {
    const { limiter, at } = fresh();
    const daily = limiter('1000/d');
    for (let night = 0; night < 3; night++) {
      at(night * DAY + 120 * MINUTE);
      expect(await daily.consume('a')).toMatchObject({ remaining: 999, resetAfterMs: DAY });
      expect(admitted(await atOnce(599, () => daily.consume('a')))).toBe(599);
    }
  });

  it('admits a call every 63 s under 1/min, and has a repeat wait a minute', async () => {
    const { limiter, at } = fresh();
    const slow = limiter('1/min');
    const decisions = await inTurn(20, (i) => {
      at(63_000 * i);
      return slow.consume('a');
    });
    expect(admitted(decisions)).toBe(20);
    expect(await slow.consume('a')).toMatchObject({ retryAfterMs: MINUTE, limits: [{ name: 'per-1m' }] });
  });

  it('lets less than a twentieth of the limit leave early', async () => {
    const { limiter, at } = fresh();
    const api = limiter('100/min');
    await api.consume('a');
    at(MINUTE - 1);
    expect(admitted(await atOnce(120, () => api.consume('a')))).toBe(99);
    at(MINUTE);
    expect(admitted(await atOnce(120, () => api.consume('a')))).toBe(5);
    expect(await api.consume('a')).toMatchObject({ retryAfterMs: MINUTE - 1, resetAfterMs: MINUTE });
  });

  it('lets no more leave early once the first charge of an entry is refunded', async () => {
    const { limiter, at } = fresh();
    const api = limiter('100/min');
    const first = await api.consume('a');
    at(MINUTE - 1);
    await api.consume('a');
    await api.refund(first);
    expect(admitted(await atOnce(120, () => api.consume('a')))).toBe(99);
    at(MINUTE);
    expect(admitted(await atOnce(120, () => api.consume('a')))).toBe(1);
  });

  it('keeps the count from a sliding window, and back', async () => {
    const { limiter, at } = fresh();
    const [sliding, rolling] = [slidingWindow, rollingWindow].map((make) => make({ limit: 100, window: '1h' }));
    const api = limiter(rolling);
    await api.consume('a', { cost: 50, limits: sliding });
    at(MINUTE);
    await api.consume('a', { cost: 10, limits: sliding });
    at(2 * MINUTE);
    expect(await api.consume('a', 30)).toMatchObject({ remaining: 10 });
    expect(await api.consume('a', { limits: sliding })).toMatchObject({ remaining: 9 });
    at(61 * MINUTE);
    expect(await api.peek('a')).toMatchObject({ remaining: 69, resetAfterMs: MINUTE });
  });

  it('gives one X-RateLimit-Reset, however long after the decision it is written', async () => {
    const { limiter, at } = fresh(1_800_000_000_000);
    const api = limiter('2/min');
    const decisions = [await api.consume('a', 2)];
    for (const ms of [400, 900, 2500]) {
      at(ms);
      decisions.push(await api.consume('a'), await api.peek('a'));
    }
    at(7700);
    expect(decisions.map((decision) => headersFor(decision)['x-ratelimit-reset'])).toEqual(Array(7).fill('1800000060'));
  });

  it('counts apart from a sliding window in the same list', async () => {
    const size = { limit: 10, window: '1m' };
    const both = fresh().limiter([rollingWindow(size), slidingWindow(size)]);
    await both.refund(await both.consume('a', 2));
    await both.consume('a', 3);
    expect((await both.peek('a')).limits.map(({ remaining }) => remaining)).toEqual([7, 7]);
  });

  it('holds a debt of more entries than it keeps, until each has left', async () => {
    const { limiter, at } = fresh();
    const api = limiter('100/min');
    const decisions = await atOnce(60, () => api.consume('a'));
    for (const [i, decision] of decisions.entries()) {
      at(100 * (i + 1));
      await api.settle(decision, 11);
    }
    // The last nine debts of 10 leave room, once the one before them has left.
    expect(await api.usage('a')).toMatchObject([{ used: 660 }]);
    expect(await api.peek('a')).toMatchObject({ retryAfterMs: MINUTE - 900, resetAfterMs: MINUTE });
  });
}
