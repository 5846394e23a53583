import { expect, it } from 'vitest';
import { startMemcached } from '../support/memcached.js';
import { eventually, freeze } from '../support/processes.js';
import { describeWith } from '../support/programs.js';
import { startRedis } from '../support/redis.js';
import { startSentinel } from '../support/redis-groups.js';
import { forTest, SERVERS } from './fixtures.js';
import { sum, useFleet } from './fleet.js';
import { startRelay } from './relay.js';

const DOWN_THEN_UP = { events: ['store-down', 'store-up'] };

const expectOfEach = (reports, expected) => expect(reports).toMatchObject(reports.map(() => expected));

describeWith(['redis-server', 'memcached'], 'three processes on one store', () => {
  const fleet = useFleet();

  for (const { name, scheme, startServer } of SERVERS) {
    it(`admit exactly 40 of 210 parallel calls on ${name}`, async () => {
      const { url } = forTest(await startServer());
      const limit = { limit: 40, window: '1h' };
      const results = await fleet.ask('race', () => ({ options: { url }, limit, calls: 70, callers: 70 }));
      expect(sum(results.map(({ allowed }) => allowed))).toBe(40);
      expect(sum(results.map(({ limit }) => limit))).toBe(170);
    });

    it(`outlive a ${name} that is killed and restarted`, async () => {
      const server = forTest(await startServer());
      await fleet.start({ url: server.url });
      await server.stop();
      await fleet.untilDown();
      await fleet.until(({ fallback }) => fallback > 300);
      forTest(await startServer([], server.port));
      await fleet.untilRecovered();
      expectOfEach(await fleet.finish(), DOWN_THEN_UP);
    });

    it(`outlive a frozen ${name}`, async () => {
      const server = forTest(await startServer());
      await fleet.start({ url: server.url });
      await freeze(server);
      await fleet.untilDown();
      server.child.kill('SIGCONT');
      await fleet.untilRecovered();
      expectOfEach(await fleet.finish(), DOWN_THEN_UP);
    });

    it(`charge nothing twice when replies from ${name} are lost`, async () => {
      const relay = forTest(await startRelay(forTest(await startServer()).port));
      await fleet.start({ url: `${scheme}://127.0.0.1:${relay.port}` });
      if (name === 'Memcached') relay.isTarget = (reply) => reply.includes('HD\r\n');
      for (let cuts = 0; cuts < 3; cuts++) {
        relay.repliesToCut = 2;
        await eventually(() => relay.repliesToCut === 0);
        await fleet.untilRecovered();
      }
      const reports = await fleet.finish();
      expect(sum(reports.map(({ fallback }) => fallback))).toBeGreaterThan(0);
    });

    it(`replace half-open sockets to ${name}`, async () => {
      const relay = forTest(await startRelay(forTest(await startServer()).port));
      await fleet.start({ url: `${scheme}://127.0.0.1:${relay.port}` });
      relay.silenceAt('single:');
      await fleet.untilDown();
      await fleet.untilRecovered();
      expectOfEach(await fleet.finish(), DOWN_THEN_UP);
      expect(relay.connections).toBe(6);
    });
  }

  it('admit exactly the limit of one hot Memcached key, for all their collisions', async () => {
    const memcached = forTest(await startMemcached());
    const settings = { options: { url: memcached.url }, limit: { limit: 3000, window: '1h' }, calls: 3000, callers: 8 };
    const results = await fleet.ask('race', () => settings);
    expect(sum(results.map(({ allowed }) => allowed))).toBe(3000);
    expect(sum(results.map(({ fallback }) => fallback))).toBe(0);
    expect(await memcached.stat('cas_badval')).toBeGreaterThan(0);
  });

  it('count by the clock of Redis, though their own are 30 s apart', async () => {
    const { url } = forTest(await startRedis());
    const settings = { options: { url }, limit: { limit: 5, window: '25s' }, callers: 1 };
    const allowed = [];
    for (const turn of [0, 1, 2]) {
      const results = await fleet.ask('race', (i) => ({ ...settings, calls: i === turn ? 3 : 0, skewMs: 30_000 * i }));
      allowed.push(results[turn].allowed);
    }
    expect(allowed).toEqual([3, 2, 0]);
  });

  it('do not notice flushed scripts', async () => {
    const redis = forTest(await startRedis());
    await fleet.start({ url: redis.url }, 20_000);
    for (let flushes = 0; flushes < 3; flushes++) {
      await redis.command('script', 'flush');
      await fleet.untilServed();
    }
    const reports = await fleet.finish();
    expectOfEach(reports, { events: [], fallback: 0 });
    expect(sum(reports.map(({ hot }) => hot.store))).toBe(40);
  });

  it('wait for a full Redis to have room, on the connections that they have', async () => {
    const redis = forTest(await startRedis());
    const relay = forTest(await startRelay(redis.port));
    await fleet.start({ url: `redis://127.0.0.1:${relay.port}` });
    await redis.command('config', 'set', 'maxmemory', '1');
    await fleet.untilDown();
    await fleet.until(({ fallback }) => fallback > 500);
    await redis.command('config', 'set', 'maxmemory', '0');
    await fleet.untilRecovered();
    expectOfEach(await fleet.finish(), DOWN_THEN_UP);
    expect(relay.connections).toBe(3);
  });

  it('leave a primary that is demoted with their sockets open', async () => {
    const [old, next] = (await Promise.all([startRedis(), startRedis()])).map(forTest);
    const relay = forTest(await startRelay(old.port));
    await fleet.start({ url: `redis://127.0.0.1:${relay.port}` });
    relay.targetPort = next.port;
    await old.command('replicaof', '127.0.0.1', next.port);
    await fleet.untilRecovered();
    await fleet.finish({ mayLoseCounts: true });
    expect(await next.command('dbsize')).toBeGreaterThan(300);
  });

  it.each(['SIGKILL', 'SIGSTOP'])('follow Sentinel away from a primary that gets %s', async (signal) => {
    const group = forTest(await startSentinel('p@ss', 'watch'));
    await fleet.start({ sentinel: { name: 'main', urls: [group.url] }, username: 'app', password: 'p@ss' });
    group.primary.child.kill(signal);
    await eventually(() => group.sentinel.output().includes('+switch-master'));
    await fleet.untilRecovered();
    await fleet.finish({ mayLoseCounts: true });
    expect(await group.replica.command('role')).toContain('master');
  });
});
