import { afterAll, beforeAll, expect, it, onTestFinished, vi } from 'vitest';
import { adaptiveConcurrency, concurrency, consumeAll, createLimiter, memoryStore } from '../../src/index.js';
import { defineStore } from '../../src/stores/records/index.js';
import { redisStore } from '../../src/stores/redis/index.js';
import { describeWith } from '../support/programs.js';
import { startRedis } from '../support/redis.js';

const atMost = (max) => adaptiveConcurrency({ max });
const limiterOf = (limits) => createLimiter({ limits, store: memoryStore({ clock: () => 0 }) });

it('refuses as overloaded at its limit, for each key, and frees a slot once', async () => {
  const limiter = limiterOf(atMost(2));
  const [first, second, third] = [1, 2, 3].map(() => limiter.consumeSync('a', 5));
  expect([first, second, third]).toMatchObject([
    { allowed: true, limit: 2, remaining: 1 },
    { allowed: true, remaining: 0 },
    { allowed: false, reason: 'overloaded', retryAfterMs: 1000 },
  ]);
  expect(limiter.consumeSync('b').allowed).toBe(true);
  for (const decision of [first, first, third]) await limiter.release(decision);
  expect(await limiter.peek('a')).toMatchObject({ allowed: true, remaining: 1 });
  expect(await limiter.usage('a')).toMatchObject([{ name: 'adaptive-concurrency', used: 1 }]);
});

it('falls to min, and no further, when everything fails', async () => {
  const limiter = limiterOf(adaptiveConcurrency({ min: 3 }));
  expect((await limiter.peek('a')).limit).toBe(10_000);
  for (let i = 0; i < 100; i++) await limiter.release(limiter.consumeSync('a'), { failed: true });
  expect((await limiter.peek('a')).limit).toBe(3);
  await limiter.reset('a');
  expect((await limiter.peek('a')).limit).toBe(10_000);
});

it('uses no quota for a call that it sheds, and keeps no slot for one that a quota refuses', async () => {
  const limiter = limiterOf(['2/min', atMost(1), concurrency({ limit: 5 })]);
  const remaining = async () => (await limiter.peek('a')).limits.map((limit) => limit.remaining);
  const first = limiter.consumeSync('a');
  expect(limiter.consumeSync('a').reason).toBe('overloaded');
  expect(await remaining()).toEqual([1, 0, 4]);
  await limiter.release(first);
  expect(limiter.consumeSync('a', 2).reason).toBe('limit');
  expect(await remaining()).toEqual([1, 1, 5]);
  await limiter.refund(first);
  expect(await remaining()).toEqual([2, 1, 5]);
});

it('is all or nothing beside another limiter', async () => {
  const store = memoryStore();
  const [server, quota] = [atMost(1), '5/h'].map((limits) => createLimiter({ limits, store }));
  const both = () => consumeAll([quota, server].map((limiter) => ({ limiter, key: 'a' })));
  const first = await both();
  expect([(await both()).reason, (await quota.peek('a')).remaining]).toEqual(['overloaded', 4]);
  await server.release(first);
  expect((await both()).allowed).toBe(true);
});

it('never touches the store, even to block', async () => {
  const transact = vi.fn();
  const store = defineStore({ name: 'unused', transact, clock: () => 0 });
  const limiter = createLimiter({ name: 'server', limits: atMost(100_000), store });
  await limiter.release(await limiter.wait('a'));
  await limiter.block('a', '5s');
  expect(await limiter.consume('a')).toMatchObject({ reason: 'blocked', retryAfterMs: 5000 });
  await limiter.unblock('a');
  expect((await limiter.peek('a')).allowed).toBe(true);
  expect(transact).not.toHaveBeenCalled();
});

it('hands a slot to a waiting call, and sheds one whose time is up', async () => {
  vi.useFakeTimers({ now: 0 });
  onTestFinished(() => void vi.useRealTimers());
  const limiter = createLimiter({ limits: atMost(1) });
  const first = limiter.consumeSync('a');
  setTimeout(() => limiter.release(first), 33);
  const calls = [100, 100, 50].map(async (maxWaitMs) => [(await limiter.wait('a', { maxWaitMs })).reason, Date.now()]);
  await vi.advanceTimersByTimeAsync(200);
  expect(await Promise.all(calls)).toEqual([
    [undefined, 33],
    ['overloaded', 100],
    ['overloaded', 50],
  ]);
});

it('forgets idle keys, and none that is in use', async () => {
  const limiter = limiterOf(atMost(1));
  const held = limiter.consumeSync('held');
  for (let i = 0; i < 25_000; i++) await limiter.release(limiter.consumeSync(`${i}`));
  expect(limiter.engine.adaptive.loads.length).toBeLessThanOrEqual(10_000);
  expect([held.allowed, limiter.consumeSync('held').allowed]).toEqual([true, false]);
});

it.each([
  [{ min: 5, max: 4 }, 'Invalid min: 5. Use a whole number from 1 to 4.'],
  [{ limit: 10 }, 'Use: min, max, name.'],
])('refuses %o', (options, message) => {
  expect(() => adaptiveConcurrency(options)).toThrow(message);
});

describeWith(['redis-server'], 'beside a quota on Redis', () => {
  let redis;
  beforeAll(async () => {
    redis = await startRedis();
  });
  afterAll(() => redis.stop());

  it('shares the quota between processes, and not the slots', async () => {
    const [one, other] = [1, 2].map(() => {
      const store = redisStore({ url: redis.url });
      onTestFinished(() => store.close());
      return createLimiter({ name: 'api', limits: [atMost(3), '5/h'], store, timeoutMs: 10_000 });
    });
    const burst = async (limiter) =>
      (await Promise.all([1, 2, 3, 4].map(() => limiter.consume('a')))).map((each) => each.reason);
    expect(await burst(one)).toEqual([undefined, undefined, undefined, 'overloaded']);
    expect(await burst(other)).toEqual([undefined, undefined, 'limit', 'overloaded']);
    expect((await other.peek('a')).limits.map(({ remaining }) => remaining)).toEqual([1, 0]);
  });
});
