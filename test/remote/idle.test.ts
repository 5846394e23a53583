import { setTimeout as pause } from 'node:timers/promises';
import ConnectionPool from 'ioredis/built/cluster/ConnectionPool.js';
import { afterAll, beforeAll, expect, it, onTestFinished, vi } from 'vitest';
import { withDeadline } from '../../src/common/deadline.js';
import { memcachedStore } from '../../src/stores/memcached/index.js';
import { postgresStore } from '../../src/stores/postgres/index.js';
import { redisStore } from '../../src/stores/redis/index.js';
import { atOnce, inTurn } from '../stores/contract/calls.js';
import { startMemcached } from '../support/memcached.js';
import { startPostgres, urlAt } from '../support/postgres.js';
import { eventually } from '../support/processes.js';
import { describeWith } from '../support/programs.js';
import { startRedis } from '../support/redis.js';
import { startCluster, startSentinel } from '../support/redis-groups.js';
import { forTest, watched } from './fixtures.js';
import { startRelay } from './relay.js';

const freezeFor = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

/** Each starts its servers behind relays, and gives a way to open a store on them. */
const SETUPS = {
  async Redis() {
    const server = await startRedis();
    const relay = await startRelay(server.port);
    return {
      server,
      relays: [relay],
      open: (prefix) => redisStore({ url: `redis://127.0.0.1:${relay.port}`, prefix }),
    };
  },
  async Sentinel() {
    const server = await startSentinel('a', 'b');
    const relay = await startRelay(server.primary.port);
    const watcher = await startRelay(server.port);
    // Every port of a test has five digits.
    watcher.rewrite = (reply) => reply.toString().replace(`${server.primary.port}`, `${relay.port}`);
    const sentinel = { name: 'main', urls: `redis://watcher:b@127.0.0.1:${watcher.port}` };
    return { server, relays: [relay, watcher], open: (prefix) => redisStore({ sentinel, prefix }) };
  },
  async Cluster() {
    const server = await startCluster();
    const relays = await Promise.all(server.primaries.map(({ port }) => startRelay(port)));
    for (const [i, node] of server.primaries.entries()) {
      await node.command('config', 'set', 'cluster-announce-port', relays[i].port);
    }
    for (const node of server.primaries) {
      await eventually(async () => {
        const slots = await node.command('cluster', 'slots');
        return slots.every(([, , [, port]]) => relays.some((relay) => relay.port === port));
      });
    }
    return { server, relays, open: (prefix) => redisStore({ cluster: `redis://127.0.0.1:${relays[0].port}`, prefix }) };
  },
  async Memcached() {
    const server = await startMemcached();
    const relay = await startRelay(server.port);
    const url = `memcached://127.0.0.1:${relay.port}`;
    return { server, relays: [relay], open: (prefix) => memcachedStore({ url, prefix }) };
  },
  async PostgreSQL() {
    const server = await startPostgres();
    const relay = await startRelay(server.port);
    return { server, relays: [relay], open: (prefix) => postgresStore({ url: urlAt(relay.port), prefix }) };
  },
};

for (const [name, setUp] of Object.entries(SETUPS)) {
  describeWith(['redis-server', 'memcached', 'postgres'], `an idle connection to ${name}`, () => {
    let setup;
    beforeAll(async () => {
      setup = await setUp();
    });
    afterAll(() => Promise.all([...setup.relays, setup.server].map((each) => each.stop())));

    it.each([
      ['closed', atOnce],
      ['reset', atOnce],
      ['reset', inTurn],
      ['dropped', atOnce],
      ['dropped', inTurn],
    ])('is no outage when it was %s while the process was frozen (%#)', async (fate, calling) => {
      const { limiter, changes } = watched(forTest(setup.open(`${fate}-${calling.name}:`)), { timeoutMs: 500 });
      // Enough at once for a pool to open several connections.
      await atOnce(400, (i) => limiter.consume(`${i}`));
      for (const relay of setup.relays) relay[{ closed: 'cut', reset: 'forget', dropped: 'silence' }[fate]]();
      freezeFor(150);

      const decisions = await calling(24, (i) => limiter.consume(`${i}`));
      expect(decisions.map(({ source, remaining }) => `${source} ${remaining}`)).toEqual(Array(24).fill('store 98'));
      expect(changes()).toEqual([]);
    });

    // Its lanes find the silence one after another, and a late one must not end what an earlier one has opened.
    if (name === 'Cluster')
      it('is replaced once, however many lanes use it', async () => {
        const store = forTest(setup.open('once:'));
        await eventually(() => store.check(500));
        const replace = vi.spyOn(ConnectionPool.prototype, 'recreate');
        onTestFinished(() => replace.mockRestore());
        for (const relay of setup.relays) relay.silence();
        freezeFor(150);
        expect(await store.check(500)).toBe(true);
        expect(replace.mock.calls.map(([{ port }]) => port).sort()).toEqual(
          setup.relays.map(({ port }) => port).sort(),
        );
      });

    // With no limiter, whose heartbeat would keep the connection in use.
    it('is no outage when it was dropped in a second of quiet', async () => {
      const store = forTest(setup.open('quiet:'));
      await eventually(() => store.check(500));
      for (const relay of setup.relays) relay.silence();
      await pause(1050);
      expect(await store.check(500)).toBe(true);
    });
  });
}

it('does not count a freeze towards a deadline', async () => {
  const reply = withDeadline(200, () => pause(1).then(() => freezeFor(300) && pause(10, 'answered')));
  expect(await reply).toBe('answered');
});
