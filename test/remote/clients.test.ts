import { Redis } from 'ioredis';
import { createClient, createClientPool, createSentinel } from 'redis';
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { slidingLog } from '../../src/index.js';
import { redisStore } from '../../src/stores/redis/index.js';
import { atOnce } from '../stores/contract/calls.js';
import { withoutHeartbeat, withoutPauses } from '../support/heartbeat.js';
import { eventually } from '../support/processes.js';
import { describeWith } from '../support/programs.js';
import { startRedis } from '../support/redis.js';
import { startCluster, startSentinel } from '../support/redis-groups.js';
import { CLIENTS } from './clients.js';
import { forTest, PATIENT, watched } from './fixtures.js';
import { isScriptReply, startRelay } from './relay.js';

const DECIDED = { source: 'store', remaining: 99 };

const ownerOf = (object, key) => (Object.hasOwn(object, key) ? object : ownerOf(Object.getPrototypeOf(object), key));

describeWith(['redis-server'], 'a user’s own client', () => {
  let redis;
  let cluster;
  let stores = 0;
  beforeAll(async () => {
    [redis, cluster] = await Promise.all([startRedis(), startCluster(['--cluster-node-timeout', '30000'])]);
  });
  afterAll(() => Promise.all([redis.stop(), cluster.stop()]));

  const limiterOn = (client, options = PATIENT) =>
    watched(forTest(redisStore({ client, prefix: `s${stores++}:` })), options);

  /** Sends only the test's calls, so that the reply which is lost is one of theirs. */
  function quietLimiterOn(client, options = PATIENT) {
    withoutPauses();
    return watched(forTest(withoutHeartbeat(redisStore({ client, prefix: `s${stores++}:` }))), options);
  }

  /** Relays to each primary, and the options under which each library uses them. */
  async function relayCluster() {
    const relays = (await Promise.all(cluster.primaries.map(({ port }) => startRelay(port)))).map(forTest);
    const map = Object.fromEntries(
      relays.map(({ port, targetPort }) => [`127.0.0.1:${targetPort}`, { host: '127.0.0.1', port }]),
    );
    return { relays, options: { natMap: map, nodeAddressMap: map } };
  }

  describe.each(Object.entries(CLIENTS))('of %s', (name, { open, openCluster, close }) => {
    function kept(client) {
      onTestFinished(() => close(client));
      return client;
    }

    it('is left open and as it was', async () => {
      const client = kept(await open(redis.url));
      const before = { ...client.options };
      const store = redisStore({ client, prefix: `${name}:` });
      expect(await watched(store, PATIENT).limiter.consume('a')).toMatchObject(DECIDED);
      await store.close();
      await client.set('text', 'not bytes');
      expect(await client.get('text')).toBe('not bytes');
      expect(client.options).toEqual(before);
    });

    it('puts its keyPrefix before every key', async () => {
      const options = { keyPrefix: `app-${name}:` };
      const clients = [kept(await open(redis.url, options)), kept(await openCluster(cluster.urls, options))];
      for (const client of clients) {
        const { limiter } = limiterOn(client, { ...PATIENT, limits: slidingLog({ limit: 100, window: '1h' }) });
        expect(await atOnce(20, (i) => limiter.consume(`${i}`))).toMatchObject(Array(20).fill(DECIDED));
      }
      const keysOn = async (servers) =>
        (await Promise.all(servers.map((server) => server.command('keys', `app-${name}:*api:*`)))).flat();
      expect(await keysOn([redis])).toHaveLength(40);
      expect(await keysOn(cluster.primaries)).toHaveLength(40);
    });

    it.each(['server', 'Cluster'])('does not charge again after a %s’s reply is lost', async (kind) => {
      const { relays, options } =
        kind === 'Cluster' ? await relayCluster() : { relays: [forTest(await startRelay(redis.port))] };
      const url = `redis://127.0.0.1:${relays[0].port}`;
      const { limiter, used } = quietLimiterOn(kept(await (options ? openCluster([url], options) : open(url))));
      await limiter.consume('a');
      for (const relay of relays) Object.assign(relay, { repliesToCut: 1, isTarget: isScriptReply });
      expect((await limiter.consume('a')).source).toBe('fallback');
      for (const relay of relays) relay.repliesToCut = 0;
      expect(await used('a')).toBe(2);
    });

    it('does not charge again when the lost reply’s server has also lost its scripts', async () => {
      const server = forTest(await startRedis());
      const relay = forTest(await startRelay(server.port));
      const slowToReconnect = { retryStrategy: () => 500, socket: { reconnectStrategy: 500 } };
      const { limiter, used } = quietLimiterOn(kept(await open(`redis://127.0.0.1:${relay.port}`, slowToReconnect)));
      await limiter.consume('a');
      relay.repliesToCut = 1;
      const call = limiter.consume('a');
      await eventually(() => relay.repliesToCut === 0);
      await server.command('script', 'flush');
      await call;
      expect(await used('a')).toBe(2);
    });

    it('is handed nothing while Redis is away', async () => {
      const server = forTest(await startRedis());
      const client = kept(await open(server.url));
      const { limiter, used } = limiterOn(client, { timeoutMs: 100 });
      await used('a');
      await server.stop();
      await eventually(() => client.status !== 'ready' && !client.isReady);
      // On the prototype, since node-redis sends through an object that it derives from the client.
      const sent = vi.spyOn(ownerOf(client, 'sendCommand'), 'sendCommand');
      onTestFinished(() => sent.mockRestore());
      await atOnce(50, () => limiter.consume('a'));
      expect(sent).not.toHaveBeenCalled();
      forTest(await startRedis([], server.port));
      // Once each, by the engine.
      expect(await used('a')).toBe(50);
      expect(sent).toHaveBeenCalled();
    });

    if (name === 'node-redis') return;

    it('carries on when the client forgets the call that brought the script back', async () => {
      const relay = forTest(await startRelay(redis.port));
      const client = kept(await open(`redis://127.0.0.1:${relay.port}`, { autoResendUnfulfilledCommands: false }));
      const { limiter, used } = quietLimiterOn(client, { timeoutMs: 300 });
      await used('a');
      await redis.command('script', 'flush');
      Object.assign(relay, { repliesToCut: 1, isTarget: isScriptReply });
      expect((await limiter.consume('a')).source).toBe('fallback');
      expect(await used('b')).toBe(0);
    });

    it.each([{ lazyConnect: true }, { enableAutoPipelining: true }, { enableOfflineQueue: false }])(
      'works with %o',
      async (options) => {
        for (const client of [kept(await open(redis.url, options)), kept(await openCluster(cluster.urls, options))]) {
          const { limiter, events } = limiterOn(client);
          const decisions = await atOnce(50, (i) => limiter.consume(`${i}`));
          expect(events).toEqual([]);
          expect(decisions).toMatchObject(Array(50).fill(DECIDED));
        }
      },
    );
  });

  it('of ioredis is not connected again once its owner has closed it', async () => {
    const client = new Redis(redis.url);
    const { limiter, used } = limiterOn(client, { timeoutMs: 100 });
    await used('a');
    client.disconnect();
    expect((await limiter.consume('a')).source).toBe('fallback');
    expect(client.status).toBe('end');
  });

  it('of node-redis is used once its owner has connected it', async () => {
    const client = createClient({ url: redis.url });
    const { limiter, events, used } = limiterOn(client, {});
    expect((await limiter.consume('a')).source).toBe('fallback');
    expect(events[0].error.message).toBe('Redis: the client is closed. Call its connect().');
    await client.connect();
    expect(await used('a')).toBe(1);
    client.destroy();
  });

  it('of node-redis may be a pool or a Sentinel client', async () => {
    const group = forTest(await startSentinel('a', 'b'));
    const sentinel = createSentinel({ name: 'main', sentinelRootNodes: [{ host: '127.0.0.1', port: group.port }] });
    for (const client of [createClientPool({ url: redis.url }), sentinel]) {
      await client.on('error', () => {}).connect();
      expect(await limiterOn(client).limiter.consume('a')).toMatchObject(DECIDED);
      await client.destroy();
    }
  });
});
