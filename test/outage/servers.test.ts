// Four instances and a monthly quota of 1,000, on real servers that die and come back.
import { setTimeout as pause } from 'node:timers/promises';
import { expect, it } from 'vitest';
import { calendarQuota, createLimiter } from '../../src/index.js';
import { memcachedStore } from '../../src/stores/memcached/index.js';
import { postgresStore } from '../../src/stores/postgres/index.js';
import { redisStore } from '../../src/stores/redis/index.js';
import { forTest } from '../remote/fixtures.js';
import { RECOVERY_MS } from '../remote/fleet.js';
import { startRelay } from '../remote/relay.js';
import { admitted, atOnce, inTurn } from '../stores/contract/calls.js';
import { startMemcached } from '../support/memcached.js';
import { startPostgres, urlAt } from '../support/postgres.js';
import { eventually, freeze } from '../support/processes.js';
import { describeWith } from '../support/programs.js';
import { startRedis } from '../support/redis.js';
import { startCluster, startSentinel } from '../support/redis-groups.js';

const QUOTA = calendarQuota({ limit: 1000, per: 'month' });
/** By then every instance has added its calls to the fleet's, and read the others'. */
const A_BEAT_OR_TWO_MS = 2100;

function fleetOn(open, size = 4, options = {}) {
  const events = [];
  const limiters = Array.from({ length: size }, () => {
    const onEvent = ({ type }) => events.push(type);
    // Patient, so that only a server that has gone is an outage.
    return createLimiter({ name: 'api', limits: QUOTA, store: forTest(open()), timeoutMs: 1000, onEvent, ...options });
  });
  const used = async (key) => (await limiters[0].usage(key))[0].used;
  return {
    limiters,
    events,
    used,
    spread: async (key, calls) => admitted(await inTurn(calls, (i) => limiters[i % size].consume(key))),
    stick: async (key, calls) => admitted(await inTurn(calls, () => limiters[0].consume(key))),
    untilUsed: (key, expected) => expect.poll(() => used(key), { timeout: 2 * RECOVERY_MS }).toBe(expected),
  };
}

const restartable = (start, open) => async () => {
  const server = forTest(await start());
  return {
    open: () => open({ url: server.url }),
    stop: () => server.stop(),
    startEmpty: async () => forTest(await start([], server.port)),
  };
};

const STORES = {
  'redis-server': {
    Redis: restartable(startRedis, redisStore),
    async 'Redis under Sentinel'() {
      const group = forTest(await startSentinel('a', 'b'));
      // With no replica to promote, Sentinel waits for the primary.
      await group.replica.stop();
      return {
        open: () => redisStore({ sentinel: { name: 'main', urls: group.url } }),
        stop: () => group.primary.stop(),
        startEmpty: async () => forTest(await startRedis([], group.primary.port)),
      };
    },
    async 'a Redis Cluster'() {
      const cluster = forTest(await startCluster());
      return {
        open: () => redisStore({ cluster: cluster.urls }),
        stop: () => Promise.all(cluster.primaries.map((node) => node.stop())),
        startEmpty: () => Promise.all(cluster.primaries.map(async (node) => forTest(await node.startAgain()))),
      };
    },
  },
  memcached: { Memcached: restartable(startMemcached, memcachedStore) },
  postgres: {
    async PostgreSQL() {
      const postgres = forTest(await startPostgres());
      const relay = forTest(await startRelay(postgres.port));
      return {
        open: () => postgresStore({ url: urlAt(relay.port) }),
        stop: () => postgres.stop(),
        async startEmpty() {
          relay.targetPort = 1;
          await postgres.start();
          await postgres.query('TRUNCATE sluicegate');
          relay.targetPort = postgres.port;
        },
      };
    },
  },
};

for (const [program, stores] of Object.entries(STORES)) {
  describeWith([program], 'a quota', () => {
    it.each(Object.entries(stores))('holds while %s is down, and when it comes back empty', async (_, start) => {
      const server = await start();
      const { limiters, events, spread, stick, untilUsed } = fleetOn(server.open);
      await Promise.all([spread('spread', 600), limiters[0].consume('sticky', 590), limiters[1].consume('full', 1000)]);
      await limiters[2].block('blocked', '1h');
      await Promise.all([
        stick('sticky', 10),
        spread('full', 4),
        spread('blocked', 4),
        limiters[3].consume('reset', 9),
      ]);
      await limiters[0].reset('reset');
      await pause(A_BEAT_OR_TWO_MS);

      await server.stop();
      const during = {
        spread: await spread('spread', 4000),
        sticky: await stick('sticky', 1000),
        full: await spread('full', 100),
        blocked: await spread('blocked', 100),
        new: await spread('new', 4000),
      };
      const between = (least, most) => expect.toSatisfy((count) => count >= least && count <= most);
      expect(during).toEqual({
        ...{ spread: between(320, 440), sticky: between(320, 400) },
        ...{ full: 0, blocked: 0, new: between(500, 1250) },
      });

      await server.startEmpty();
      const right = { spread: 600 + during.spread, sticky: 600 + during.sticky, full: 1000, new: during.new, reset: 0 };
      for (const [key, used] of Object.entries(right)) await untilUsed(key, used);
      const [newcomer] = fleetOn(server.open, 1).limiters;
      await expect
        .poll(() => newcomer.consume('blocked'), { timeout: 2 * RECOVERY_MS })
        .toMatchObject({ reason: 'blocked', source: 'store' });
      expect(events).toContain('store-lost');
    });
  });
}

