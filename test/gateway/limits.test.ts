import { once } from 'node:events';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { eventually, freeze } from '../support/processes.js';
import { describeWith } from '../support/programs.js';
import { startRedis } from '../support/redis.js';
import { startServerProcess } from '../support/server.js';
import { connectTo, open, rulesFor, START, send, startApi, startGateway } from './setup.js';

const oneRule = (keys) => `rules: [{ name: api, ${keys} }]`;

async function statusesOf(gateway, requests) {
  const statuses = [];
  for (const { path, ...options } of requests) statuses.push((await gateway.send(path, options)).status);
  return statuses;
}

describe('the gateway', () => {
  test('refuses with a Retry-After that works, and a problem that names the limit and the contact', async () => {
    const rules = `contact: https://example.com/help\n${oneRule('limits: [{ algorithm: token-bucket, capacity: 1, refill: 1/10s }]')}`;
    const gateway = await startGateway({ rules });
    await gateway.send();
    gateway.clock.now += 600;
    const { status, headers, body } = await gateway.send();
    expect(status).toBe(429);
    expect(headers).toMatchObject({
      'retry-after': '10',
      'cache-control': 'no-store',
      'content-type': 'application/problem+json',
    });
    expect(JSON.parse(body)).toMatchObject({
      status: 429,
      contact: 'https://example.com/help',
      'violated-policies': ['api'],
    });
    gateway.clock.now += 9000;
    expect(await gateway.statuses(1)).toEqual([429]);
    gateway.clock.now += 1000;
    expect(await gateway.statuses(1)).toEqual([200]);
    expect(gateway.api.seen).toHaveLength(2);
  });

  test('describes the limit that binds', async () => {
    const limits = 'limits: [100000/day, { algorithm: fixed-window, limit: 5, window: 1m }]';
    const gateway = await startGateway({ rules: oneRule(limits) });
    await gateway.statuses(5);
    expect((await gateway.send()).headers).toMatchObject({
      'x-ratelimit-limit': '5',
      'x-ratelimit-remaining': '0',
      'x-ratelimit-reset': `${START / 1000 + 60}`,
    });
  });

  test('ignores X-Forwarded-For from a peer that is not trusted, and warns once', async () => {
    const gateway = await startGateway({ rules: oneRule('limits: 1/min') });
    const requests = ['203.0.113.1', '203.0.113.2'].map((address) => ({ headers: { 'x-forwarded-for': address } }));
    expect(await statusesOf(gateway, requests)).toEqual([200, 429]);
    expect(gateway.logs.filter(({ level }) => level === 'warn')).toMatchObject([
      { msg: expect.stringContaining('trustedProxies') },
    ]);
  });

  test('counts an address from a trusted proxy as one client, whatever its port', async () => {
    const gateway = await startGateway({ rules: `trustedProxies: 127.0.0.1\n${oneRule('limits: 1/min')}` });
    const addresses = ['203.0.113.7:50001', '203.0.113.7:50002', '203.0.113.8:50001'];
    expect(
      await statusesOf(
        gateway,
        addresses.map((address) => ({ headers: { 'x-forwarded-for': address } })),
      ),
    ).toEqual([200, 429, 200]);
  });

  test('counts made-up API keys by address', async () => {
    const gateway = await startGateway({ rules: `clients: { apiKeyHeader: X-API-Key }\n${oneRule('limits: 2/min')}` });
    expect(
      await statusesOf(
        gateway,
        ['a', 'b', 'c'].map((key) => ({ headers: { 'x-api-key': key } })),
      ),
    ).toEqual([200, 200, 429]);
  });

  test('gives every spelling of a path one count, and forwards each as it came', async () => {
    const paths = ['/login', '/LOGIN', '/login/', '/login?x=1', '/%6Cogin', '//login', '/a/../login'];
    const gateway = await startGateway({ rules: oneRule(`match: { path: /login }, limits: ${paths.length}/min`) });
    const statuses = await statusesOf(
      gateway,
      [...paths, '/login', '/other'].map((path) => ({ path })),
    );
    expect(statuses).toEqual([...paths.map(() => 200), 429, 200]);
    expect(gateway.api.seen.map(({ url }) => url)).toEqual([...paths, '/other']);
  });

  test('charges HEAD once, to a rule for GET', async () => {
    const gateway = await startGateway({ rules: oneRule('match: { method: GET }, limits: 2/min') });
    expect(
      await statusesOf(
        gateway,
        ['GET', 'HEAD', 'HEAD', 'POST'].map((method) => ({ method })),
      ),
    ).toEqual([200, 200, 429, 200]);
  });

  test('does not charge a preflight, and lets the page read a 429', async () => {
    const gateway = await startGateway({ rules: oneRule('limits: 1/min') });
    const origin = 'https://app.example.com';
    const preflight = { method: 'OPTIONS', headers: { origin, 'access-control-request-method': 'PUT' } };
    expect(await statusesOf(gateway, [preflight, preflight, {}, preflight])).toEqual([200, 200, 200, 200]);
    const { status, headers } = await gateway.send('/', { headers: { origin } });
    expect([status, headers['access-control-allow-origin']]).toEqual([429, '*']);
    expect(headers['access-control-expose-headers'].toLowerCase()).toContain('retry-after');
  });

  test('marks a flagged request, in a way that its client can neither forge nor clear', async () => {
    const gateway = await startGateway({ rules: oneRule('limits: 1/min, action: flag') });
    await gateway.send('/', { headers: { 'X-RateLimit-Exceeded': 'forged', X_RateLimit_Exceeded: 'forged' } });
    await gateway.send('/', { headers: { 'X-RateLimit-Exceeded': '', connection: 'close, X-RateLimit-Exceeded' } });
    const marks = gateway.api.seen.map(({ headers }) =>
      Object.entries(headers).filter(([name]) => /exceeded/.test(name)),
    );
    expect(marks).toEqual([[], [['x-ratelimit-exceeded', 'api']]]);
  });

  test('counts only the listed statuses', async () => {
    const gateway = await startGateway({
      rules: oneRule('limits: 2/min, countStatuses: [401]'),
      handler: ({ url }, response) => response.writeHead(Number(url.slice(1))).end(),
    });
    const requests = ['/200', '/401', '/200', '/200', '/401', '/200'].map((path) => ({ path }));
    expect(await statusesOf(gateway, requests)).toEqual([200, 401, 200, 200, 401, 429]);
  });

  test('does not forward a delayed request whose client has left', async () => {
    const rules = oneRule(
      'limits: [{ algorithm: token-bucket, capacity: 1, refill: 1/30s }], action: delay, maxWait: 1m, maxQueue: 1',
    );
    const gateway = await startGateway({ rules, settings: 'accessLog: stdout' });
    await gateway.send('/first');
    const requests = [open(gateway.url, '/waiting').end(), open(gateway.url, '/waiting').end()];
    // Once one has been turned away, the other is in the queue.
    await Promise.any(requests.map((request) => once(request, 'response')));
    for (const request of requests) request.destroy();
    await eventually(() => gateway.logs.some(({ status }) => status === 499));
    gateway.clock.now += 30_000;
    expect(await gateway.statuses(1, '/last')).toEqual([200]);
    expect(gateway.api.seen.map(({ url }) => url)).toEqual(['/first', '/last']);
  });
});

