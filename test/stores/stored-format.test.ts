// What is written out here has been released. A change that fails this file needs a new format version, and
// a way to read the old one. Both 0.1.0 and 0.2.0 wrote these bytes. test/release runs their own code.
import { Redis } from 'ioredis';
import { expect, it } from 'vitest';
import { hash32 } from '../../src/common/hash.js';
import {
  calendarQuota,
  concurrency,
  createLimiter,
  fixedWindow,
  slidingLog,
  slidingWindow,
  tokenBucket,
} from '../../src/index.js';
import { wireKey, wireScope } from '../../src/model/keys.js';
import { StoredRecord } from '../../src/model/stored-record.js';
import { redisStore } from '../../src/stores/redis/index.js';
import { hashTags } from '../../src/stores/redis/shards.js';
import { describeWith } from '../support/programs.js';
import { startRedis } from '../support/redis.js';

const T = Date.UTC(2026, 0, 5);
const DAY = 86_400_000;

/** Each limit, its id, its state after 3 units at T and 4 at T + 500, and the figures that gives at T + 500. */
const COUNTS = [
  [tokenBucket({ capacity: 10, refill: '1/s' }), 71315322372158, [T + 500, 6, 500_000, 0], [3, 6500]],
  [slidingWindow({ limit: 10, window: '1m', segments: 6 }), 241458557520167, [T + 500, 7, 0, 0], [3, 69_500]],
  [slidingLog({ limit: 10, window: '1m' }), 97460863879227, [T + 500, 0, 7, 2], [3, 60_000], [T, 3, T + 500, 7]],
  [fixedWindow({ limit: 10, window: '1m' }), 271132198996935, [T + 500, 7, T + 60_000, T], [3, 59_500]],
  [calendarQuota({ limit: 10, per: 'day' }), 213837724869821, [T + 500, 7, T + DAY, T], [3, DAY - 500]],
  [concurrency({ limit: 10 }), 260889516555623, [T + 500, 0, 2, 2], [8, 30_000], [T, 1, T + 500, 2]],
];

const doubles = (numbers) => Buffer.from(Float64Array.from(numbers).buffer);
const record = (id, state) =>
  Buffer.concat([Buffer.of(1), doubles([id, T + DAY]), Buffer.of(state.length, 0, 0, 0), doubles(state)]);

it('names keys and places them on a Cluster as before', () => {
  expect([wireScope('a b:c'), wireKey('user:42'), wireKey('#')]).toEqual([
    'a%0020b%003ac',
    'user:42',
    '#a80987103c1721d340ad4f3bfa8617b3f3ca5ed28803d970fef300a3e847030a',
  ]);
  expect([hash32('user:42'), hashTags(16).join('')]).toEqual([
    2176539289,
    '{18}{3}{72}{223}{19}{2}{64}{222}{265}{34}{404}{49}{264}{22}{219}{48}',
  ]);
});

it('reads and writes a Memcached item as before', () => {
  const [id, state] = [97460863879227, [T + 500, 0, 7, 0, T, 3, T + 500, 7]];
  const item = new StoredRecord(record(id, state));
  expect([item.read(id), Buffer.from(item.encode(T).bytes)]).toEqual([state, record(id, state)]);
  expect(COUNTS[2][0].used(item.read(id), T + 60_000)).toBe(4);
});

describeWith(['redis-server'], 'Redis records', () => {
  it('are read and written as before', async ({ onTestFinished }) => {
    const redis = await startRedis();
    const client = new Redis(redis.url);
    let now = T;
    const store = redisStore({ url: redis.url, clock: () => now });
    onTestFinished(async () => {
      client.disconnect();
      await store.close();
      await redis.stop();
    });

    for (const [limits, id, state, figures, entries = []] of COUNTS) {
      const limiter = createLimiter({ name: 'api', limits, store, onStoreFailure: 'deny', timeoutMs: 10_000 });
      const listOf = (key) => `sluicegate:@${id.toString(36)}:api:${key}`;
      await client.flushall();
      now = T;
      await limiter.consume('new', 3);
      now = T + 500;
      await limiter.consume('new', 4);
      // How long a state is kept is a choice, and no part of the format.
      // Since 0.3.0 a calendar quota adds its limit and the quarter hours of its period, which those releases carry along.
      const terms = limits.algorithm === 'calendar-quota' ? [10 * 8192 + 96] : [];
      expect((await client.getBuffer('sluicegate:api:new')).fill(doubles([T + DAY]), 9, 17)).toEqual(
        record(id, [...state, ...terms]),
      );
      expect(Buffer.concat(await client.lrangeBuffer(listOf('new'), 0, -1))).toEqual(doubles(entries));

      await client.set('sluicegate:api:old', record(id, state));
      for (let i = 0; i < entries.length; i += 2) await client.rpush(listOf('old'), doubles(entries.slice(i, i + 2)));
      const { remaining, resetAfterMs } = await limiter.peek('old');
      expect([remaining, resetAfterMs]).toEqual(figures);
    }

    await client.set('sluicegate:api:blocked', record(0, [T + 2500, 0, 0, 0]));
    const limiter = createLimiter({ name: 'api', limits: COUNTS[0][0], store, timeoutMs: 10_000 });
    expect(await limiter.consume('blocked')).toMatchObject({ reason: 'blocked', retryAfterMs: 2000 });
  });
});
