import { Redis } from 'ioredis';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { ManualScheduler } from '../../src/common/scheduler.js';
import { consumeAll, createLimiter, slidingLog } from '../../src/index.js';
import { redisStore } from '../../src/stores/redis/index.js';
import { hashTags, slotOf } from '../../src/stores/redis/shards.js';
import { backendOf } from '../../src/stores/store.js';
import { admitted, atOnce } from '../stores/contract/calls.js';
import { eventually, freeze } from '../support/processes.js';
import { describeWith } from '../support/programs.js';
import { startCluster } from '../support/redis-groups.js';
import { forTest, PATIENT, watched } from './fixtures.js';
import { RECOVERY_MS, sum, useFleet } from './fleet.js';
import { startRelay } from './relay.js';

describe('hash tags', () => {
  it('finds slots as Redis does', () => {
    expect(['foo', 'a{foo}{b}', '123456789'].map(slotOf)).toEqual([12_182, 12_182, 0x31c3]);
  });

  it.each([1, 3, 16, 1024])('puts one of %i tags in each equal range of slots', (shards) => {
    const ranges = hashTags(shards).map((tag) => Math.floor((slotOf(tag) * shards) / 16_384));
    expect(ranges).toEqual(Array.from({ length: shards }, (_, i) => i));
  });

  it('keeps the tags that stored keys have', () => {
    expect(hashTags(16).join('')).toMatchInlineSnapshot(
      `"{18}{3}{72}{223}{19}{2}{64}{222}{265}{34}{404}{49}{264}{22}{219}{48}"`,
    );
  });
});