describeWith(['redis-server'], 'Redis', () => {
  const started = async (size, args = [], options = {}) => {
    const redis = forTest(await startRedis(args));
    return { redis, ...fleetOn(() => redisStore({ url: redis.url }), size, options) };
  };

  it('that restarts empty between two calls still has 10 left, and is reported', async () => {
    const { redis, limiters, events, stick } = await started(1);
    await limiters[0].consume('a', 990);
    await redis.stop();
    forTest(await startRedis([], redis.port));
    await eventually(async () => (await limiters[0].peek('a')).source === 'store');
    expect(await stick('a', 20)).toBe(10);
    expect(events.filter((type) => type === 'store-lost')).toHaveLength(1);
  });

  it('that fails over to a replica which had fallen behind gets the rest back', async () => {
    const group = forTest(await startSentinel('a', 'b'));
    const { events, spread, untilUsed } = fleetOn(() => redisStore({ sentinel: { name: 'main', urls: group.url } }));
    await spread('a', 300);
    await group.primary.command('wait', 1, 1000);
    await group.replica.command('config', 'set', 'masterauth', 'wrong');
    await group.replica.command('client', 'kill', 'type', 'master');
    await spread('a', 200);
    await group.primary.stop();
    const during = await spread('a', 100);
    await eventually(() => group.sentinel.output().includes('+switch-master'));
    await untilUsed('a', 500 + during);
    expect(events).toContain('store-lost');
  });

  it('stays empty after FLUSHALL, even through an outage that follows at once', async () => {
    const { redis, limiters, events, spread, used } = await started(2);
    await spread('a', 100);
    await eventually(async () => (await redis.command('keys', '*marker*')).length === 2);
    await pause(100);
    await redis.command('flushall');
    await redis.command('client', 'kill', 'type', 'normal');
    await eventually(async () =>
      (await Promise.all(limiters.map((each) => each.peek('a')))).every(({ source }) => source === 'store'),
    );
    expect([await used('a'), events.includes('store-lost')]).toEqual([0, false]);
  });

  it('that evicts a live record is reported, and gets it back', async () => {
    const { redis, limiters, events, untilUsed } = await started(1, ['--maxmemory-policy', 'volatile-ttl'], {
      limits: calendarQuota({ limit: 1000, per: 'day' }),
    });
    await limiters[0].consume('a', 500);
    await eventually(async () => (await redis.command('keys', '*marker*')).length === 1);
    await pause(100);
    // The record is made the first to go, and room is needed.
    await redis.command('expire', 'sluicegate:api:a', 100);
    await redis.command('config', 'set', 'maxmemory-samples', 64);
    await redis.command('append', 'sluicegate:api:a', Buffer.alloc(4e6));
    await redis.command('config', 'set', 'maxmemory', '4mb');
    await eventually(async () => (await redis.command('exists', 'sluicegate:api:a')) === 0);
    await limiters[0].consume('a');
    await untilUsed('a', 501);
    expect(events).toContain('store-lost');
  });

  it('charges once the calls that it ran while frozen, and gives back those that were refused for it', async () => {
    const { redis, limiters, used, untilUsed } = await started(1, [], { timeoutMs: 100 });
    const [limiter] = limiters;
    const strict = createLimiter({
      name: 'api',
      limits: QUOTA,
      store: limiter.engine.store,
      onStoreFailure: 'deny',
      timeoutMs: 100,
    });
    const streams = await eventually(
      async () => (await used('a')) === 0 && atOnce(26, () => limiter.consume('streams', 30)),
    );
    await freeze(redis);
    const [local, denied] = await Promise.all([
      atOnce(8, () => limiter.consume('a', 300)),
      atOnce(5, () => strict.consume('b')),
      ...streams.map((decision) => limiter.settle(decision, 1)),
    ]);
    expect([admitted(local), admitted(denied)]).toEqual([3, 0]);
    redis.child.kill('SIGCONT');
    for (const [key, right] of Object.entries({ a: 900, b: 0, streams: 26 })) await untilUsed(key, right);
  });

  it('is written to by an instance that closes just as it returns', async () => {
    const redis = forTest(await startRedis());
    const open = () => redisStore({ url: redis.url });
    const { limiters, events, stick } = fleetOn(open, 1);
    await stick('a', 5);
    await freeze(redis);
    await stick('a', 5);
    await eventually(() => events.includes('store-down'));
    redis.child.kill('SIGCONT');
    await limiters[0].engine.store.close();
    expect([await fleetOn(open, 1).used('a'), events.includes('store-dropped')]).toEqual([10, false]);
  });
});
