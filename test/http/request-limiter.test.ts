import { describe, expect, test } from 'vitest';
import { Middleware } from '../../src/adapters/shared/middleware.js';
import { warnOnce } from '../../src/common/warnings.js';
import { addHeaders } from '../../src/http/merge.js';
import { concurrency, createLimiter, fixedWindow, memoryStore, tokenBucket } from '../../src/index.js';
import { ruleSetOf, START } from '../support/rules.js';

const pairs = (list) => Object.fromEntries(list.flatMap((name, i) => (i % 2 ? [] : [[name, list[i + 1]]])));

function requestOf({ headers = {}, ...more } = {}) {
  return {
    method: 'GET',
    target: '/',
    peerAddress: '203.0.113.7',
    header: (name) => headers[name],
    signal() {},
    ...more,
  };
}

function limiting({ limits = '2/min', name = 'api', ...options } = {}) {
  const time = { now: START };
  const [keys, warnings] = [[], []];
  const store = memoryStore({ clock: () => time.now });
  const limiter = createLimiter({ name: name ?? undefined, limits, store, onDecision: (_, key) => keys.push(key) });
  const requests = new Middleware(
    { limiter, ...options, limits: options.limitsOf, limitsOf: undefined },
    [],
    warnOnce((text) => warnings.push(text)),
  );
  const decide = (request?, native?) => requests.decide(requestOf(request), native);
  const nth = (count, request?) => Array.from({ length: count }, () => decide(request)).at(-1);
  return { time, keys, warnings, limiter, decide, nth };
}

describe('a refusal', () => {
  test('says how long to wait, and waiting that long works', () => {
    const { time, decide } = limiting({
      limits: tokenBucket({ capacity: 1, refill: '1/10s' }),
      contact: 'help@example.com',
    });
    decide();
    time.now += 600;
    const { refusal, headers } = decide();
    expect([refusal.status, pairs(refusal.headers)]).toEqual([
      429,
      { 'retry-after': '10', 'cache-control': 'no-store' },
    ]);
    expect(pairs(headers).ratelimit).toBe('"api";r=0;t=10');
    expect(JSON.parse(refusal.body)).toEqual({
      type: 'https://iana.org/assignments/http-problem-types#quota-exceeded',
      title: 'Too Many Requests',
      status: 429,
      detail: 'Over the limit of 1 per 10s, in bursts of up to 1 (token bucket). Try again in 10 s.',
      'violated-policies': ['api'],
      retryAfter: 10,
      contact: 'help@example.com',
    });
    time.now += 10_000;
    expect(decide().refusal).toBeUndefined();
  });

  test('has no Retry-After if no wait helps', () => {
    const { refusal } = limiting({ cost: 3 }).decide();
    expect([pairs(refusal.headers), JSON.parse(refusal.body).retryAfter]).toEqual([
      { 'cache-control': 'no-store' },
      null,
    ]);
  });

  test('for want of a slot suggests a second, not the time in which a dead holder expires', () => {
    const { headers, refusal } = limiting({ limits: concurrency({ limit: 1 }) }).nth(2);
    expect(pairs([...headers, ...refusal.headers])).toMatchObject({
      'retry-after': '1',
      ratelimit: '"api";r=0',
      'ratelimit-policy': '"api";q=1;qu="concurrent-requests"',
    });
  });

  test('meets a path with too many readings, so that it is neither costly nor a way round a rule', () => {
    const requests = new Middleware({
      rules: ruleSetOf('rules: [{ name: login, match: { path: /login }, limits: 9/min }]').rules,
    });
    const detailFor = (target) => JSON.parse(requests.decide(requestOf({ target })).refusal?.body ?? '{}').detail;
    for (const target of ['//h/a%2Fb\\c;d/e//../f', `/${'a'.repeat(9000)}%2Fb;c/d/../../login`]) {
      expect(detailFor(target)).toMatch(/^The path can be read in too many ways/);
    }
    for (const target of ['/repos/a%2Fb;v=1/../c', `/${'a%2F'.repeat(4000)}`])
      expect(detailFor(target)).toBeUndefined();
  });

  test('keeps names and messages as text', () => {
    const message = 'Zu "schnell"\n€ 🚦';
    const { headers, refusal } = limiting({ name: 'é", x;\r\n', message }).nth(3);
    expect(pairs(headers)['ratelimit-policy']).toBe('"%C3%A9%22%2C x%3B%0D%0A";q=2;w=60');
    expect([JSON.parse(refusal.body).detail, Buffer.byteLength(refusal.body)]).toEqual([message, refusal.body.length]);
  });
});