describeWith(['redis-server'], 'gateways on Redis', () => {
  let redis;
  let prefixes = 0;
  beforeAll(async () => {
    redis = await startRedis();
  });
  afterAll(() => redis.stop());
  const store = () => `store: { url: "${redis.url}", prefix: "test${prefixes++}:" }\nstoreTimeout: 20s\n`;

  test('admit exactly 40 of 200 parallel requests through two processes', async () => {
    const api = await startApi();
    const rules = rulesFor(api.url, store() + oneRule('limits: [{ algorithm: sliding-log, limit: 40, window: 1h }]'));
    const servers = await Promise.all([startServerProcess(rules), startServerProcess(rules)]);
    for (const server of servers) onTestFinished(() => server.stop());
    const answers = await Promise.all(Array.from({ length: 200 }, (_, i) => send(servers[i % 2].url())));
    expect([answers.filter(({ status }) => status === 429).length, api.seen.length]).toEqual([160, 40]);
  });

  test('free the slot of a client that leaves while Redis is deciding', async () => {
    const rules = store() + oneRule('limits: [{ algorithm: concurrency, limit: 1 }]');
    const gateway = await startGateway({ rules, settings: 'accessLog: stdout' });
    await gateway.send('/warm');
    await freeze(redis);
    await once(connectTo(gateway.url).end('GET /gone HTTP/1.1\r\nHost: a\r\n\r\n').resume(), 'close');
    redis.child.kill('SIGCONT');
    await eventually(() => gateway.logs.some(({ status }) => status === 499));
    expect(await gateway.statuses(1, '/next')).toEqual([200]);
    expect(gateway.api.seen.map(({ url }) => url)).toEqual(['/warm', '/next']);
  });

  test('free the slots of the streams that they cut off when they stop', async () => {
    const rules = store() + oneRule('limits: [{ algorithm: concurrency, limit: 1 }]');
    const stopping = await startGateway({ rules, handler: (_, response) => response.write('data: 1\n\n') });
    const staying = await startGateway({ rules });
    await once(open(stopping.url).end(), 'response');
    expect(await staying.statuses(1)).toEqual([429]);
    await stopping.stop();
    expect(await staying.statuses(1)).toEqual([200]);
  });

  test('serve a stale copy', async () => {
    const gateway = await startGateway({ rules: store() + oneRule('limits: 1/min, action: stale') });
    expect(await gateway.statuses(3)).toEqual([200, 200, 200]);
    expect(gateway.api.seen).toHaveLength(1);
  });
});
