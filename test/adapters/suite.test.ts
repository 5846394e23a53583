import { hash } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { PassThrough } from 'node:stream';
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { loadRules } from '../../src/config/index.js';
import { concurrency, createLimiter, fixedWindow, memoryStore, tokenBucket } from '../../src/index.js';
import { redisStore } from '../../src/stores/redis/index.js';
import { listen } from '../support/listen.js';
import { eventually, freePort, scratchFolder } from '../support/processes.js';
import { describeWith } from '../support/programs.js';
import { startRedis } from '../support/redis.js';
import { FRAMEWORKS, HAS_OWN_TRUST, headerOf } from './frameworks.js';

const START = Date.UTC(2030, 0, 1);
let now: number;
let warnings: string[];
const clock = () => now;

beforeEach(() => {
  now = START;
  warnings = [];
  const spy = vi.spyOn(console, 'warn').mockImplementation((line) => warnings.push(line));
  return () => spy.mockRestore();
});

const perMinute = (limit, name = 'minute') => fixedWindow({ limit, window: '1m', name });
const limiterOf = (limits, options = {}) => createLimiter({ limits, store: memoryStore({ clock }), ...options });
const from = (address) => ({ 'x-forwarded-for': address });

function rulesOf(text: string) {
  const file = join(scratchFolder(), 'rules.yaml');
  writeFileSync(file, text);
  return loadRules(file, { clock });
}

/** The application answers /status/N with that status, /throw with an error, and /stream with an open stream. */
async function serveWith(framework: string, limits, trust?) {
  const seen = [];
  const streams: PassThrough[] = [];
  const handle = async (request) => {
    seen.push(request);
    if (request.url.endsWith('/throw')) throw new Error('The handler failed');
    if (!request.url.endsWith('/stream'))
      return { status: Number(/status\/(\d+)/.exec(request.url)?.[1] ?? 200), body: 'ok' };
    streams.push(new PassThrough());
    streams.at(-1)!.write('first');
    return { status: 200, body: streams.at(-1)! };
  };
  const server = await FRAMEWORKS[framework]([limits].flat(), handle, trust);
  const url = await listen(server);
  const send = (path = '/', headers = {}, init = {}) => fetch(url + path, { headers, ...init });
  async function status(...args: Parameters<typeof send>) {
    const response = await send(...args);
    await response.arrayBuffer();
    return response.status;
  }
  /** Sends requests in turn. Each is a path, its headers, or all the arguments of `send`. */
  async function statuses(...requests) {
    const all: number[] = [];
    for (const each of requests) {
      all.push(await status(...(Array.isArray(each) ? each : typeof each === 'string' ? [each] : ['/', each])));
    }
    return all;
  }
  return { server, seen, streams, send, status, statuses };
}

