import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished, vi } from 'vitest';
import { redisStore } from '../../src/stores/redis/index.js';
import { startWatchedGateway } from '../support/admin.js';
import { startMemcached } from '../support/memcached.js';
import { startPostgres } from '../support/postgres.js';
import { eventually, freePort, scratchFolder } from '../support/processes.js';
import { describeWith } from '../support/programs.js';
import { startRedis } from '../support/redis.js';
import { startCluster, startSentinel } from '../support/redis-groups.js';
import { containing, useDashboard } from './page.js';

const ADA = { 'x-id': 'ada' };
const RULES = `
storeTimeout: 5s
rules:
  - { name: api, limits: [2/h], ban: { after: 2, within: 1h, for: 1d } }
  - { name: trial, shadow: true, limits: [1/h] }`;

async function forTest(starting) {
  const server = await starting;
  onTestFinished(() => server.stop());
  return server;
}

const sentinelSettings = ({ url }) => ({ sentinel: { name: 'main', urls: url }, username: 'app', password: 'one' });

const STORES = [
  ['Memcached', 'Memcached', ['memcached'], async () => (await forTest(startMemcached())).url],
  ['Cluster', 'Redis', ['redis-server'], async () => ({ cluster: (await forTest(startCluster())).urls })],
  ['Sentinel', 'Redis', ['redis-server'], async () => sentinelSettings(await forTest(startSentinel('one', 'two')))],
  ['PostgreSQL', 'PostgreSQL', ['postgres'], async () => (await forTest(startPostgres())).url],
  ['SQLite', 'SQLite', [], async () => `sqlite:${join(scratchFolder(), 'counts.db')}`],
];

describeWith(['chromium'], 'the dashboard and the admin API', () => {
  const open = useDashboard();

  for (const [name, shownName, programs, startStore] of STORES) {
    describeWith(programs, `on ${name}`, () => {
      it("lift, on one instance's page, a ban from another, and block and reset for both", async () => {
        const folder = scratchFolder();
        const limits = 'domain: edge\ndescriptors: [{ key: user, rate_limit: { unit: hour, requests_per_unit: 1 } }]';
        writeFileSync(join(folder, 'envoy.yaml'), limits);
        const file = `store: ${JSON.stringify(await startStore())}\nservice: { listen: 0, envoy: ${folder}/envoy.yaml }${RULES}`;
        const [one, other] = [await startWatchedGateway(file), await startWatchedGateway(file)];
        // An instance remembers a refusal for a second.
        const sendLater = (count) => {
          one.time.now += 1001;
          other.time.now += 1001;
          return other.send(count, ADA);
        };
        expect(await sendLater(4)).toEqual([200, 200, 429, 429]);
        await eventually(async () => (await other.call('/api/dashboard')).body.totals.shadowed === 1);
        expect((await other.call('/api/dashboard')).body.totals).toMatchObject({ admitted: 2, refused: 2 });

        const { shows, lookUp, act, faults } = await open(one.url('admin'));
        await shows('#checks > :first-child dd', shownName, containing('Healthy'));
        await lookUp('ada');
        await shows('#admitted, #standings .count', '0', 'Blocked', '1 of 1 used');
        await act('Unblock');
        await shows('#client-message', containing('Lifted the block of client:ada under api.'));
        expect((await other.call('/api/client?client=ada')).body).toMatchObject({
          rules: [{ blocked: false, source: 'store' }, { blocked: false }],
          usage: [{ used: 2 }, { used: 1 }],
        });

        await one.call('/api/client/reset', { client: 'ada' });
        expect(await sendLater(1)).toEqual([200]);
        await one.call('/api/client/block', { client: 'ada', duration: '1h' });
        expect(await sendLater(1)).toEqual([429]);

        const body = JSON.stringify({ domain: 'edge', descriptors: [{ entries: [{ key: 'user', value: 'bob' }] }] });
        const ask = async ({ url }) => (await fetch(`${url('service')}/json`, { method: 'POST', body })).status;
        expect([await ask(other), await ask(one)]).toEqual([200, 429]);
        const [{ key }] = (await one.call('/api/dashboard')).body.mostRefused;
        await one.call('/api/client/reset', { client: key });
        expect([await ask(other), faults]).toEqual([200, []]);
      });
    });
  }

  it('let clients age out of the lists and the totals', async () => {
    vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
    onTestFinished(() => vi.useRealTimers());
    const { url, send, call } = await startWatchedGateway(RULES);
    await send(3, ADA);
    vi.advanceTimersByTime(299_000);
    await send(1, { 'x-id': 'bob' });
    expect((await call('/api/dashboard')).body.busiest.map(({ key }) => key)).toEqual(['client:ada', 'client:bob']);
    vi.advanceTimersByTime(2000);
    const { shows } = await open(url('admin'));
    await shows('#admitted, #refused, .ranking li', '1', '0', 'client:bob 1');
  });

  describeWith(['redis-server'], 'in an outage', () => {
    const isBreakerOpen = async ({ call }) => /^sluicegate_store_breaker_open 1/m.test((await call('/metrics')).body);

    it('show a store that is down from the start, with the onStoreFailure in force', async () => {
      const gateway = await startWatchedGateway(`
store: redis://127.0.0.1:${await freePort()}
onStoreFailure: allow
rules: [{ name: api, limits: [2/h] }, { name: login, limits: [2/h], onStoreFailure: deny }]`);
      const { shows } = await open(gateway.url('admin'));
      const policies =
        'onStoreFailure is allow: requests pass and are counted later. Under login it is deny: requests get 503.';
      await shows('#banners li, #checks > :first-child .note', containing(policies), 'Down');
      expect(await isBreakerOpen(gateway)).toBe(true);
    });

    it("find that one node of an idle Cluster has stopped, while a library's store sends nothing", async () => {
      const [cluster, redis] = await Promise.all([forTest(startCluster()), forTest(startRedis())]);
      const store = redisStore({ url: redis.url });
      onTestFinished(() => store.close());
      const gateway = await startWatchedGateway(`store: { cluster: ${cluster.urls[0]} }\nrules: []`);
      const { shows } = await open(gateway.url('admin'));
      await shows('#checks > :first-child .note', 'Healthy');
      await cluster.primaries[2].stop();
      await shows('#checks > :first-child .note', 'Down');
      expect(await isBreakerOpen(gateway)).toBe(true);
      expect(await redis.command('info', 'commandstats')).not.toContain('eval');
    });

    it('leave nothing behind of a change that failed', async () => {
      const redis = await forTest(startRedis());
      const { url, send, call } = await startWatchedGateway(
        `store: ${redis.url}\nrules: [{ name: api, limits: [2/h] }]`,
      );
      await redis.stop();
      expect(await send(1, ADA)).toEqual([200]);
      const { shows, lookUp, act } = await open(url('admin'));
      await lookUp('ada');
      await shows('#standings .count', 'Not known');
      await act('Block');
      await shows('#client-message.refused', containing('The store did not confirm the change'));
      expect(await send(2, ADA)).toEqual([200, 429]);
      expect((await call('/api/client/reset', { client: 'ada' })).status).toBe(503);
      expect(await send(1, ADA)).toEqual([429]);
    });
  });
});
