import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { eventually, start } from '../support/processes.js';
import { describeWith } from '../support/programs.js';
import { startRedis } from '../support/redis.js';
import { START } from '../support/rules.js';
import { startServer, startServerProcess } from '../support/server.js';
import { balancer, send, startApi } from './fleet.js';

// A busy machine must not send these to the fallback.
const RULES = `${readFileSync('examples/plans/rules.yaml', 'utf8')}storeTimeout: 20s\n`;

describeWith(['redis-server'], 'on Redis', () => {
  let redis;
  beforeAll(async () => {
    redis = await startRedis();
  });
  afterAll(() => redis?.stop());

  test('the three-tier rules do what they say', async () => {
    const api = await startApi();
    for (const [name, value] of Object.entries({ REDIS_URL: redis.url, PORT: '0', UPSTREAM: api.url }))
      vi.stubEnv(name, value);
    const time = { now: START };
    const gateways = [
      await startServer(RULES, { clock: () => time.now }),
      await startServer(RULES, { clock: () => time.now }),
    ];
    onTestFinished(() => Promise.all([vi.unstubAllEnvs(), ...gateways.map((gateway) => gateway.stop())]));
    const { call, tally } = balancer(gateways.map((gateway) => gateway.url()));
    const [free, pro, enterprise] = ['free', 'pro', 'enterprise'].map((tier) => ({ 'x-api-key': `demo-${tier}` }));

    expect(await tally(12, '/v1/items', free)).toEqual({ 200: 10, 429: 2 });
    expect(await tally(110, '/v1/items', pro)).toEqual({ 200: 100, 429: 10 });
    expect((await call('/v1/items', enterprise)).headers['ratelimit-policy']).toBe('"api";q=1000;w=2');
    expect(await tally(7, '/v1/items', { 'cf-ipcountry': 'NZ' })).toEqual({ 200: 5, 429: 2 });

    time.now += 60_000;
    expect(await tally(5, '/v1/search', free)).toEqual({ 200: 3, 429: 2 });
    const untilFebruary = (Date.parse('2030-02-01T00:00:00-05:00') - time.now) / 1000;
    expect((await call('/v1/items', free)).headers.ratelimit).toContain(
      `"monthly";r=${1000 - 10 - 3 - 1};t=${untilFebruary}`,
    );

    expect(await tally(15, '/login', { method: 'POST', 'x-status': 401 })).toEqual({ 401: 5, 429: 10 });
    const { headers, body } = await call('/login', { method: 'POST' });
    expect([headers['retry-after'], body.detail]).toEqual(['86400', 'Too many failed sign-ins.']);
  });

  test('the program limits requests and tokens together', async () => {
    const program = start(process.execPath, ['examples/plans/tokens.js'], {
      env: { ...process.env, REDIS_URL: redis.url },
    });
    expect(await program.exited).toBe(0);
    expect(
      program.output().replace(/\d+ s\./g, 'N s.'),
    ).toBe(`Up to 800 tokens: used 300 tokens. Left: 3 requests, 700 tokens.
Up to 800 tokens: refused for N s. Left: 3 requests, 700 tokens.
Up to 500 tokens: used 300 tokens. Left: 2 requests, 400 tokens.
Up to 400 tokens: failed, as the prompt is empty. Left: 1 requests, 400 tokens.
Up to 200 tokens: used 100 tokens. Left: 0 requests, 300 tokens.
Up to 100 tokens: refused for N s. Left: 0 requests, 300 tokens.
`);
  });

  test('a slot expires when the gateway that holds it is killed', async () => {
    const api = await startApi();
    const rules = `
store: ${redis.url}
storeTimeout: 20s
gateway: { listen: 0, upstream: "${api.url}" }
rules: [{ name: busy, limits: { algorithm: concurrency, limit: 1, ttl: 3s } }]`;
    const [doomed, survivor] = await Promise.all([startServerProcess(rules), startServer(rules)]);
    onTestFinished(() => Promise.all([doomed.stop(), survivor.stop()]));
    send(doomed.url(), '/', { 'x-hold': 1 }).catch(() => {});
    await eventually(() => api.held.length === 1);
    expect((await send(survivor.url())).status).toBe(429);
    await doomed.stop();
    await eventually(async () => (await send(survivor.url())).status === 200);
  });
});
