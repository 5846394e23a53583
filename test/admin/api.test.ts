import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { startWatchedGateway } from '../support/admin.js';
import { scratchFolder } from '../support/processes.js';

const RULES = `
rules:
  - name: api
    limits: [{ algorithm: token-bucket, capacity: 3, refill: 1/s }]
    overrides: [{ tier: pro, limits: [{ algorithm: token-bucket, capacity: 50, refill: 1/s }] }]
  - { name: trial, shadow: true, match: { path: /search }, limits: [{ algorithm: fixed-window, limit: 1, window: 1m }] }
  - { name: everyone, by: global, limits: [{ algorithm: fixed-window, limit: 1000, window: 1m }] }`;
const ADA = { 'x-id': 'ada' };
const BOB = { 'x-id': 'bob' };

const remainingIn = ({ body }) => Object.fromEntries(body.rules.map(({ rule, limits }) => [rule, limits[0].remaining]));

describe('health checks', () => {
  it('need no token, and answer to any host name', async () => {
    const { call } = await startWatchedGateway(RULES, { admin: '{ listen: 0, token: s3cret }' });
    const headers = { host: 'pod.example.com' };
    expect(await call('/healthz', undefined, { headers })).toMatchObject({ status: 200, body: 'ok\n' });
    expect(await call('/readyz?verbose', undefined, { headers })).toMatchObject({ status: 200, body: 'ready\n' });
    expect(await call('/readyz', undefined, { method: 'HEAD' })).toMatchObject({ status: 200, body: '' });
  });

  it('fail readiness, and not liveness, once the server is stopping', async () => {
    const { call, runtime } = await startWatchedGateway(RULES);
    const { promise: held, release } = hold();
    runtime.onStop(() => held);
    const stopped = runtime.stop({ delayMs: 0, timeoutMs: 20_000 });
    expect([(await call('/readyz')).status, (await call('/healthz')).status]).toEqual([503, 200]);
    release();
    await stopped;
  });

  function hold() {
    let release;
    return { promise: new Promise((resolve) => (release = resolve)), release };
  }
});

describe('looking a client up', () => {
  it('gives its standing under each rule, and charges nothing', async () => {
    const { call, send } = await startWatchedGateway(RULES);
    await send(2, ADA);
    await call('/api/client?client=ada');
    const { body } = await call('/api/client?client=ada&rule=api');
    const limit = { name: expect.any(String), description: expect.stringContaining('token bucket') };
    expect(body.rules).toEqual([
      {
        rule: 'api',
        key: 'client:ada',
        blocked: false,
        source: 'store',
        limits: [{ ...limit, limit: 3, remaining: 1, resetAfterMs: 2000 }],
      },
    ]);
  });

  it.each(['203.0.113.7', '::ffff:203.0.113.7', 'ip:203.0.113.7', ' 203.0.113.7\n'])('finds %j', async (client) => {
    const { call, send } = await startWatchedGateway(RULES);
    await send(1, { 'x-forwarded-for': '203.0.113.7' });
    expect(remainingIn(await call(`/api/client?${new URLSearchParams({ client })}`))).toEqual({ api: 2, trial: 1 });
  });

  it('uses the tier that the client last came with, until the rules change', async () => {
    const { call, send, reload } = await startWatchedGateway(RULES);
    await send(2, { ...ADA, 'x-tier': 'pro' });
    expect(remainingIn(await call('/api/client?client=ada')).api).toBe(48);
    await reload(RULES.replace('capacity: 50', 'capacity: 60'));
    expect(remainingIn(await call('/api/client?client=ada')).api).toBe(1);
  });
});

