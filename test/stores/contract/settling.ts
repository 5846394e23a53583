import { expect, it } from 'vitest';
import { concurrency, consumeAll, fixedWindow, slidingLog, slidingWindow, tokenBucket } from '../../../src/index.js';
import { admitted, atOnce } from './calls.js';

const tenPerTenSeconds = [
  tokenBucket({ capacity: 10, refill: '1/s' }),
  slidingWindow({ limit: 10, window: '10s' }),
  slidingLog({ limit: 10, window: '10s' }),
  fixedWindow({ limit: 10, window: '10s' }),
];
const each = (decision, field) => decision.limits.map((limit) => limit[field]);

export function settlingCases(fresh) {
  it('gives back the difference, once', async () => {
    const api = fresh().limiter(tenPerTenSeconds);
    await api.consume('a', 2);
    const decision = await api.consume('a', 8);
    const refused = await api.consume('a');
    await Promise.all([api.settle(decision, 3), api.settle(decision, 1), api.refund(refused)]);
    expect(each(await api.consume('a'), 'remaining')).toEqual([4, 4, 4, 4]);
  });

  it('turns a higher cost into debt that lengthens later waits', async () => {
    const api = fresh().limiter(tenPerTenSeconds);
    await api.settle(await api.consume('a'), 20);
    const after = await api.consume('a');
    expect(each(after, 'remaining')).toEqual([0, 0, 0, 0]);
    expect(each(after, 'retryAfterMs')).toEqual([11_000, 15_500, 10_000, 10_000]);
  });

  it('gives nothing to a later window', async () => {
    const { limiter, at } = fresh();
    const api = limiter(fixedWindow({ limit: 2, window: '1s' }));
    at(900);
    const [early, late] = await atOnce(2, () => api.consume('a'));
    at(1100);
    await api.refund(early);
    expect(admitted(await atOnce(3, () => api.consume('a')))).toBe(2);
    await api.refund(late);
    expect((await api.consume('a')).allowed).toBe(false);
  });

  it('gives back only to the segment or the entry that was charged', async () => {
    const { limiter, at } = fresh();
    const api = limiter(tenPerTenSeconds.slice(1, 3));
    at(9000);
    const decision = await api.consume('a', 4);
    at(15_000);
    await api.consume('a', 5);
    await api.refund(decision);
    const after = await api.peek('a', 6);
    expect([each(after, 'remaining'), each(after, 'retryAfterMs')]).toEqual([
      [5, 5],
      [7000, 10_000],
    ]);
  });

  it.each([
    ['all of it while earlier charges are still being refilled', 5, 2000, 0, 7],
    ['only what refill has not yet made good', 0, 2500, 7, 3],
    ['nothing once refill has made it good', 0, 5000, 10, 0],
  ])('gives a bucket back %s', async (_, before, laterMs, after, remaining) => {
    const { limiter, at } = fresh();
    const api = limiter(tenPerTenSeconds[0]);
    if (before) await api.consume('a', before);
    const decision = await api.consume('a', 5);
    at(laterMs);
    if (after) await api.consume('a', after);
    await api.refund(decision);
    expect((await api.peek('a')).remaining).toBe(remaining);
  });

  it('does not count a refunded charge as being ahead of another', async () => {
    const { limiter, at } = fresh();
    const api = limiter(tenPerTenSeconds[0]);
    const [first, second] = await atOnce(2, () => api.consume('a', 5));
    await api.refund(first);
    at(4000);
    await api.consume('a', 9);
    await api.refund(second);
    expect((await api.peek('a')).remaining).toBe(1);
  });

  it('lets each limiter settle its own part of a joint decision', async () => {
    const { limiter } = fresh();
    const [requests, tokens] = [limiter('10/min', { name: 'requests' }), limiter('1000/min', { name: 'tokens' })];
    const decision = await consumeAll([
      { limiter: requests, key: 'a' },
      { limiter: tokens, key: 'a', cost: 500 },
    ]);
    await tokens.settle(decision, 120);
    expect([(await requests.peek('a')).remaining, (await tokens.peek('a')).remaining]).toEqual([9, 880]);
  });

  it('holds a slot for each call, whatever its cost, until it is released once', async () => {
    const api = fresh().limiter([concurrency({ limit: 2 }), '100/min']);
    const decisions = await atOnce(3, () => api.consume('a', 10));
    expect(decisions.map((d) => d.allowed)).toEqual([true, true, false]);
    await Promise.all([
      api.release(decisions[0]),
      api.release(decisions[0]),
      api.release(decisions[2]),
      api.settle(decisions[1], 0),
    ]);
    expect(each(await api.peek('a'), 'remaining')).toEqual([1, 90]);
    await api.release(decisions[1]);
  });

  it('frees a slot whose holder stopped renewing it, and a late release frees no other', async () => {
    const { limiter, at } = fresh();
    const api = limiter(concurrency({ limit: 1, ttl: '1h' }));
    const dead = await api.consume('a');
    expect((await api.consume('a')).retryAfterMs).toBe(3_600_000);
    at(3_600_000);
    expect((await api.consume('a')).allowed).toBe(true);
    await api.release(dead);
    expect((await api.consume('a')).allowed).toBe(false);
  });
}