describe.each(Object.keys(FRAMEWORKS))('%s', (framework) => {
  const serve = (limits, trust?) => serveWith(framework, limits, trust);

  test('needs only `limits`, and takes the options of a limiter beside them', async () => {
    const heard = [];
    const store = memoryStore({ clock });
    const onDecision = ({ reason, source }, key, cost) => heard.push([key, cost, reason, source]);
    const plain = await serve({ limits: '2/min' });
    const named = await serve({ limits: '3/min', name: 'api', store, onDecision, key: () => 'ann', cost: 2 });
    expect(await plain.statuses('/', '/', '/')).toEqual([200, 200, 429]);
    expect(await named.statuses('/', '/')).toEqual([200, 429]);
    expect(heard).toEqual([
      ['ann', 2, undefined, 'store'],
      ['ann', 2, 'limit', 'store'],
    ]);
    expect(await createLimiter({ name: 'api', limits: '3/min', store }).usage('ann')).toMatchObject([{ used: 2 }]);
  });

  test('admits with headers, and gives the handler the decision', async () => {
    const { send, seen } = await serve({ limiter: limiterOf(perMinute(2)) });
    now += 15_000;
    const response = await send();
    expect(await response.text()).toBe('ok');
    expect(Object.fromEntries(response.headers)).toMatchObject({
      'x-ratelimit-limit': '2',
      'x-ratelimit-remaining': '1',
      'x-ratelimit-reset': `${START / 1000 + 60}`,
      ratelimit: '"minute";r=1;t=45',
      'ratelimit-policy': '"minute";q=2;w=60',
    });
    expect(seen).toMatchObject([{ decision: { allowed: true, remaining: 1, resetAfterMs: 45_000 }, flag: undefined }]);
    expect(warnings).toEqual([]);
  });

  test('refuses with a problem and a true Retry-After', async () => {
    const limiter = limiterOf(tokenBucket({ capacity: 1, refill: '1/10s', name: 'burst' }));
    const { send, status, seen } = await serve({ limiter, contact: 'https://example.com/help' });
    await status();
    now += 600;
    const refusal = await send();
    expect(refusal.status).toBe(429);
    expect(Object.fromEntries(refusal.headers)).toMatchObject({
      'retry-after': '10',
      'cache-control': 'no-store',
      'content-type': expect.stringMatching(/^application\/problem\+json/),
      'x-ratelimit-remaining': '0',
      ratelimit: '"burst";r=0;t=10',
    });
    expect(await refusal.json()).toMatchObject({
      status: 429,
      'violated-policies': ['burst'],
      contact: 'https://example.com/help',
    });
    expect(seen).toHaveLength(1);
    now += 10_000;
    expect(await status()).toBe(200);
  });

  test('charges GET and HEAD once each', async () => {
    const { statuses } = await serve({ limiter: limiterOf(perMinute(2)) });
    const head = ['/', {}, { method: 'HEAD' }];
    expect(await statuses('/', head, head)).toEqual([200, 200, 429]);
  });

  test.each([
    ['plain', (fn) => fn],
    ['async', (fn) => async (request) => fn(request)],
  ])('takes key, cost, limits and skip as %s functions', async (_, kind) => {
    const { statuses } = await serve({
      limiter: limiterOf(perMinute(2)),
      key: kind((request) => headerOf(request, 'user')),
      cost: kind((request) => Number(headerOf(request, 'cost') ?? 1)),
      limits: kind((request) => (headerOf(request, 'plan') ? perMinute(3) : undefined)),
      skip: kind((request) => headerOf(request, 'skip') === 'yes'),
    });
    const ann = { user: 'ann' };
    const pro = { ...ann, plan: 'pro' };
    expect(await statuses({ ...ann, cost: 2 }, ann, { user: 'bob' })).toEqual([200, 429, 200]);
    expect(await statuses({ ...ann, cost: 0 }, { ...ann, skip: 'yes' }, pro, pro)).toEqual([200, 200, 200, 429]);
  });

  test.each([
    ['throws', { key: () => JSON.parse('{') }],
    ['rejects with nothing', { key: () => Promise.reject() }],
    ["rejects with 'route'", { skip: () => Promise.reject('route') }],
    ['gives a cost that is none', { cost: () => 1.5 }],
    ['fails to make a refusal', { cost: 2, respond: () => JSON.parse('{') }],
  ])('a function that %s is an error, and the handler does not run', async (_, options) => {
    const { statuses, seen } = await serve({ limiter: limiterOf(perMinute(1)), ...options });
    expect(await statuses('/', '/')).toEqual([500, 500]);
    expect(seen).toEqual([]);
  });

  test('a misspelt option stops the start', async () => {
    await expect(serve({ limiter: limiterOf('1/s'), keyGenerator: () => 'a' })).rejects.toThrow('"keyGenerator"');
  });

  test('two limiters both show, and the single figures are those of the tighter', async () => {
    const { send } = await serve([{ limiter: limiterOf(perMinute(9, 'all')) }, { limiter: limiterOf(perMinute(1)) }]);
    for (const [expected, left] of [
      [200, 8],
      [429, 7],
    ]) {
      const { headers, status } = await send();
      expect(status).toBe(expected);
      expect(headers.get('ratelimit')!.split(', ').sort()).toEqual([`"all";r=${left};t=60`, '"minute";r=0;t=60']);
      expect([headers.get('x-ratelimit-limit'), headers.get('x-ratelimit-remaining')]).toEqual(['1', '0']);
    }
  });

  test('`headers` chooses the dialect, or none', async () => {
    const namesWith = async (headers) => {
      const response = await (await serve({ limiter: limiterOf('5/s'), headers })).send();
      return [...response.headers.keys()].filter((name) => name.includes('ratelimit'));
    };
    expect(await namesWith('draft-7')).toEqual(['ratelimit', 'ratelimit-policy']);
    expect(await namesWith(false)).toEqual([]);
  });

  describe('`respond`', () => {
    async function refusalBy(respond) {
      const { send, status } = await serve({ limiter: limiterOf(perMinute(1)), respond });
      await status();
      await status();
      const refusal = await send();
      expect([refusal.headers.get('ratelimit'), refusal.headers.get('retry-after')]).toEqual([
        '"minute";r=0;t=60',
        '60',
      ]);
      return refusal;
    }

    test("hears only of a limit's refusal", async () => {
      const rules = await rulesOf(`
clients: { unknown: reject, keys: [{ id: ann, sha256: ${hash('sha256', 'k')} }] }
rules: [{ name: api, by: [client, "body:model"], maxBodyBytes: 20, limits: 1/h }]`);
      const respond = vi.fn(() => 'Ours');
      const { send } = await serve({ rules, respond });
      const post = async (key, body, type = 'application/json') => {
        const response = await send('/', { 'x-api-key': key, 'content-type': type }, { method: 'POST', body });
        return [response.status, /Ours/.test(await response.text())];
      };
      expect(await post('stranger', '{}')).toEqual([401, false]);
      // Nest's platforms have parsed the body, or refused it, before any guard runs.
      if (!framework.startsWith('Nest')) {
        expect(await post('k', '{')).toEqual([400, false]);
        expect(await post('k', `{"model":"${'m'.repeat(20)}"}`)).toEqual([413, false]);
        expect(await post('k', 'text', 'text/plain')).toEqual([415, false]);
      }
      expect([await post('k', '{}'), await post('k', '{}')]).toEqual([
        [200, false],
        [429, true],
      ]);
      expect(respond.mock.calls.map(([, { reason }]) => reason)).toEqual(['limit']);
    });

    test('may give an object', async () => {
      const refusal = await refusalBy(async (_, { retryAfterMs }) => ({ wait: retryAfterMs, é: true }));
      expect([refusal.status, await refusal.json()]).toEqual([429, { wait: 60_000, é: true }]);
    });

    test('may give text', async () => {
      const refusal = await refusalBy(() => 'Slow down');
      const body = framework.startsWith('Nest') ? '{"statusCode":429,"message":"Slow down"}' : 'Slow down';
      expect([refusal.status, await refusal.text()]).toEqual([429, body]);
    });

    test('may give a Response, even the same one each time', async () => {
      const headers = [
        ['set-cookie', 'a=1'],
        ['set-cookie', 'b=2'],
      ];
      const own = Response.json({ busy: true }, { status: 503, headers });
      const refusal = await refusalBy(() => own);
      expect([refusal.status, await refusal.json()]).toEqual([503, { busy: true }]);
      expect(refusal.headers.getSetCookie()).toEqual(['a=1', 'b=2']);
    });

    test('may give nothing, for the usual refusal', async () => {
      expect(await (await refusalBy(() => {})).json()).toMatchObject({ title: 'Too Many Requests' });
    });
  });

  test('`countStatuses` counts only those responses', async () => {
    const { statuses } = await serve({ limiter: limiterOf(perMinute(2)), countStatuses: [401] });
    const [good, bad] = ['/', '/status/401'];
    // The wrapper never sees what its runtime makes of an error.
    const failing = framework === 'fetch' ? '/status/500' : '/throw';
    expect(await statuses(good, failing, good, bad, good, bad, good)).toEqual([200, 500, 200, 401, 200, 401, 429]);
  });

  test('a concurrency slot is held until the body ends, the client leaves or the handler fails', async () => {
    const { send, status, statuses, streams } = await serve({ limiter: limiterOf(concurrency({ limit: 1 })) });
    const untilFree = () => eventually(async () => (await status()) === 200);
    const whole = await send('/stream');
    expect(await status()).toBe(429);
    streams[0].end(' and last');
    expect(await whole.text()).toBe('first and last');
    await untilFree();

    const left = await send('/stream');
    expect(await status()).toBe(429);
    await left.body!.cancel();
    await untilFree();
    expect(await statuses('/throw', ['/', {}, { method: 'HEAD' }], '/')).toEqual([500, 200, 200]);
  });

  test('`flag` marks the request, for each limiter that it exceeds, and a client cannot', async () => {
    const flagging = (name, limit) => ({ limiter: limiterOf(perMinute(limit), { name }), action: 'flag' });
    const { statuses, seen } = await serve([flagging('soft', 1), flagging('hard', 2)]);
    const forged = { 'x-ratelimit-exceeded': 'forged' };
    expect(await statuses(forged, forged, forged)).toEqual([200, 200, 200]);
    expect(seen.map(({ flag }) => flag)).toEqual([undefined, 'soft', 'soft, hard']);
  });

  test('`delay` holds a request until there is room, and charges nothing if its client leaves', async () => {
    const arrivals = [];
    const limiter = limiterOf(tokenBucket({ capacity: 1, refill: '1/20ms' }));
    const skip = (request) => void arrivals.push(request);
    const { status, seen, server } = await serve({ limiter, action: 'delay', maxQueue: 2, skip });
    await status('/first');
    const leaving = new AbortController();
    const arrival = once(server, 'request');
    const left = status('/left', {}, { signal: leaving.signal }).catch(() => 'left');
    const [, abandoned] = await arrival;
    await eventually(() => arrivals.length === 2);
    const held = status('/held');
    await eventually(() => arrivals.length === 3);
    expect(await status('/full')).toBe(503);
    leaving.abort();
    await Promise.all([left, once(abandoned, 'close')]);
    now += 20;
    expect(await held).toBe(200);
    expect(seen.map(({ url }) => url.split('/').at(-1))).toEqual(['first', 'held']);
  });

  // Elsewhere the socket is the business of the user's own `address`.
  const withSocket = /fetch|another runtime/.test(framework) ? [] : [framework];
  test.each(withSocket)('a client that resets at once is not served', async () => {
    const charged = [];
    const limiter = limiterOf(perMinute(9), { onDecision: (_, key) => charged.push(key) });
    const { server, seen, status } = await serve({ limiter, trustedProxies: 'unix' });
    const socket = connect(server.address().port, '127.0.0.1');
    const [[accepted]] = await Promise.all([once(server, 'connection'), once(socket, 'connect')]);
    socket.write('GET / HTTP/1.1\r\nHost: a\r\nX-Forwarded-For: 198.51.100.1\r\n\r\n');
    socket.resetAndDestroy();
    await eventually(() => accepted.destroyed);
    expect([await status(), seen.length, charged]).toEqual([200, 1, ['127.0.0.1']]);
  });

  test('a preflight is free, and a page can read a refusal', async () => {
    const { send, statuses } = await serve({ limiter: limiterOf(perMinute(1)) });
    const origin = 'https://app.example';
    const preflight = ['/', { origin, 'access-control-request-method': 'PUT' }, { method: 'OPTIONS' }];
    expect(await statuses(preflight, preflight, '/')).toEqual([200, 200, 200]);
    const { status, headers } = await send('/', { origin });
    expect([status, headers.get('access-control-allow-origin')]).toEqual([429, '*']);
    expect(headers.get('access-control-expose-headers')).toContain('Retry-After');
  });

  test('ignores X-Forwarded-For from a stranger, and warns once', async () => {
    const { statuses } = await serve({ limiter: limiterOf(perMinute(1)) });
    expect(await statuses(from('203.0.113.1'), from('203.0.113.2'), from('203.0.113.3'))).toEqual([200, 429, 429]);
    expect(warnings).toEqual([expect.stringContaining('list its address in trustedProxies')]);
  });

  test('believes `trustedProxies`, as far as the first stranger', async () => {
    const { statuses } = await serve({ limiter: limiterOf(perMinute(1)), trustedProxies: ['127.0.0.1'] });
    const clients = ['203.0.113.7:50001', '198.51.100.1, 203.0.113.7:50002', '2001:db8::1', '2001:db8:0:ff::2'];
    expect(await statuses(...clients.map(from))).toEqual([200, 429, 200, 429]);
    expect(warnings).toEqual([]);
  });

  if (HAS_OWN_TRUST.test(framework)) {
    const clients = ['203.0.113.1', '203.0.113.2', '198.51.100.9, 203.0.113.2'].map(from);

    test("respects the framework's own proxy trust", async () => {
      const { statuses } = await serve({ limiter: limiterOf(perMinute(1)) }, 'loopback');
      expect(await statuses(...clients)).toEqual([200, 200, 429]);
      expect(warnings).toEqual([]);
    });

    test('warns once if that trusts every proxy', async () => {
      const { statuses } = await serve({ limiter: limiterOf(perMinute(1)) }, 'all');
      expect(await statuses(...clients)).toEqual([200, 200, 200]);
      expect(warnings).toEqual([expect.stringContaining('trusts every proxy')]);
    });

    test('`trustedProxies` outranks it', async () => {
      const { statuses } = await serve({ limiter: limiterOf(perMinute(1)), trustedProxies: [] }, 'all');
      expect(await statuses(...clients)).toEqual([200, 429, 429]);
      expect(warnings).toEqual([]);
    });
  }

  test('follows a rules file', async () => {
    const rules = await rulesOf(`
      trustedProxies: [127.0.0.1]
      exempt: [192.0.2.1]
      blocked: [192.0.2.2]
      rules:
        - name: login
          match: { path: /login, method: POST }
          by: ip
          limits: 2/h
          ban: { after: 2, within: 1h, for: 24h }
        - { name: orders, match: { path: /shops/:shop/orders, host: 127.0.0.1 }, by: "param:shop", limits: 1/h }
        - { name: api, match: { path: /api/** }, limits: 1/h, overrides: [{ tier: pro, limits: 2/h }] }
        - { name: news, match: { path: /news }, limits: 1/h, action: stale }
        - { name: trial, limits: 0/h, shadow: true }
    `);
    const identify = async (request) => ({ id: headerOf(request, 'user'), tier: headerOf(request, 'tier') });
    const { send, statuses } = await serve({ rules, identify });
    const post = (path, headers = {}) => [path, headers, { method: 'POST' }];
    expect(await statuses(post('/login'), post('/LOGIN/?x=1'), '/login', post('/login'))).toEqual([200, 200, 200, 429]);
    await statuses(post('/login'));
    expect((await send(...post('/login'))).headers.get('retry-after')).toBe('86400');
    expect(await statuses(post('/login', from('192.0.2.1')), from('192.0.2.2'))).toEqual([200, 429]);
    expect(await statuses('/shops/a/orders', '/shops/b/orders', '/shops/a/orders')).toEqual([200, 200, 429]);
    expect(await statuses('/news', '/news')).toEqual([200, 429]);
    const [free, pro] = [{ user: 'ann' }, { user: 'bob', tier: 'pro' }].map((headers) => ['/api/items', headers]);
    expect(await statuses(free, free, pro, pro, pro)).toEqual([200, 429, 200, 200, 429]);
  });

  test('answers 503 while the store is down, if told to deny', async () => {
    const store = redisStore({ url: `redis://127.0.0.1:${await freePort()}` });
    onTestFinished(() => store.close());
    const { status } = await serve({ limiter: limiterOf('5/s', { name: 'api', store, onStoreFailure: 'deny' }) });
    expect(await status()).toBe(503);
  });
});

describeWith(['redis-server'], 'on one Redis', () => {
  let redis;
  beforeAll(async () => {
    redis = await startRedis();
  });
  afterAll(() => redis.stop());

  test('all the frameworks together admit exactly the limit', async () => {
    const apps = [];
    for (const framework of Object.keys(FRAMEWORKS)) {
      const store = redisStore({ url: redis.url, clock });
      onTestFinished(() => store.close());
      apps.push(await serveWith(framework, { limiter: limiterOf('40/h', { name: 'api', store, timeoutMs: 30_000 }) }));
    }
    const statuses = await Promise.all(Array.from({ length: 200 }, (_, i) => apps[i % apps.length].status()));
    expect(statuses.sort()).toEqual([...Array(40).fill(200), ...Array(160).fill(429)]);
  });
});