describeWith(['redis-server'], 'a Cluster of three primaries', () => {
  const fleet = useFleet();
  let cluster;
  beforeAll(async () => {
    cluster = await startCluster(['--cluster-node-timeout', '30000']);
  });
  afterAll(() => cluster.stop());

  const open = (options) => forTest(redisStore({ cluster: cluster.urls[0], ...options }));

  /** Starts to move a slot. Its keys stay where they are until `moveKeys`. */
  async function startMove(slot, from, to) {
    await to.command('cluster', 'setslot', slot, 'importing', from.id);
    await from.command('cluster', 'setslot', slot, 'migrating', to.id);
    const migrate = (keys) => from.command('migrate', '127.0.0.1', to.port, '', 0, 20_000, 'keys', ...keys);
    const someKeys = () => from.command('cluster', 'getkeysinslot', slot, 100);
    return {
      migrate,
      async finish() {
        for (let keys = await someKeys(); keys.length > 0; keys = await someKeys()) await migrate(keys);
        for (const node of new Set([to, from, ...cluster.primaries])) {
          await node.command('cluster', 'setslot', slot, 'node', to.id);
        }
      },
    };
  }

  it('spreads clients over every primary, whatever braces their keys and the prefix hold', async () => {
    const { limiter } = watched(open({ prefix: '{app}spread{}:' }), PATIENT);
    const decisions = await atOnce(1600, (i) => limiter.consume(`{same}${i}`));
    expect(decisions.filter(({ source }) => source === 'store')).toHaveLength(1600);
    const counts = await Promise.all(
      cluster.primaries.map(async (node) => (await node.command('keys', '*spread{}:api:*')).length),
    );
    expect(sum(counts)).toBe(1600);
    for (const count of counts) expect(count).toBeGreaterThan(450);
  });

  it('sends one batch for each shard, and keeps all of a client’s limits in one', async () => {
    const store = open({ prefix: 'batches:', shards: 4 });
    const sizes = [];
    const first = watched(store, { ...PATIENT, onBatch: ({ size }) => sizes.push(size) }).limiter;
    const second = watched(store, { ...PATIENT, name: 'other' }).limiter;
    await atOnce(60, (i) => consumeAll([first, second].map((limiter) => ({ limiter, key: `user:${i}` }))));
    await store.close();
    expect([sizes.length, sum(sizes)]).toEqual([4, 60]);
  });

  it('never over-admits a limit in another slot, and gives back what a refusal took', async () => {
    const store = open({ prefix: 'spanning:', clock: () => 1e12 });
    const user = watched(store, { ...PATIENT, name: 'user', capacity: 2 });
    const all = watched(store, { ...PATIENT, name: 'all', capacity: 25 });
    const calls = (i) => [
      { limiter: all.limiter, key: 'global' },
      { limiter: user.limiter, key: `user:${i % 20}` },
    ];
    expect(admitted(await atOnce(100, (i) => consumeAll(calls(i))))).toBe(25);
    expect(await all.used('global')).toBe(25);
    expect(sum(await atOnce(20, (i) => user.used(`user:${i}`)))).toBe(25);
  });

  it('says so when a node is given as a single server', async () => {
    const { limiter, events } = watched(forTest(redisStore({ url: cluster.urls[0] })), PATIENT);
    await atOnce(10, (i) => limiter.consume(`${i}`));
    expect(events[0].error.message).toMatch(/CROSSSLOT.*If this is a Cluster, connect to it as one/);
  });

  it('decides each call of a batch whose keys are on both sides of a move', async () => {
    const [tag] = hashTags(1);
    const [to, from] = cluster.primaries;
    const store = open({ prefix: 'move:', shards: 1 });
    const { limiter, events } = watched(store, PATIENT);
    const log = watched(store, { name: 'log', limits: slidingLog({ limit: 5, window: '1h' }), timeoutMs: 2000 });
    await Promise.all([limiter.consume('stays'), limiter.consume('moves'), log.limiter.consume('torn')]);
    const move = await startMove(slotOf(tag), from, to);
    await move.migrate([`${tag}move:api:moves`, `${tag}move:log:torn`]);

    const calls = ['stays', 'moves', 'new', 'moves'].map((key) => limiter.consume(key));
    expect(await Promise.all([...calls, log.limiter.consume('torn')])).toMatchObject([
      ...[98, 98, 99, 97].map((remaining) => ({ remaining, source: 'store' })),
      { source: 'fallback' },
    ]);
    await move.finish();
    expect(await log.limiter.consume('torn')).toMatchObject({ remaining: 2, source: 'store' });
    expect(events).toMatchObject([{ type: 'store-error' }]);
  });

  it('is not noticed by three processes while their slots move', async () => {
    await fleet.start({ cluster: cluster.urls, shards: 3 }, 20_000);
    for (const shard of [0, 2]) {
      const move = await startMove(slotOf(hashTags(3)[shard]), cluster.primaries[shard], cluster.primaries[1]);
      await fleet.untilServed();
      await move.finish();
      await fleet.untilServed();
    }
    const reports = await fleet.finish();
    expect(reports).toMatchObject(reports.map(() => ({ events: [], fallback: 0 })));
    expect(sum(reports.map(({ hot }) => hot.store))).toBe(40);
  });

  it('outlives losing the node that a slot is moving to', async () => {
    const [tag] = hashTags(16);
    const [from, , to] = cluster.primaries;
    const store = open({ prefix: 'asking:' });
    // With no heartbeat, only the calls below are redirected.
    Object.assign(backendOf(store), { scheduler: new ManualScheduler() });
    const { limiter, used } = watched(store, PATIENT);
    await atOnce(100, (i) => limiter.consume(`old${i}`));
    // So that a whole batch is redirected, with the key of its note.
    await from.command('flushall');
    const move = await startMove(slotOf(tag), from, to);
    const asksSoFar = async () => /ASK:count=(\d+)/.exec(await from.command('info', 'errorstats'))?.[1];
    const before = await asksSoFar();
    const admin = new Redis(to.url);
    await admin.ping();
    await freeze(to);
    // It is read before the calls that are redirected here.
    const killed = admin.client('KILL', 'TYPE', 'normal');
    const calls = atOnce(100, (i) => limiter.consume(`new${i}`));
    await eventually(async () => (await asksSoFar()) !== before);
    to.child.kill('SIGCONT');
    await killed;
    admin.disconnect();
    expect(admitted(await calls)).toBe(100);
    await move.finish();
    expect(await atOnce(100, (i) => used(`new${i}`))).toEqual(Array(100).fill(1));
  });

  it.each(['SIGKILL', 'SIGSTOP'])(
    'fails over from a primary that gets %s, with only its keys affected',
    async (signal) => {
      const own = forTest(await startCluster());
      const [lost] = own.primaries;
      const replica = await own.addReplicaOf(lost);
      await replica.command('config', 'set', 'cluster-replica-no-failover', 'yes');
      const { limiter, changes } = watched(forTest(redisStore({ cluster: lost.url })), { timeoutMs: 1000 });
      const keysThatFallBack = async () =>
        (await atOnce(100, (i) => limiter.consume(`${i}`))).flatMap(({ source }, i) => (source === 'store' ? [] : i));
      expect(await keysThatFallBack()).toEqual([]);
      const itsKeys = (await lost.command('keys', '*:api:*')).map((key) => Number(key.split(':').at(-1)));
      await fleet.start({ cluster: own.urls });

      lost.child.kill(signal);
      expect(new Set(await keysThatFallBack())).toEqual(new Set(itsKeys));
      await fleet.untilDown();
      await replica.command('config', 'set', 'cluster-replica-no-failover', 'no');
      await eventually(async () => (await replica.command('role'))[0] === 'master');
      await fleet.untilRecovered();
      await eventually(() => changes().at(-1) !== 'store-down', RECOVERY_MS);
      expect(await keysThatFallBack()).toEqual([]);
      await fleet.finish({ mayLoseCounts: true });
    },
  );

  it('keeps a client’s own count in Redis while the shard of a global limit is lost', async () => {
    const own = forTest(await startCluster(['--cluster-node-timeout', '30000']));
    const limiterOn = (store, name, limit) =>
      createLimiter({ name, store, limits: slidingLog({ limit, window: '1h' }), timeoutMs: 1000 });
    const store = forTest(redisStore({ cluster: own.urls }));
    const [user, global] = [limiterOn(store, 'user', 3), limiterOn(store, 'global', 2)];
    await Promise.all([global.consume('all'), atOnce(30, (i) => user.consume(`${i}`))]);
    const keys = await Promise.all(own.primaries.map((node) => node.command('keys', '*sluicegate:[^:]*')));
    const lost = keys.findIndex((list) => list.some((key) => key.endsWith(':all')));
    const [a, b] = new Set(keys[(lost + 1) % 3].map((key) => key.split(':').at(-1)));
    await user.block(b, '1h');
    await own.primaries[lost].stop();

    const both = (key) =>
      consumeAll([
        { limiter: user, key },
        { limiter: global, key: 'all' },
      ]);
    expect((await both(b)).reason).toBe('blocked');
    const first = await both(a);
    expect([first.source, ...first.limits.map((limit) => limit.remaining)]).toEqual(['fallback', 1, 0]);
    await Promise.all([user.refund(first), global.refund(first)]);
    expect((await global.consume('all')).allowed).toBe(true);
    expect((await both(a)).limits.map((limit) => limit.allowed)).toEqual([true, false]);
    expect(await user.peek(a)).toMatchObject({ source: 'store', remaining: 2 });
  });

  it('finds a Cluster whose nodes all come back at new addresses', async () => {
    const old = forTest(await startCluster());
    await old.addReplicaOf(old.primaries[0]);
    const name = forTest(await startRelay(old.primaries[0].port));
    const store = forTest(redisStore({ cluster: `redis://127.0.0.1:${name.port}`, prefix: 'reborn:' }));
    const { limiter } = watched(store, { timeoutMs: 1000 });
    const allDecided = async () =>
      (await atOnce(100, (i) => limiter.peek(`${i}`))).every(({ source }) => source === 'store');
    await eventually(allDecided);
    await old.stop();
    expect(await allDecided()).toBe(false);
    name.targetPort = cluster.primaries[0].port;
    await eventually(allDecided, RECOVERY_MS);
  });
});
