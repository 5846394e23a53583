import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { accountOf } from '../../src/accounts/account.js';
import { eventually, freePort } from '../support/processes.js';
import { describeWith } from '../support/programs.js';
import { startRedis } from '../support/redis.js';
import { digest } from '../support/rules.js';
import { send, startFleet } from './fleet.js';

const HOUR = 3_600_000;
const log = (limit, window = '1h') => `{ algorithm: sliding-log, limit: ${limit}, window: ${window} }`;

describeWith(['redis-server'], 'two gateways on Redis', () => {
  let redis;
  beforeAll(async () => {
    redis = await startRedis();
  });
  afterAll(() => redis?.stop());
  const fleetOn = (rules) => startFleet(redis.url, rules);

  describe('who is calling', () => {
    const plans = (tier, more = '') => `${more}
clients:
  regionHeader: X-Region
  idHeader: X-User
  tierHeader: X-Tier
  keys:
    - { id: acme, tier: ${tier}, sha256: ${digest('secret-one')} }
    - { id: acme, tier: ${tier}, sha256: ${digest('secret-two')} }
    - { id: globex, tier: pro, sha256: ${digest('secret-three')} }
rules:
  - name: api
    limits: ${log(2)}
    overrides: [{ client: globex, limits: ${log(9)} }, { tier: pro, limits: ${log(6)} }, { region: IN, limits: ${log(4)} }]`;

    test("a client's keys share its count, in either header, and an override can name it", async () => {
      const { tally } = await fleetOn(plans('pro'));
      expect(await tally(4, '/', { 'x-api-key': 'secret-one' })).toEqual({ 200: 4 });
      expect(await tally(4, '/', { authorization: 'Bearer secret-two' })).toEqual({ 200: 2, 429: 2 });
      expect(await tally(12, '/', { 'x-api-key': 'secret-three' })).toEqual({ 200: 9, 429: 3 });
    });

    test('made-up keys are one client', async () => {
      const { call } = await fleetOn(plans('pro'));
      const responses = await Promise.all(['a', 'b', 'c', 'd'].map((key) => call('/', { 'x-api-key': key })));
      expect(responses.map(({ status }) => status).sort()).toEqual([200, 200, 429, 429]);
    });

    test('a raw key reaches neither Redis nor a log', async () => {
      const byHeaders = '\n  - { name: key, by: [header:X-API-Key, header:Authorization], limits: 9/h }';
      const { tally, gateways } = await fleetOn(plans('free') + byHeaders);
      await tally(3, '/', { 'x-api-key': 'secret-one', authorization: 'Bearer secret-token' });
      await eventually(() => gateways.flatMap(({ logs }) => logs).filter(({ status }) => status).length === 3);
      const written = JSON.stringify([await redis.command('KEYS', '*'), gateways.map(({ logs }) => logs)]);
      expect(written).toContain(digest('secret-one').slice(0, 32));
      expect(written).not.toContain('secret-');
    });

    test('region, id and tier headers are believed only from a trusted proxy', async () => {
      const { call, rewrite } = await fleetOn(plans('pro'));
      const claims = [{ 'x-region': 'IN' }, { 'x-tier': 'pro' }, { 'x-user': 'globex' }];
      const quotas = () =>
        Promise.all(claims.map(async (claim) => (await call('/', claim)).headers['x-ratelimit-limit']));
      expect(await quotas()).toEqual(['2', '2', '2']);
      await rewrite(plans('pro', 'trustedProxies: loopback'));
      expect(await quotas()).toEqual(['4', '6', '9']);
    });

    test('exempt and blocked lists', async () => {
      const lists = 'trustedProxies: loopback\nexempt: [192.0.2.0/24, acme]\nblocked: [198.51.100.7, globex]';
      const { call, tally, api } = await fleetOn(plans('free', lists));
      expect(await tally(5, '/', { 'x-forwarded-for': '192.0.2.9' })).toEqual({ 200: 5 });
      expect(await tally(5, '/', { 'x-api-key': 'secret-one' })).toEqual({ 200: 5 });
      for (const caller of [{ 'x-forwarded-for': '198.51.100.7' }, { 'x-api-key': 'secret-three' }]) {
        const { status, headers, body } = await call('/', caller);
        expect([status, headers['retry-after'], body.detail]).toEqual([
          429,
          undefined,
          'This client is blocked. Waiting will not help.',
        ]);
      }
      expect(api.seen.length).toBe(10);
    });

    test('a client whose plan changes keeps its count', async () => {
      const { tally, rewrite } = await fleetOn(plans('free'));
      expect(await tally(3, '/', { 'x-api-key': 'secret-one' })).toEqual({ 200: 2, 429: 1 });
      await rewrite(plans('pro'));
      expect(await tally(6, '/', { 'x-api-key': 'secret-one' })).toEqual({ 200: 4, 429: 2 });
    });
  });

  describe('what they may use', () => {
    test('every spelling of a path is one count', async () => {
      const { call } = await fleetOn(`rules: [{ name: login, match: { path: /login }, limits: ${log(9)} }]`);
      const remaining = [];
      for (const path of ['/login', '/LOGIN', '/login/', '/login?x=1', '/x/../%6Cogin', '/other']) {
        remaining.push((await call(path)).headers['x-ratelimit-remaining']);
      }
      expect(remaining).toEqual(['8', '7', '6', '5', '4', undefined]);
    });

    test('a calendar quota starts again at local midnight, on a day of 23 hours', async () => {
      const quota = '{ algorithm: calendar-quota, limit: 3, per: day, timeZone: America/New_York }';
      const { call, tally, time } = await fleetOn(
        `rules: [{ name: daily, limits: ${quota}, message: Come back tomorrow. }]`,
      );
      time.now = Date.parse('2030-03-10T00:00:00-05:00');
      expect(await tally(5)).toEqual({ 200: 3, 429: 2 });
      const { headers, body } = await call();
      expect([headers['retry-after'], body.detail]).toEqual([`${23 * 3600}`, 'Come back tomorrow.']);
      time.now += 23 * HOUR - 1;
      expect(await tally(2)).toEqual({ 429: 2 });
      time.now += 1;
      expect(await tally(5)).toEqual({ 200: 3, 429: 2 });
    });

    test('countStatuses counts only failures, and is exact under parallel attempts', async () => {
      const { call, tally, remaining } = await fleetOn(
        `rules: [{ name: login, countStatuses: 401, limits: ${log(5)} }]`,
      );
      for (let i = 0; i < 8; i++) {
        expect((await call()).status).toBe(200);
        await eventually(async () => (await remaining()) === 5);
      }
      expect(await tally(40, '/', { 'x-status': 401 })).toEqual({ 401: 5, 429: 35 });
    });

    test('a ban holds on every server, and refusals do not extend it', async () => {
      const rules = `rules: [{ name: api, limits: ${log(1, '1m')}, ban: { after: 3, within: 1m, for: 1h } }]`;
      const { call, tally, time } = await fleetOn(rules);
      const waits = [];
      for (let i = 0; i < 5; i++) waits.push((await call()).headers['retry-after']);
      expect(waits).toEqual([undefined, '60', '60', '3600', '3600']);
      time.now += HOUR - 1000;
      expect(await tally(10)).toEqual({ 429: 10 });
      expect((await call()).body.type).toMatch(/abnormal-usage-detected$/);
      time.now += 1000;
      expect((await call()).status).toBe(200);
    });

    test('a block made on one server holds on both, until it is lifted', async () => {
      const { tally, time, ruleSet } = await fleetOn(`rules: [{ name: api, limits: ${log(9)} }]`);
      const [{ policy, key }] = accountOf(ruleSet(), '127.0.0.1').counts;
      await ruleSet().engine.block(policy, key, HOUR);
      expect(await tally(4)).toEqual({ 429: 4 });
      await ruleSet().engine.block(policy, key, 0);
      time.now += 1000;
      expect(await tally(4)).toEqual({ 200: 4 });
    });

    test('a slot is freed when the response ends or the client leaves', async () => {
      const { call, tally, api, remaining } = await fleetOn(
        'rules: [{ name: busy, limits: { algorithm: concurrency, limit: 2, ttl: 1h } }]',
      );
      const departure = new AbortController();
      const staying = call('/', { 'x-hold': 1 });
      await eventually(() => api.held.length === 1);
      const leaving = call('/', { 'x-hold': 1, signal: departure.signal }).catch((error) => error.name);
      await eventually(() => api.held.length === 2);
      expect(await tally(4)).toEqual({ 429: 4 });
      departure.abort();
      await eventually(async () => (await remaining()) === 1);
      api.held[0]();
      expect([(await staying).status, await leaving]).toEqual([200, 'AbortError']);
      await eventually(async () => (await remaining()) === 2);
    });

    test('a lease saves trips to Redis, and admits no more than the limit', async () => {
      const { tally, gateways } = await fleetOn(
        'rules: [{ name: api, lease: 20, limits: { capacity: 150, refill: 1/h } }]',
      );
      const sources = new Set();
      gateways[0].runtime.onOutcome((_charge, _outcome, { source }) => sources.add(source));
      let admitted = 0;
      for (let i = 0; i < 20; i++) admitted += (await tally(10))[200] ?? 0;
      expect([admitted, sources.has('lease')]).toEqual([150, true]);
    });

    test("without Redis, the strictest rule's policy decides", async () => {
      const rules = `onStoreFailure: allow
rules:
  - { name: api, limits: ${log(1)} }
  - { name: login, match: { path: /login }, limits: ${log(1)}, onStoreFailure: deny }`;
      const { call, tally } = await startFleet(`redis://127.0.0.1:${await freePort()}`, rules, {
        storeTimeout: '250ms',
      });
      expect(await tally(4)).toEqual({ 200: 4 });
      const { status, headers, body } = await call('/login');
      expect([status, body.status, headers['retry-after'], headers.ratelimit]).toEqual([503, 503, '1', undefined]);
    });
  });

  describe('at the limit', () => {
    const delay = (more) => `rules: [{ name: pace, action: delay, ${more}, limits: { capacity: 1, refill: 10/s } }]`;

    /** Sends a request to the first gateway, and returns once it is in the line. */
    async function enqueue({ gateways: [gateway], ruleSet }, path, options?) {
      const { engine } = ruleSet();
      const hasJoined = new Promise((joined) => {
        engine.wait = (...args) => {
          delete engine.wait;
          joined();
          return engine.wait(...args);
        };
      });
      const response = send(gateway.url(), path, options);
      await hasJoined;
      return { response };
    }

    test("delay releases requests in order, at the limit's pace", async () => {
      const fleet = await fleetOn(delay('maxWait: 1s'));
      const { api, time, call } = fleet;
      await call('/0');
      const queued = [await enqueue(fleet, '/1'), await enqueue(fleet, '/2'), await enqueue(fleet, '/3')];
      for (const [i, { response }] of queued.entries()) {
        time.now += 100;
        expect((await response).status).toBe(200);
        expect(api.seen).toEqual(['/0', '/1', '/2', '/3'].slice(0, i + 2));
      }
    });

    test.each([
      ['cannot make its deadline', 'maxWait: 150ms', 429],
      ['finds the queue full', 'maxQueue: 1', 503],
    ])('one that %s is refused at once', async (_, more, status) => {
      const fleet = await fleetOn(delay(more));
      await fleet.call();
      const [first, second] = [await enqueue(fleet), await enqueue(fleet)];
      expect((await second.response).status).toBe(status);
      fleet.time.now += 100;
      expect((await first.response).status).toBe(200);
    });

    test('one that is aborted costs nothing', async () => {
      const fleet = await fleetOn(delay('maxWait: 1s'));
      await fleet.call('/0');
      const departure = new AbortController();
      const [leaving, staying] = [await enqueue(fleet, '/1', { signal: departure.signal }), await enqueue(fleet, '/2')];
      departure.abort();
      await expect(leaving.response).rejects.toThrow('aborted');
      await eventually(() => fleet.gateways[0].logs.some((line) => JSON.stringify(line).includes('"/1"')));
      fleet.time.now += 100;
      expect([(await staying.response).status, fleet.api.seen]).toEqual([200, ['/0', '/2']]);
    });

    test('a client can neither forge nor clear the flag', async () => {
      const { call } = await fleetOn(`rules: [{ name: soft, action: flag, limits: ${log(1)} }]`);
      const flagsOf = async (headers) =>
        Object.entries((await call('/', headers)).body).filter(([name]) => /exceeded/.test(name));
      expect(await flagsOf({ 'X-RateLimit-Exceeded': 'forged', X_RateLimit_Exceeded: 'forged' })).toEqual([]);
      for (const headers of [{}, { 'X-RateLimit-Exceeded': '' }, { connection: 'close, X-RateLimit-Exceeded' }]) {
        expect(await flagsOf(headers)).toEqual([['x-ratelimit-exceeded', 'soft']]);
      }
    });

    test('a shadow rule is counted and reported, and changes nothing', async () => {
      const { call, outcomes } = await fleetOn(`rules: [{ name: trial, shadow: true, limits: ${log(2)} }]`);
      const responses = await Promise.all(Array.from({ length: 5 }, () => call()));
      expect(responses.map(({ status }) => status)).toEqual([200, 200, 200, 200, 200]);
      expect(JSON.stringify(responses)).not.toMatch(/ratelimit/i);
      await eventually(() => outcomes.length === 5);
      expect(outcomes.sort()).toEqual([...Array(2).fill('trial allowed'), ...Array(3).fill('trial shadowed')]);
    });
  });
});