describe('changing a client', () => {
  it('resets that client alone, and logs it', async () => {
    const { call, send, logs } = await startWatchedGateway(RULES);
    expect([await send(4, ADA), await send(3, BOB)].flat()).toEqual([200, 200, 200, 429, 200, 200, 200]);
    expect(remainingIn(await call('/api/client/reset', { client: 'ada' }))).toEqual({ api: 3, trial: 1 });
    expect([await send(1, ADA), await send(1, BOB)]).toEqual([[200], [429]]);
    expect(remainingIn(await call('/api/client?client=global'))).toEqual({ everyone: 993 });
    expect(logs.find(({ msg }) => msg === 'client reset').counts[0]).toEqual({ rule: 'api', key: 'client:ada' });
  });

  it('keeps to one rule if it is named', async () => {
    const { call, send } = await startWatchedGateway(RULES);
    await send(1, ADA, '/search');
    await call('/api/client/reset', { client: 'ada', rule: 'trial' });
    expect(remainingIn(await call('/api/client?client=ada'))).toEqual({ api: 2, trial: 1 });
  });

  it('blocks for exactly the duration', async () => {
    const { call, send, time } = await startWatchedGateway(RULES);
    const { body } = await call('/api/client/block', { client: 'ada', duration: '15 minutes' });
    expect(body.rules.map(({ blocked }) => blocked)).toEqual([true, true]);
    time.now += 899_999;
    expect([await send(1, ADA), await send(1, BOB)]).toEqual([[429], [200]]);
    time.now += 1;
    expect(await send(1, ADA)).toEqual([200]);
  });

  it('unblocks, and keeps the counts', async () => {
    const { call, send } = await startWatchedGateway(RULES);
    await send(2, ADA);
    await call('/api/client/block', { client: 'ada', duration: '1h' });
    await call('/api/client/unblock', { client: 'ada' });
    expect(await send(2, ADA)).toEqual([200, 429]);
  });

  it('reaches an Envoy descriptor by the key that the dashboard shows', async () => {
    const folder = scratchFolder();
    const limits = 'domain: edge\ndescriptors: [{ key: user, rate_limit: { unit: hour, requests_per_unit: 1 } }]';
    writeFileSync(join(folder, 'envoy.yaml'), limits);
    const { call, url } = await startWatchedGateway('service: { listen: 0, envoy: envoy.yaml }\nrules: []', { folder });
    const body = JSON.stringify({ domain: 'edge', descriptors: [{ entries: [{ key: 'user', value: 'ada' }] }] });
    const ask = async () => (await fetch(`${url('service')}/json`, { method: 'POST', body })).status;
    expect([await ask(), await ask()]).toEqual([200, 429]);
    const [{ rule, key }] = (await call('/api/dashboard')).body.mostRefused;
    expect(rule).toBe('edge.user');
    await call('/api/client/reset', { client: key });
    expect(await ask()).toBe(200);
  });

  it('says what is wrong with a call, and changes nothing', async () => {
    const { call, send } = await startWatchedGateway(RULES);
    await send(3, ADA);
    const cases = [
      ['reset', '{', 400, 'not JSON'],
      ['reset', 'null', 400, 'client, rule'],
      ['reset', '{}', 400, 'Invalid client: undefined'],
      ['reset', '{"client":["ada"]}', 400, 'Invalid client: a list'],
      ['reset', '{"client":"ada","rules":"api"}', 400, '"rules"'],
      ['reset', '{"client":"ada","rule":"apj"}', 404, 'No rule named "apj"'],
      ['reset', `{"client":"ada${' '.repeat(17_000)}"}`, 413, '16 KiB'],
      ['block', '{"client":"bob"}', 400, 'Invalid duration: undefined'],
      ['block', '{"client":"bob","duration":60}', 400, 'as in 60s'],
      ['ban', '{"client":"bob"}', 404, 'nothing at this path'],
    ];
    for (const [action, body, status, detail] of cases) {
      const answer = await call(`/api/client/${action}`, undefined, { method: 'POST', body });
      expect(answer.body).toMatchObject({ status, detail: expect.stringContaining(detail) });
    }
    expect(await call('/api/client/reset?client=ada')).toMatchObject({ status: 405, headers: { allow: 'POST' } });
    expect([await send(1, ADA), await send(1, BOB)]).toEqual([[429], [200]]);
  });
});

