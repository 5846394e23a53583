import { setMaxListeners } from 'node:events';
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, it } from 'vitest';
import { concurrency, consumeAll, createLimiter, fixedWindow, slidingLog, tokenBucket } from '../../src/index.js';
import { redisStore } from '../../src/stores/redis/index.js';
import { admitted, atOnce, inTurn } from '../stores/contract/calls.js';
import { eventually, startScript } from '../support/processes.js';
import { describeWith } from '../support/programs.js';
import { startRedis } from '../support/redis.js';

describeWith(['redis-server'], 'the engine on Redis', () => {
  let redis;
  let now;
  const stores = [];
  beforeAll(async () => {
    redis = await startRedis();
  });
  beforeEach(async () => {
    now = 0;
    await redis.command('FLUSHALL');
  });
  afterEach(() => Promise.all(stores.splice(0).map((store) => store.close())));
  afterAll(() => redis.stop());

  /** A limiter with a store of its own, as another process would have. */
  function open(limits, options = {}) {
    const store = redisStore({ url: redis.url, clock: () => now });
    stores.push(store);
    return createLimiter({ name: 'api', limits, store, onStoreFailure: 'deny', timeoutMs: 10_000, ...options });
  }
  const perHour = (limit) => fixedWindow({ limit, window: '1h' });
  const usedInRedis = async (limit) => limit - (await open(perHour(limit)).peek('a')).remaining;

  it('needs a name, and has no consumeSync', () => {
    expect(() => open('1/s', { name: undefined })).toThrow(/A shared store needs one/);
    expect(() => open('1/s').consumeSync('a')).toThrow(/needs the memory store/);
  });

  it('holds waiting calls in order', async () => {
    const limiter = createLimiter({
      name: 'api',
      limits: tokenBucket({ capacity: 3, refill: '200/s' }),
      store: redisStore({ url: redis.url }),
      timeoutMs: 10_000,
    });
    stores.push(limiter.engine.store);
    const order = [];
    const decisions = await atOnce(20, (i) => limiter.wait('a', 1 + (i % 3)).finally(() => order.push(i)));
    expect([admitted(decisions), order]).toEqual([20, [...Array(20).keys()]]);
  });

  it('places a long line of waiting calls in few round trips', async () => {
    let roundTrips = 0;
    const limiter = open(perHour(1), { onBatch: () => roundTrips++ });
    const leave = new AbortController();
    setMaxListeners(0, leave.signal);
    const line = Array.from({ length: 2000 }, () => limiter.wait('a', { maxWaitMs: Infinity, signal: leave.signal }));
    expect((await limiter.wait('a', { maxWaitMs: 3_600_000 })).retryAfterMs).toBe(2000 * 3_600_000);
    expect(roundTrips).toBeLessThan(100);
    leave.abort();
    await Promise.allSettled(line);
  });

  describe('remembered refusals', () => {
    it('refuses the same call itself for a second, with an exact wait', async () => {
      const limiter = open(perHour(1));
      const decisions = await inTurn(5, (i) => {
        now = [0, 0, 400, 999, 1000][i];
        return limiter.consume('a');
      });
      expect(decisions.slice(1).map((d) => [d.source, 3_600_000 - d.retryAfterMs])).toEqual([
        ['store', 0],
        ['cache', 400],
        ['cache', 999],
        ['store', 1000],
      ]);
    });

    it('asks once when a flood’s second is up, and admits exactly if there is room after all', async () => {
      const limiter = open(perHour(3));
      await inTurn(4, () => limiter.consume('a'));
      now = 1000;
      const flood = await atOnce(200, () => limiter.consume('a'));
      expect(flood.map((d) => d.source)).toEqual(['store', ...Array(199).fill('cache')]);
      await open(perHour(3)).reset('a');
      now = 2000;
      expect(admitted(await atOnce(200, () => limiter.consume('a')))).toBe(3);
    });

    it('asks again at the retry time', async () => {
      const limiter = open(tokenBucket({ capacity: 1, refill: '5/s' }));
      await inTurn(2, () => limiter.consume('a'));
      now = 199;
      expect(await limiter.consume('a')).toMatchObject({ source: 'cache', retryAfterMs: 1 });
      now = 200;
      expect((await limiter.consume('a')).allowed).toBe(true);
    });

    it('knows nothing of another cost, key or limit, and a peek always asks', async () => {
      const limiter = open(perHour(3));
      await inTurn(2, () => limiter.consume('a', 2));
      expect((await limiter.peek('a', 2)).source).toBe('store');
      const others = [
        limiter.consume('a', 1),
        limiter.consume('b', 2),
        limiter.consume('a', { cost: 2, limits: perHour(9) }),
      ];
      expect(admitted(await Promise.all(others))).toBe(3);
    });

    it.each([
      ['a reset', (limiter) => limiter.reset('a'), 'store', undefined],
      ['a refund', (limiter, first) => limiter.refund(first), 'store', undefined],
      ['a block', (limiter) => limiter.block('a', '1s'), 'store', 'blocked'],
      ['a smaller charge', (limiter) => limiter.consume('a'), 'store', 'limit'],
      ['a change to another key', (limiter) => limiter.reset('b'), 'cache', 'limit'],
    ])('is up to date after %s', async (_, change, source, reason) => {
      const limiter = open(perHour(3));
      const [first] = await inTurn(3, () => limiter.consume('a', 2));
      await change(limiter, first);
      expect(await limiter.consume('a', 2)).toMatchObject({ source, reason });
    });

    it('remembers a joint refusal until any of its keys changes', async () => {
      const limiter = open(perHour(1));
      const both = () =>
        consumeAll([
          { limiter, key: 'a' },
          { limiter, key: 'b' },
        ]);
      await limiter.consume('b');
      expect((await inTurn(2, both)).map((d) => d.source)).toEqual(['store', 'cache']);
      await limiter.reset('b');
      expect((await both()).allowed).toBe(true);
    });

    it('always asks for a slot, which another process may have released', async () => {
      const [here, there] = [open(concurrency({ limit: 1 })), open(concurrency({ limit: 1 }))];
      const held = await there.consume('a');
      expect((await here.consume('a')).allowed).toBe(false);
      await there.release(held);
      expect((await here.consume('a')).allowed).toBe(true);
    });
  });

  describe('leases', () => {
    const leased = (decisions) => decisions.filter((decision) => decision.source === 'lease').length;

    it('takes none for a quiet key, a log, or a call on several keys', async () => {
      const limiter = open(perHour(1000), { lease: 100 });
      const quiet = await inTurn(60, (i) => {
        now = i * 100;
        return limiter.consume('a');
      });
      expect(await usedInRedis(1000)).toBe(60);
      const log = await inTurn(60, () => limiter.consume('b', { limits: slidingLog({ limit: 1000, window: '1h' }) }));
      const joint = await inTurn(60, () =>
        consumeAll([
          { limiter, key: 'c' },
          { limiter, key: 'd' },
        ]),
      );
      expect(leased([...quiet, ...log, ...joint])).toBe(0);
    });

    it('spends only what it has charged, holds no more than the lease, and gives the rest back on closing', async () => {
      const limiter = open(perHour(100_000), { lease: 50 });
      const observer = open(perHour(100_000));
      const decisions = await inTurn(500, async (i) => {
        const decision = await limiter.consume('a');
        const held = 100_000 - (await observer.peek('a')).remaining - (i + 1);
        expect([held >= 0, held <= 50]).toEqual([true, true]);
        return decision;
      });
      expect(leased(decisions)).toBeGreaterThan(400);
      await stores[0].close();
      expect(await usedInRedis(100_000)).toBe(500);
    });

    it('gives back a block that is still on its way when the store closes', async () => {
      const limiter = open(perHour(1000), { lease: 50 });
      await Promise.all([atOnce(20, () => limiter.consume('a')), stores[0].close()]);
      expect(await usedInRedis(1000)).toBe(20);
    });

    it('gives back what it has not spent within a second', async () => {
      const limiter = open(perHour(1000), { lease: 50 });
      await inTurn(100, () => limiter.consume('a'));
      expect(await usedInRedis(1000)).toBeGreaterThan(100);
      now = 1000;
      const observer = open(perHour(1000));
      await eventually(async () => (await observer.peek('a')).remaining === 900);
    });

    it('spends nothing past the end of its window, or after a block', async () => {
      const limiter = open(fixedWindow({ limit: 1000, window: '1s' }), { lease: 50 });
      const busy = async () => {
        expect(leased(await inTurn(100, () => limiter.consume('a')))).toBeGreaterThan(0);
        await limiter.peek('a');
      };
      now = 900;
      await busy();
      now = 1000;
      expect(await limiter.consume('a')).toMatchObject({ source: 'store' });
      await busy();
      await limiter.block('a', '1m');
      expect((await limiter.consume('a')).reason).toBe('blocked');
    });

    it('admits exactly the limit in one process, and settles a leased call', async () => {
      const limiter = open(perHour(500), { lease: 100 });
      const decisions = await inTurn(700, () => limiter.consume('a'));
      expect(admitted(decisions)).toBe(500);
      await limiter.refund(decisions.find((decision) => decision.source === 'lease'));
      expect(admitted(await inTurn(3, () => limiter.consume('a')))).toBe(1);
    });

    it('stays within processes × lease of the limit when one of them is killed', async () => {
      const [limit, lease] = [30_000, 200];
      const spender = (calls) =>
        startScript('test/engine/lease-spender.ts', [JSON.stringify({ url: redis.url, limit, lease, calls })]);
      const victim = spender(3000);
      await eventually(() => victim.output());
      await victim.stop();
      const lost = (await usedInRedis(limit)) - 3000;
      expect([lost > 0, lost <= lease]).toEqual([true, true]);

      const survivors = [spender(limit), spender(limit), spender(limit)];
      const reports = await Promise.all(survivors.map((child) => eventually(() => JSON.parse(child.output()), 50_000)));
      await Promise.all(survivors.map((child) => child.stop()));
      const total = (field) => reports.reduce((sum, report) => sum + report[field], 0);
      expect(total('leased')).toBeGreaterThan(limit / 2);
      expect(3000 + total('admitted')).toBe(limit - lost);
    });
  });
});
