import { afterEach, expect, it, vi } from 'vitest';
import { adaptiveConcurrency, concurrency, consumeAll, createLimiter, memoryStore } from '../../src/index.js';

afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
});

const frozen = (options = {}) => createLimiter({ limits: '5/min', store: memoryStore({ clock: () => 0 }), ...options });

it.each([2.5, 0, -1, Number.NaN, '2', null, { cost: Infinity }])(
  'rejects the cost %j and charges nothing',
  async (cost) => {
    const limiter = frozen();
    expect(() => limiter.consumeSync('a', cost)).toThrow(/Invalid cost/);
    for (const call of ['consume', 'peek', 'wait'])
      await expect(limiter[call]('a', cost)).rejects.toThrow(/Invalid cost/);
    expect((await limiter.peek('a')).remaining).toBe(5);
  },
);

it.each([42, undefined, null, {}])('rejects the key %j', async (key) => {
  const limiter = frozen();
  for (const call of ['consume', 'peek', 'wait', 'reset', 'unblock'])
    await expect(limiter[call](key)).rejects.toThrow(/Invalid key/);
  await expect(consumeAll([{ limiter, key }])).rejects.toThrow(/Invalid key/);
});

it.each([
  [{ max: 5 }, /option for createLimiter: "max"/],
  [{ limits: undefined }, /Invalid limits/],
  [{ store: {} }, /Invalid store/],
  [{ name: '' }, /Invalid name/],
  [{ onStoreFailure: 'open' }, /local, allow, deny/],
  [{ timeoutMs: 0 }, /Invalid timeoutMs/],
  [{ lease: 0.5 }, /Invalid lease/],
  [{ onEvent: true }, /Invalid onEvent/],
])('refuses the options %j', (options, message) => expect(() => frozen(options)).toThrow(message));

it('keeps unnamed limiters on one store apart', () => {
  const store = memoryStore();
  const [first, second] = [createLimiter({ limits: '1/d', store }), createLimiter({ limits: '1/d', store })];
  expect([first.consumeSync('a').allowed, second.consumeSync('a').allowed]).toEqual([true, true]);
});

it('refuses to decide limiters on different stores together', async () => {
  await expect(
    consumeAll([
      { limiter: frozen(), key: 'a' },
      { limiter: frozen(), key: 'a' },
    ]),
  ).rejects.toThrow(/different stores/);
});

it('settles only the very decision that it made', async () => {
  const limiter = frozen();
  const decision = limiter.consumeSync('a');
  await expect(limiter.refund({ ...decision })).rejects.toThrow(/not a copy/);
  await expect(frozen().refund(decision)).rejects.toThrow(/Invalid decision/);
  await expect(limiter.settle(decision, -1)).rejects.toThrow(/Invalid actualCost/);
});

it('gives a peek nothing to refund', async () => {
  const limiter = frozen();
  limiter.consumeSync('a', 3);
  await limiter.refund(await limiter.peek('a'));
  expect((await limiter.peek('a')).remaining).toBe(2);
});

it('turns into JSON with its public fields alone', () => {
  const figures = { allowed: false, limit: 5, remaining: 5, retryAfterMs: null, resetAfterMs: 0 };
  expect(JSON.parse(JSON.stringify(frozen().consumeSync('a', 6)))).toEqual({
    ...figures,
    reason: 'limit',
    source: 'store',
    limits: [{ name: 'per-1m', ...figures }],
  });
});

it('tells onDecision of every decision but a peek, and outlives a hook that throws', async () => {
  const logged = vi.spyOn(console, 'error').mockImplementation(() => {});
  const heard = [];
  const limiter = frozen({
    onDecision(decision, key, cost) {
      heard.push([key, decision.remaining, cost]);
      throw new Error('a faulty hook');
    },
  });
  limiter.consumeSync('sync');
  await limiter.consume('async', 2);
  await limiter.peek('peek');
  await limiter.wait('wait', 3);
  await consumeAll([{ limiter, key: 'all', cost: 4 }]);
  expect(heard).toEqual([
    ['sync', 4, 1],
    ['async', 3, 2],
    ['wait', 2, 3],
    ['all', 1, 4],
  ]);
  expect(logged).toHaveBeenCalledTimes(4);
});

it('outlives a hook that rejects', async () => {
  const logged = vi.spyOn(console, 'error').mockImplementation(() => {});
  await frozen({ onDecision: () => Promise.reject(new Error('a faulty hook')) }).consume('a');
  expect(logged).toHaveBeenCalledOnce();
});

it('renews a slot for as long as its holder lives, and can still release it', async () => {
  vi.useFakeTimers();
  const limiter = createLimiter({ limits: concurrency({ limit: 1, ttl: '3s' }) });
  const decision = limiter.consumeSync('a');
  await vi.advanceTimersByTimeAsync(60_000);
  expect(limiter.consumeSync('a').allowed).toBe(false);
  await limiter.release(decision);
  await vi.advanceTimersByTimeAsync(2000);
  expect(await limiter.peek('a')).toMatchObject({ allowed: true, resetAfterMs: 0 });
});

it.each([
  ['fixed', () => concurrency({ limit: 1 })],
  ['adaptive', () => adaptiveConcurrency({ min: 1, max: 1 })],
])("releases only the limiter's own %s slot of a call to several", async (_, limit) => {
  const store = memoryStore();
  const [a, b] = ['a', 'b'].map((name) => createLimiter({ name, store, limits: limit() }));
  const decision = await consumeAll([a, b].map((limiter) => ({ limiter, key: 'k' })));
  const haveRoom = () => Promise.all([a, b].map(async (limiter) => (await limiter.peek('k')).allowed));
  await a.release(decision);
  expect(await haveRoom()).toEqual([true, false]);
  await b.release(decision);
  expect(await haveRoom()).toEqual([true, true]);
});
