import { expect, it } from 'vitest';
import { calendarQuota, fixedWindow, slidingLog, slidingWindow, tokenBucket } from '../../../src/index.js';
import { admitted, atOnce, figures, inTurn } from './calls.js';

const DAY = 86_400_000;
const everyAlgorithm = (limit, window) => [
  tokenBucket({ capacity: limit, refill: `${limit}/${window}` }),
  slidingWindow({ limit, window }),
  slidingWindow({ limit, window, segments: 4, name: 'segmented' }),
  slidingLog({ limit: Math.min(limit, 1000), window }),
  fixedWindow({ limit, window }),
];

export function arithmeticCases(fresh) {
  it('gives every field of a bucket’s admission and refusal', async () => {
    const limiter = fresh().limiter(tokenBucket({ capacity: 5, refill: '2/s' }));
    const decisions = (await inTurn(6, () => limiter.consume('a'))).map(figures);
    const first = { allowed: true, limit: 5, remaining: 4, retryAfterMs: 0, resetAfterMs: 500 };
    const sixth = { allowed: false, limit: 5, remaining: 0, retryAfterMs: 500, resetAfterMs: 2500 };
    expect(admitted(decisions)).toBe(5);
    expect(decisions[0]).toEqual({ ...first, source: 'store', limits: [{ name: 'token-bucket-1s', ...first }] });
    expect(decisions[5]).toEqual({
      ...sixth,
      reason: 'limit',
      source: 'store',
      limits: [{ name: 'token-bucket-1s', ...sixth }],
    });
  });

  it('carries a bucket’s part-filled unit from call to call', async () => {
    const { limiter, at } = fresh();
    const steady = (limit, count, everyMs) =>
      inTurn(count, (i) => {
        at(i * everyMs);
        return limiter(limit).consume('a');
      });
    const quick = await steady(tokenBucket({ capacity: 10, refill: '2/s' }), 20, 200);
    expect(admitted(quick.slice(0, 16))).toBe(16);
    expect(quick[16]).toMatchObject({ allowed: false, retryAfterMs: 300 });
    const slow = await steady(tokenBucket({ capacity: 10, refill: '10/30s' }), 30, 1000);
    expect([admitted(slow), slow.findIndex((d) => !d.allowed), slow[15].allowed]).toEqual([19, 14, true]);
  });

  it('rounds a wait up, and keeps a fractional rate exact', async () => {
    const { limiter } = fresh();
    const thirds = await atOnce(10, () => limiter(tokenBucket({ capacity: 1, refill: '3/s' })).consume('a'));
    expect([admitted(thirds), thirds[9].retryAfterMs]).toEqual([1, 334]);
    const tenths = await limiter(tokenBucket({ capacity: 3, refill: '0.1/s' })).consume('b', 3);
    expect(tenths.resetAfterMs).toBe(30_000);
  });

  it('charges nothing for a refusal, and says when a cost can never fit', async () => {
    const limiter = fresh().limiter(tokenBucket({ capacity: 10, refill: '1/h' }));
    const decisions = await inTurn(4, (i) => limiter.consume('a', [8, 5, 1_000_000, 2][i]));
    expect(decisions.map((d) => d.retryAfterMs)).toEqual([0, 3 * 3_600_000, Infinity, 0]);
  });

  it('weights the previous window by how much of it is still in view', async () => {
    const { limiter, at } = fresh();
    const api = limiter(slidingWindow({ limit: 10, window: '1m' }));
    await api.consume('a', 10);
    const decisions = await inTurn(4, (i) => {
      at(60_000 + [6000, 12_000, 18_000, 18_000][i]);
      return api.consume('a');
    });
    expect(decisions.map((d) => d.retryAfterMs)).toEqual([0, 0, 0, 6000]);
    expect(decisions[2].resetAfterMs).toBe(102_000);
  });

  it('never starves a client that keeps asking a sliding window', async () => {
    const { limiter, at } = fresh();
    const api = limiter(slidingWindow({ limit: 10, window: '1m' }));
    const decisions = await inTurn(120, (i) => {
      at(i * 5000);
      return api.consume('a');
    });
    for (let i = 0; i < 120; i += 12) expect([9, 10]).toContain(admitted(decisions.slice(i, i + 12)));
  });

  it('counts recent segments whole, and fades the one before them', async () => {
    const { limiter, at } = fresh();
    const api = limiter(slidingWindow({ limit: 10, window: '1m', segments: 6 }));
    await api.consume('a', 6);
    at(25_000);
    await api.consume('a', 4);
    expect(await api.peek('a', 3)).toMatchObject({ remaining: 0, retryAfterMs: 40_000, resetAfterMs: 65_000 });
    at(65_000);
    expect(await api.peek('a', 8)).toMatchObject({ remaining: 3, retryAfterMs: 20_000 });
  });

  it('counts a segment that was charged at the very start of time', async () => {
    const { limiter, at } = fresh(0);
    const api = limiter(slidingWindow({ limit: 10, window: '1m', segments: 6 }));
    const decisions = await inTurn(4, (i) => {
      at([0, 10_000, 20_000, 20_000][i]);
      return api.consume('a', [8, 1, 1, 8][i]);
    });
    expect(decisions.map((d) => d.allowed)).toEqual([true, true, true, false]);
  });

  it('keeps a sliding log to the millisecond', async () => {
    const { limiter, at } = fresh();
    const log = (limit) => limiter(slidingLog({ limit, window: '1m' }));
    expect(admitted(await atOnce(20, () => log(5).consume('instant')))).toBe(5);
    const weighted = await inTurn(3, (i) => log(10).consume('weighted', [8, 2, 1][i]));
    expect(weighted.map((d) => d.allowed)).toEqual([true, true, false]);
    const spread = await inTurn(5, (i) => {
      at([0, 10_000, 20_000, 59_999, 60_000][i]);
      return log(2).consume('spread');
    });
    expect(spread.map((d) => d.retryAfterMs)).toEqual([0, 0, 40_000, 1, 0]);
  });

  it('finds the wait for any cost in a long log', async () => {
    const { limiter, at } = fresh();
    const log = limiter(slidingLog({ limit: 300, window: '1s' }));
    await atOnce(300, (i) => {
      at(i);
      return log.consume('a');
    });
    for (const cost of [1, 2, 37, 150, 299, 300]) expect((await log.peek('a', cost)).retryAfterMs).toBe(700 + cost);
    at(1200);
    expect(await log.consume('a')).toMatchObject({ remaining: 200, resetAfterMs: 1000 });
  });

  it('starts a fixed window afresh on its boundary', async () => {
    const { limiter, at } = fresh();
    const api = limiter(fixedWindow({ limit: 10, window: '1m' }));
    at(59_999);
    const before = await atOnce(11, () => api.consume('a'));
    at(60_000);
    const after = await atOnce(11, () => api.consume('a'));
    expect([admitted(before), before[10].retryAfterMs, admitted(after), after[10].retryAfterMs]).toEqual([
      10, 1, 10, 60_000,
    ]);
  });

  it('refuses everything at a limit of 0', async () => {
    const { limiter } = fresh();
    for (const limit of [...everyAlgorithm(0, '1m'), calendarQuota({ limit: 0, per: 'day' })]) {
      expect(await limiter(limit).consume('a')).toMatchObject({
        reason: 'limit',
        remaining: 0,
        retryAfterMs: Infinity,
        resetAfterMs: 0,
      });
    }
  });

  it('works with windows longer than a timer can wait', async () => {
    const { limiter, at } = fresh(0);
    const waits = [];
    for (const limit of everyAlgorithm(1, '100d')) {
      at(0);
      await limiter(limit).consume('a');
      at(40 * DAY);
      waits.push((await limiter(limit).consume('a')).retryAfterMs / DAY);
    }
    expect(waits).toEqual([60, 160, 85, 60, 60]);
  });

  it('stays exact where products pass 2^53', async () => {
    const { limiter, at } = fresh(0);
    const [quota, period, elapsed] = [999_999_999_989n, BigInt(366 * DAY), 12_345_678_901n];
    const [bucket, window] = everyAlgorithm(Number(quota), '366d').map((limit) => limiter(limit));
    await Promise.all([bucket.consume('a', Number(quota)), window.consume('a', Number(quota))]);
    at(Number(elapsed));
    expect((await bucket.peek('a')).remaining).toBe(Number((quota * elapsed) / period));
    at(Number(period + elapsed));
    expect((await window.peek('a')).remaining).toBe(Number((quota * elapsed) / period));
  });

  it('neither grants nor takes quota when the clock steps back', async () => {
    const { limiter, at } = fresh();
    for (const limit of everyAlgorithm(4, '1m')) {
      const api = limiter(limit);
      at(90_000);
      const before = await api.consume('a', 3);
      at(30_000);
      expect(await api.peek('a')).toMatchObject({ remaining: 1, resetAfterMs: before.resetAfterMs + 60_000 });
      expect((await api.consume('a')).allowed).toBe(true);
      at(90_000);
      expect((await api.consume('a')).allowed).toBe(false);
    }
  });
}