describe('headers', () => {
  const limits = [
    fixedWindow({ limit: 100_000, window: '1d' }),
    fixedWindow({ limit: 5, window: '1m', name: 'burst' }),
  ];
  const named = '"api.fixed-window-1d";q=100000;w=86400, "burst";q=5;w=60';
  const legacy = {
    'x-ratelimit-limit': '5',
    'x-ratelimit-remaining': '0',
    'x-ratelimit-reset': `${START / 1000 + 60}`,
  };
  const draft8 = { ratelimit: '"api.fixed-window-1d";r=99995;t=86400, "burst";r=0;t=60', 'ratelimit-policy': named };
  const policy = { 'ratelimit-policy': '100000;w=86400, 5;w=60' };

  test.each([
    [undefined, { ...legacy, ...draft8 }],
    [false, {}],
    ['x-ratelimit', legacy],
    ['draft-6', { 'ratelimit-limit': '5', 'ratelimit-remaining': '0', 'ratelimit-reset': '60', ...policy }],
    ['draft-7', { ratelimit: 'limit=5, remaining=0, reset=60', ...policy }],
    [['draft-11'], draft8],
    ['draft-12', { ratelimit: '"api.fixed-window-1d";a=99995;w=86400, "burst";a=0;w=60', 'ratelimit-policy': named }],
  ])('%j', (headers, expected) => expect(pairs(limiting({ limits, headers }).nth(6).headers)).toEqual(expected));

  function merged(...lists) {
    const headers = new Headers();
    for (const list of lists)
      addHeaders(
        { getHeader: (name) => headers.get(name), setHeader: (name, value) => headers.set(name, value) },
        list,
      );
    return Object.fromEntries(headers);
  }
  const first = (limit, options) =>
    limiting({ limits: fixedWindow({ limit, window: '1m' }), name: null, ...options }).decide().headers;

  test('two limiters both show, and the tighter has the single figures', () => {
    expect(merged(first(3), first(9))).toMatchObject({
      'x-ratelimit-limit': '3',
      'x-ratelimit-remaining': '2',
      ratelimit: '"fixed-window-1m";r=2;t=60, "fixed-window-1m-2";r=8;t=60',
      'ratelimit-policy': '"fixed-window-1m";q=3;w=60, "fixed-window-1m-2";q=9;w=60',
    });
    expect(merged(first(9), first(3))['x-ratelimit-limit']).toBe('3');
    expect(merged(first(3, { headers: 'draft-7' }), first(9, { headers: 'draft-7' })).ratelimit).toBe(
      'limit=3, remaining=2, reset=60',
    );
  });

  test("the application's CORS policy stands", () => {
    const ours = ['access-control-allow-origin', '*', 'access-control-expose-headers', 'Retry-After'];
    expect(
      merged(['access-control-allow-origin', 'https://a.test', 'access-control-expose-headers', 'ETag'], ours),
    ).toEqual({
      'access-control-allow-origin': 'https://a.test',
      'access-control-expose-headers': 'ETag, Retry-After',
    });
  });
});

describe('the address', () => {
  const forwarded = {
    peerAddress: '::ffff:10.0.0.1',
    headers: { 'x-forwarded-for': '198.51.100.1, 203.0.113.7:50001' },
  };
  const resolved = { ...forwarded, resolveAddress: () => '198.51.100.1' };

  test.each([
    [{ trustedProxies: '10.0.0.0/8' }, forwarded, '203.0.113.7'],
    [{ trustedProxies: ['10.0.0.2'] }, forwarded, '10.0.0.1'],
    [{ trustedProxies: 'unix' }, { ...forwarded, peerAddress: undefined }, '203.0.113.7'],
    [{}, resolved, '198.51.100.1'],
    [{ trustedProxies: [] }, resolved, '10.0.0.1'],
    [{ ipv6Prefix: 64 }, { peerAddress: '2001:db8:0:1::5' }, '2001:db8:0:1::/64'],
  ])('%j, %j', (options, request, key) => {
    const { decide, keys, warnings } = limiting(options);
    decide(request);
    expect([keys, warnings]).toEqual([[key], []]);
  });

  test.each([
    [{}, forwarded, 'list its address in trustedProxies'],
    [{ trustedProxies: '0.0.0.0/0' }, forwarded, 'covers every address'],
    [{}, { peerAddress: undefined }, 'had no address'],
  ])('warns once: %j, %j', (options, request, words) => {
    const { nth, warnings } = limiting(options);
    nth(3, request);
    expect(warnings).toEqual([expect.stringContaining(words)]);
  });
});

