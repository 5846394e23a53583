import { Redis } from 'ioredis';
import { afterAll, afterEach, beforeAll, beforeEach, expect, it, vi } from 'vitest';
import { calendarQuota, createLimiter, fixedWindow, slidingLog, slidingWindow, tokenBucket } from '../../src/index.js';
import { redisStore } from '../../src/stores/redis/index.js';
import { withoutHeartbeat, withoutPauses } from '../support/heartbeat.js';
import { eventually } from '../support/processes.js';
import { describeWith } from '../support/programs.js';
import { startRedis } from '../support/redis.js';
import { atOnce, inTurn } from './contract/calls.js';

describeWith(['redis-server'], 'the script, on Redis’s own clock', () => {
  let redis;
  let store;
  beforeAll(async () => {
    redis = await startRedis();
  });
  beforeEach(async () => {
    await redis.command('FLUSHALL');
    store = withoutHeartbeat(redisStore({ url: redis.url }));
  });
  afterEach(async () => {
    vi.restoreAllMocks();
    await store.close();
  });
  afterAll(() => redis.stop());

  const open = (limits, options = {}) =>
    createLimiter({ name: 'api', limits, store, onStoreFailure: 'deny', timeoutMs: 10_000, ...options });
  const slowBucket = tokenBucket({ capacity: 1000, refill: '1/h' });
  const log = slidingLog({ limit: 1000, window: '1h' });

  /** All but those that instances keep for themselves. */
  const clientsKeys = () => redis.command('KEYS', 'sluicegate:[^:]*');

  /** How often each command ran. A write to the journal is a SET or a SETRANGE, as the second has turned or not. */
  async function commandsDuring(action) {
    const client = new Redis(redis.url);
    await client.ping();
    const monitor = await client.monitor();
    const counts = {};
    const ended = new Promise((resolve) =>
      monitor.on('monitor', (_time, [command, key]) => {
        const name = key?.includes(':batch.') ? 'journal' : command.toLowerCase();
        if (name === 'echo') resolve();
        else counts[name] = (counts[name] ?? 0) + 1;
      }),
    );
    await action();
    await client.echo('end');
    await ended;
    for (const connection of [monitor, client]) connection.disconnect();
    return counts;
  }

  it('sends a turn’s calls together, and reads and writes each key once', async () => {
    withoutPauses();
    const limiter = open(fixedWindow({ limit: 100, window: '366d' }));
    await limiter.consume('warm-up');
    const turn = () => commandsDuring(() => atOnce(60, (i) => limiter.consume(`key${i % 3}`, 1 + (i % 2))));
    expect(await turn()).toEqual({ evalsha: 1, time: 1, mget: 1, set: 3, journal: 1 });
    expect(await turn()).toEqual({ evalsha: 1, time: 1, mget: 1, setrange: 3, journal: 1 });
    expect((await limiter.peek('key0')).remaining).toBe(40);
  });

  it('keeps several batches in flight for callers that come back together, each key still in order', async () => {
    const sizes = new Set();
    const limiter = open(slowBucket, { onBatch: ({ size }) => sizes.add(size) });
    await limiter.consume('warm-up');
    const remaining = [];
    await atOnce(8, () => inTurn(100, async () => remaining.push((await limiter.consume('é')).remaining)));
    expect(sizes).toContain(2);
    expect(remaining).toEqual(Array.from({ length: 800 }, (_, i) => 999 - i));
  });

  it('keeps every key for as long as its count matters, and little longer', async () => {
    for (const limit of [
      slowBucket,
      log,
      slidingWindow({ limit: 1000, window: '300d' }),
      calendarQuota({ limit: 1000, per: 'month' }),
    ]) {
      const limiter = open(limit);
      for (let i = 0; i < 12; i++) {
        await limiter.consume('a');
        const ttls = await Promise.all((await clientsKeys()).map((key) => redis.command('PTTL', key)));
        // Another calendar may yet put a month's end off by up to a month.
        const mattersMs =
          (await limiter.peek('a')).resetAfterMs + (limit.algorithm === 'calendar-quota' ? 31.5 * 86_400_000 : 0);
        expect(ttls).toHaveLength(limit === log ? 2 : 1);
        expect(
          ttls.filter((ttl) => ttl < mattersMs || ttl > (limit === slowBucket ? 2 : 1) * mattersMs + 10_000),
        ).toEqual([]);
      }
      await redis.command('FLUSHALL');
    }
  });

  it('leaves nothing behind', async () => {
    const lasting = open([slowBucket, log]);
    await lasting.consume('reset');
    await lasting.reset('reset');
    const limiter = open([
      tokenBucket({ capacity: 1, refill: '20/s' }),
      slidingLog({ limit: 1, window: 50 }),
      '1/50ms',
    ]);
    await Promise.all([
      limiter.consume('a'),
      limiter.block('b', 50),
      limiter.peek('c'),
      limiter.consume('d', 2),
      limiter.unblock('e'),
    ]);
    await eventually(async () => (await clientsKeys()).length === 0);
    const ttls = await Promise.all((await redis.command('KEYS', '*')).map((key) => redis.command('PTTL', key)));
    expect(ttls.filter((ttl) => ttl < 0 || ttl > 86_401_000)).toEqual([]);
  });

  it.each([
    ['text', 'not ours'],
    ['nothing', ''],
    ['a later format', Buffer.from([2, ...Array(52).fill(0)])],
    ['half a record', Buffer.from([1, 2, 3])],
    ['a length past its end', Buffer.from([1, ...Array(52).fill(9)])],
  ])('fails only the calls on a key that holds %s, until it is reset', async (_, value) => {
    const limiter = open(slowBucket);
    await redis.command('SET', 'sluicegate:api:bad', value);
    const decisions = await atOnce(6, (i) => limiter.consume(['a', 'bad', 'b'][i % 3]));
    expect(decisions.map((d) => d.reason ?? d.remaining)).toEqual([999, 'unavailable', 999, 998, 'unavailable', 998]);
    await limiter.reset('bad');
    expect((await limiter.consume('bad')).remaining).toBe(999);
  });

  it('charges nothing for a call whose log is of the wrong type, and starts again if a log is evicted', async () => {
    const limiter = open([slowBucket, log]);
    await limiter.consume('a', 5);
    const [list] = await redis.command('KEYS', '*@*');
    await redis.command('SET', list, 'not a list');
    expect((await atOnce(2, (i) => limiter.consume(['a', 'b'][i]))).map((d) => d.reason)).toEqual([
      'unavailable',
      undefined,
    ]);
    await redis.command('DEL', list);
    const [, second] = await inTurn(2, () => limiter.consume('a'));
    expect(second.limits.map((limit) => limit.remaining)).toEqual([993, 998]);
  });

  it('learns Redis’s date when the caller’s is far off', async () => {
    const limiter = open(calendarQuota({ limit: 2, per: 'month' }));
    const realNow = Date.now;
    vi.spyOn(Date, 'now').mockImplementation(() => realNow() + 200 * 86_400_000);
    const decisions = await inTurn(4, () => limiter.consume('a'));
    expect(decisions.map((d) => d.reason)).toEqual([undefined, undefined, 'limit', 'limit']);
  });

  it('takes the largest record that limits allow', async () => {
    let now = 0;
    const clocked = redisStore({ url: redis.url, clock: () => now });
    const limiter = open(slidingWindow({ limit: 2000, window: 1440, segments: 1440 }), { store: clocked });
    for (now = 1; now < 1500; now++) await limiter.consume('a');
    expect((await limiter.peek('a')).remaining).toBe(2000 - 1440);
    await clocked.close();
  });
});