describe("the dashboard's figures", () => {
  it('rank clients, and keep shadow results apart', async () => {
    const { call, send } = await startWatchedGateway(RULES);
    await send(5, ADA);
    await send(2, BOB, '/search');
    const { body } = await call('/api/dashboard');
    expect(body.totals).toEqual({ admitted: 5, refused: 2, shadowed: 1, exempt: 0 });
    expect(body.busiest).toEqual([
      { key: 'client:ada', count: 5 },
      { key: 'client:bob', count: 2 },
    ]);
    expect(body.mostRefused).toEqual([{ key: 'client:ada', count: 2, rule: 'api', reason: 'limit' }]);
    expect(body.mostShadowed).toEqual([{ key: 'client:bob', count: 1, rule: 'trial', reason: 'limit' }]);
    expect(body.rules[1]).toMatchObject({ scope: '/search · by client', totals: { admitted: 1, shadowed: 1 } });
  });

  it('count a client once under a rule of several parts, and name who met a global limit', async () => {
    const { call, send } = await startWatchedGateway(`
rules:
  - { name: item, match: { path: /items/:id }, by: [client, param:id], limits: [9/h] }
  - { name: everyone, by: global, limits: [2/h] }`);
    for (const path of ['/items/1', '/items/2', '/about']) await send(1, ADA, path);
    expect((await call('/api/dashboard')).body).toMatchObject({
      busiest: [{ key: 'client:ada', count: 3 }],
      mostRefused: [{ key: 'client:ada', count: 1, rule: 'everyone' }],
    });
    const { usage } = (await call('/api/client?client=ada')).body;
    expect(usage.map(({ key, used }) => `${key} ${used}`)).toEqual([
      'client:ada param:id=1 1',
      'client:ada param:id=2 1',
    ]);
  });

  it('count each call to the decision service once', async () => {
    const { call, url } = await startWatchedGateway(`service: { listen: 0 }${RULES}`);
    const body = JSON.stringify(['api', 'trial', 'everyone'].map((rule) => ({ rule, key: 'ada' })));
    for (let i = 0; i < 4; i++) await fetch(`${url('service')}/v1/check`, { method: 'POST', body });
    expect((await call('/api/dashboard')).body).toMatchObject({
      totals: { admitted: 3, refused: 1, shadowed: 2 },
      busiest: [{ key: 'client:ada', count: 4 }],
    });
  });

  it("give each rule's limits, overrides and ban in words", async () => {
    const ban = 'ban: { after: 10, within: 1h, for: 24h }';
    const { call } = await startWatchedGateway(
      `rules: [{ name: a, limits: [5/m], overrides: [{ tier: pro, limits: unlimited }], ${ban} }]`,
    );
    expect((await call('/api/dashboard')).body.rules[0].terms).toEqual([
      { limits: '5 per 1m (rolling window)' },
      { when: 'tier pro', limits: 'unlimited' },
      { when: '10 refusals within 1h', limits: 'banned for 1d' },
    ]);
  });

  it('are not gathered with metrics: false, while the rest works', async () => {
    const { call, send } = await startWatchedGateway(RULES, { admin: '{ listen: 0, metrics: false }' });
    await send(1, ADA);
    expect((await call('/api/dashboard')).body).toMatchObject({ isCounting: false, totals: { admitted: 0 } });
    expect((await call('/metrics')).status).toBe(404);
    expect(remainingIn(await call('/api/client?client=ada')).api).toBe(2);
  });

  it('come with no burst route outside the demo', async () => {
    const { call } = await startWatchedGateway(RULES);
    expect((await call('/api/demo', {})).status).toBe(404);
  });
});

it('lists more usage than is written in one turn, whole and heaviest first', async () => {
  const { call, url } = await startWatchedGateway('service: { listen: 0 }\nrules: [{ name: api, limits: 5000/h }]');
  const costs = Array.from({ length: 2100 }, (_, i) => 2100 - i);
  for (let from = 0; from < costs.length; from += 100) {
    const checks = costs.slice(from, from + 100).map((cost) => ({ rule: 'api', key: `user-${cost}`, cost }));
    await (await fetch(`${url('service')}/v1/check`, { method: 'POST', body: JSON.stringify(checks) })).text();
  }
  expect((await call('/api/usage')).body.map(({ used }) => used)).toEqual(costs);
});