describe('options', () => {
  test('a block on an address holds where the key gives nothing', async () => {
    const { limiter, decide } = limiting({ key: () => undefined });
    await limiter.block('203.0.113.7', '1h');
    expect(decide().decision.reason).toBe('blocked');
  });

  test('a key that takes no address is not warned of lacking one', () => {
    const { decide, warnings } = limiting({ key: () => 'x' });
    decide({ peerAddress: undefined });
    expect(warnings).toEqual([]);
  });

  test.each([(value) => value, async (value) => value])('are functions of the request: %s', async (give) => {
    const { decide, keys } = limiting({
      skip: (user) => give(user.isAdmin),
      key: (user) => give(user.id),
      cost: (user) => give(user.cost ?? 1),
      limitsOf: (user) => give(user.plan),
    });
    const remaining = [];
    for (const user of [{ id: 7 }, { id: 7, plan: '10/min', cost: 4 }, { id: 7, cost: 0 }, { isAdmin: true }, {}]) {
      remaining.push((await decide({}, user)).decision?.remaining);
    }
    expect(remaining).toEqual([1, 5, undefined, undefined, 1]);
    expect(keys).toEqual(['7', '7', '203.0.113.7']);
  });

  test('flag lets the request through, with the refused decision', () => {
    expect(limiting({ action: 'flag' }).nth(3)).toMatchObject({
      refusal: undefined,
      flag: 'api',
      decision: { allowed: false },
    });
  });

  test("the decision is the limiter's own, to settle", async () => {
    const { decide, limiter } = limiting({ limits: '10/min' });
    await limiter.settle(decide().decision, 6);
    expect(decide().decision.remaining).toBe(3);
  });

  test('identify gives the caller', async () => {
    const { rules } = ruleSetOf('rules: [{ name: api, limits: 1/min, overrides: [{ tier: pro, limits: 9/min }] }]');
    const { decision } = await new Middleware({ rules, identify: async (user) => user }).decide(requestOf(), {
      id: 'ada',
      tier: 'pro',
    });
    expect([decision.charges[0].key, decision.limit]).toEqual(['client:ada', 9]);
  });

  test('wrong ones throw at set-up', () => {
    expect(() => new Middleware({})).toThrow('Pass one of { limits');
    expect(() => new Middleware({ rules: Promise.resolve() })).toThrow('await loadRules');
    expect(() => limiting({ keyGenerator() {} })).toThrow('"keyGenerator"');
    expect(() => limiting({ action: 'stale' })).toThrow('reject, delay, flag');
    expect(() => limiting({ trustedProxies: true })).toThrow('Invalid trustedProxies');
  });
});

describe('CORS', () => {
  const preflight = {
    method: 'OPTIONS',
    headers: { origin: 'https://a.test', 'access-control-request-method': 'PUT' },
  };
  const withHeader = (name, value) => ({ ...preflight, headers: { ...preflight.headers, [name]: value } });

  test('only a real preflight is free', () => {
    const requests = [
      preflight,
      { method: 'OPTIONS' },
      { ...preflight, method: 'GET' },
      withHeader('content-length', '5'),
      withHeader('cookie', 'a'),
      withHeader('x-api-key', 'a'),
    ];
    expect(requests.map((request) => limiting().decide(request).decision?.remaining)).toEqual([
      undefined,
      1,
      1,
      1,
      1,
      1,
    ]);
  });

  test("one with the file's API key header is none", () => {
    const { rules, outcomes } = ruleSetOf('clients: { apiKeyHeader: X-Token }\nrules: [{ name: all, limits: 1/s }]');
    new Middleware({ rules }).decide(requestOf(withHeader('x-token', 'a')));
    expect(outcomes).toEqual(['all allowed']);
  });

  test('unless it is asked for', () => {
    expect(limiting({ countPreflight: true }).decide(preflight).decision.remaining).toBe(1);
    const { rules, outcomes } = ruleSetOf(
      'rules: [{ name: all, limits: 1/s }, { name: options, match: { method: OPTIONS }, limits: 1/s }]',
    );
    new Middleware({ rules }).decide(requestOf(preflight));
    expect(outcomes).toEqual(['options allowed']);
  });

  test.each([
    [undefined, '*', undefined],
    [false, undefined, undefined],
    [['https://A.test/'], 'https://a.test', 'true'],
    [['https://b.test'], undefined, undefined],
  ])('cors: %j', (cors, origin, credentials) => {
    const headers = pairs(limiting({ cors }).nth(3, { headers: { origin: 'https://a.test' } }).refusal.headers);
    expect([headers['access-control-allow-origin'], headers['access-control-allow-credentials']]).toEqual([
      origin,
      credentials,
    ]);
  });
});
