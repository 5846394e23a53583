// The books on real servers, whose instances are killed and whose network fails.
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { builtRelease, RELEASES } from '../../scripts/release.js';
import { calendarQuota, createLimiter } from '../../src/index.js';
import { startRelay } from '../remote/relay.js';
import { expectBalanced } from '../stores/contract/books-properties.js';
import { atOnce, inTurn } from '../stores/contract/calls.js';
import { startPostgres } from '../support/postgres.js';
import { eventually, scratchFolder, startScript } from '../support/processes.js';
import { describeWith } from '../support/programs.js';
import { startRedis } from '../support/redis.js';
import { STORES } from './stores.js';

const FEB = Date.UTC(2030, 1);
const limits = calendarQuota({ limit: 50, per: 'month', overage: 'unlimited', keep: 3 });

function joinFleet(kind, address, time) {
  const store = STORES[kind].open(address, () => time.now);
  onTestFinished(() => store.close());
  return createLimiter({ name: 'api', limits, store, timeoutMs: 5000, onEvent() {} });
}

async function started(start) {
  const server = await start();
  onTestFinished(() => server.stop());
  return server;
}

const SERVERS = [
  ['redis', ['redis-server'], startRedis],
  ['postgres', ['postgres'], startPostgres],
  ['sqlite', [], () => ({ url: join(scratchFolder(), 'counts.db'), stop() {} })],
];

for (const [kind, needs, start] of SERVERS) {
  describeWith(needs, `every unit is accounted for on ${kind}`, () => {
    it('when instances are killed in mid-step, in two months', async () => {
      const { url } = await started(start);
      const time = { now: FEB - 1 };
      const limiter = joinFleet(kind, url, time);
      let steps = 0;
      for (time.now of [FEB - 1, FEB]) {
        const spender = startScript('test/books/spender.ts', [kind, url, `${time.now}`]);
        const stepsOf = () => spender.output().match(/step/g)?.length ?? 0;
        await eventually(async () => (await limiter.grant('a', 40, { id: '3' })) !== undefined && stepsOf() >= 40);
        await spender.stop('SIGKILL');
        steps += stepsOf();
      }
      const { history } = await expectBalanced(limiter, 'a', { granted: 400 });
      // Each was killed before a step, after its charge of 5, or after its settlement at 2.
      expect([0, 2, 4, 5, 7, 10]).toContain(history[0].used + history[1].used - 2 * steps);
    }, 60_000);

    if (kind === 'sqlite') return;
    it('when the network is down across a month end', async () => {
      const server = await started(start);
      const relay = await started(() => startRelay(server.port));
      const time = { now: FEB - 1000 };
      const fleet = [1, 2].map(() => joinFleet(kind, server.url.replace(`:${server.port}`, `:${relay.port}`), time));
      const spend = (calls) => atOnce(calls, (i) => fleet[i % 2].consume('a'));
      await atOnce(2, (i) => fleet[i].grant('a', 100, { id: 'pack' }));
      await spend(60);
      relay.stop();
      const [refunded] = await spend(20);
      time.now = FEB;
      await fleet[0].refund(refunded);
      await spend(6);
      await started(() => startRelay(server.port, relay.port));
      const reader = joinFleet(kind, server.url, time);
      await eventually(async () => {
        // The breakers go by the injected clock.
        time.now += 500;
        return expectBalanced(reader, 'a', { granted: 100, admitted: 85 });
      });
      expect(await reader.history('a')).toMatchObject([{ used: 6 }, { used: 79, fromGrants: 29 }]);
    }, 60_000);
  });
}

describeWith(['redis-server'], 'Redis', () => {
  it('is given back the books after kill -9', async () => {
    const redis = await startRedis();
    const time = { now: FEB - 1000 };
    const fleet = [1, 2].map(() => joinFleet('redis', redis.url, time));
    await Promise.all(['pack', 'refunded'].map((id) => fleet[0].grant('a', 100, { id })));
    await inTurn(70, (i) => fleet[i % 2].consume('a'));
    time.now = FEB;
    await fleet[1].override('a', 5);
    await fleet[0].revoke('a', 'refunded');
    await inTurn(8, (i) => fleet[i % 2].consume('a'));
    const before = await Promise.all([fleet[1].history('a'), fleet[1].grants('a'), fleet[1].usage('a')]);
    expect(await redis.command('PTTL', 'sluicegate:api:a')).toBe(-1);
    await redis.stop();
    time.now += 1000;
    await started(() => startRedis([], redis.port));
    const reader = joinFleet('redis', redis.url, time);
    await eventually(async () => {
      expect(await Promise.all([reader.history('a'), reader.grants('a'), reader.usage('a')])).toEqual(before);
      return true;
    });
  }, 60_000);

  it('refuses a grant if it may evict any key', async () => {
    const { url } = await started(() => startRedis(['--maxmemory', '50mb', '--maxmemory-policy', 'allkeys-lru']));
    await expect(joinFleet('redis', url, { now: FEB }).grant('a', 1, { id: 'x' })).rejects.toThrow('may evict');
  });

  it('shares a record with 0.2.0, which keeps the books and does not read them', async () => {
    const { url } = await started(startRedis);
    const folder = builtRelease(RELEASES.find(({ version }) => version === '0.2.0').commit);
    const [code, { redisStore }] = await Promise.all(
      ['index.js', 'stores/redis/index.js'].map((file) => import(join(folder, 'dist/esm', file))),
    );
    const time = { now: FEB - 1000 };
    const store = redisStore({ url, clock: () => time.now });
    onTestFinished(() => store.close());
    const old = code.createLimiter({
      name: 'api',
      store,
      timeoutMs: 5000,
      limits: code.calendarQuota({ limit: 50, per: 'month', overage: 10 }),
    });
    const today = joinFleet('redis', url, time);
    await old.consume('a', 40);
    expect(await today.history('a')).toMatchObject([{ start: Date.UTC(2030, 0), limit: 50, used: 40 }]);
    await today.grant('a', 100, { id: 'pack' });
    await today.consume('a');
    expect([(await old.consume('a', 19)).allowed, (await old.consume('a')).allowed]).toEqual([true, false]);
    expect(await today.usage('a')).toMatchObject([{ used: 60, credit: 90 }]);
    time.now = FEB;
    await old.consume('a');
    expect(await today.history('a')).toMatchObject([{ used: 1 }]);
    await old.reset('a');
    expect(await today.grants('a')).toEqual([]);
  }, 120_000);
});
