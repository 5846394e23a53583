import { createHash } from 'node:crypto';
import { describe, expect, it } from 'vitest';
import { parseConfig } from '../../src/config/read.js';
import { eventually, freePort } from '../support/processes.js';
import { START, startService } from '../support/service.js';

const RULES = `
service: { listen: 0 }
trustedProxies: [127.0.0.1]
exempt: [friend]
blocked: [foe]
clients:
  keys: [{ id: acme, tier: pro, sha256: "${createHash('sha256').update('acme-key').digest('hex')}" }]
rules:
  - name: api
    limits: { algorithm: token-bucket, capacity: 5, refill: 2/s }
    overrides:
      - { tier: pro, limits: { algorithm: token-bucket, capacity: 100, refill: 50/s } }
      - { region: IN, limits: { algorithm: token-bucket, capacity: 10, refill: 2/s } }
  - { name: tokens, match: { path: /never }, cost: 10, limits: { algorithm: fixed-window, limit: 100, window: 1m } }
  - { name: trial, match: { path: /never }, shadow: true, limits: 0/h }
  - { name: watch, match: { path: /never }, action: flag, limits: 0/h }`;

const ann = { rule: 'api', key: 'ann' };

describe('POST /v1/check', () => {
  it('gives the decision and the headers to send', async () => {
    const { check } = await startService(RULES);
    const figures = { allowed: true, limit: 5, remaining: 0, retryAfterMs: 0, resetAfterMs: 2500 };
    expect(await check({ ...ann, cost: 5 })).toEqual({
      ...figures,
      source: 'store',
      limits: [{ name: 'token-bucket-1s', ...figures }],
      headers: {
        'x-ratelimit-limit': '5',
        'x-ratelimit-remaining': '0',
        'x-ratelimit-reset': String(START / 1000 + 3),
        ratelimit: '"api";r=0;t=3',
        'ratelimit-policy': '"api";q=5;w=3',
      },
    });

    const refusal = await check(ann);
    expect(refusal).toMatchObject({ allowed: false, reason: 'limit', retryAfterMs: 500, status: 429 });
    expect(refusal.headers).toMatchObject({ 'retry-after': '1', 'content-type': 'application/problem+json' });
    expect(JSON.parse(refusal.body)).toMatchObject({ status: 429, 'violated-policies': ['api'] });
    expect(await check({ ...ann, cost: 6 })).toMatchObject({ allowed: false, retryAfterMs: null });
  });

  it('chooses the plan by tier, region or known client, and takes null for absent', async () => {
    const { check } = await startService(RULES);
    const asked = [{ tier: 'pro' }, { region: 'in' }, { key: 'acme' }, { cost: null, tier: null, receipt: null }];
    const limits = [];
    for (const fields of asked) limits.push((await check({ ...ann, ...fields })).limit);
    expect(limits).toEqual([100, 10, 100, 5]);
  });

  it('decides a list all or nothing', async () => {
    const { check } = await startService(RULES);
    const left = async (cost) => {
      const { allowed, limits } = await check([ann, { rule: 'tokens', key: 'team', cost }]);
      return [allowed, ...limits.map(({ remaining }) => remaining)];
    };
    expect(await left(undefined)).toEqual([true, 4, 90]);
    expect(await left(91)).toEqual([false, 4, 90]);
    expect(await left(90)).toEqual([true, 3, 0]);
    expect(await check([ann, ann, ann, ann])).toMatchObject({ allowed: false, remaining: 3 });
  });

  it('peeks without charging', async () => {
    const { check, peek } = await startService(RULES);
    expect(await peek({ ...ann, cost: 5 })).toMatchObject({ allowed: true, remaining: 5 });
    expect((await check(ann)).remaining).toBe(4);
    expect(await peek({ ...ann, cost: 5 })).toMatchObject({ allowed: false, remaining: 4, retryAfterMs: 500 });
  });

  it('shares its counts with requests that come through a proxy', async () => {
    const { check, url } = await startService(RULES);
    const forwarded = { 'x-forwarded-method': 'GET', 'x-forwarded-uri': '/', 'x-forwarded-for': '2001:db8::1' };
    await fetch(`${url('service')}/v1/auth`, { headers: forwarded });
    await fetch(`${url('service')}/v1/auth`, { headers: { ...forwarded, 'x-api-key': 'acme-key' } });
    expect((await check({ rule: 'api', key: '2001:DB8:0::2' })).remaining).toBe(3);
    expect((await check({ rule: 'api', key: 'acme' })).remaining).toBe(98);
  });

  it('honours exempt, blocked, shadow and flag', async () => {
    const { check } = await startService(RULES);
    const unlimited = { allowed: true, retryAfterMs: 0, limits: [], headers: {} };
    expect(await check({ rule: 'api', key: 'friend' })).toEqual(unlimited);
    expect(await check({ rule: 'trial', key: 'ann' })).toEqual(unlimited);
    expect(await check({ rule: 'watch', key: 'ann' })).toMatchObject({ allowed: true, flags: ['watch'] });
    expect(await check([ann, { rule: 'api', key: 'foe' }])).toMatchObject({ reason: 'blocked', retryAfterMs: null });
    expect((await check(ann)).remaining).toBe(4);
  });

  it('holds a call under action: delay until there is room', async () => {
    const limits = '{ algorithm: token-bucket, capacity: 1, refill: 20/s }';
    const rules = `service: { listen: 0 }\nrules: [{ name: api, action: delay, maxWait: 1m, limits: ${limits} }]`;
    const { check, time } = await startService(rules);
    await check(ann);
    let decision;
    check(ann).then((answer) => (decision = { ...answer, at: time.now }));
    await eventually(() => {
      time.now += 10;
      return decision;
    });
    expect(decision.allowed).toBe(true);
    expect(decision.at).toBeGreaterThanOrEqual(START + 50);
  });

  it("follows each rule's policy while the store is down", async () => {
    const { check } = await startService(`
      service: { listen: 0 }
      store: redis://127.0.0.1:${await freePort()}
      rules:
        - { name: api, limits: { algorithm: concurrency, limit: 1 } }
        - { name: login, onStoreFailure: deny, limits: 5/h }`);
    // No receipt can be had, so the slot is not kept.
    for (let i = 0; i < 2; i++)
      expect(await check(ann)).toMatchObject({ allowed: true, source: 'fallback', receipt: null });
    expect(await check({ rule: 'login', key: 'ann' })).toMatchObject({ reason: 'unavailable', status: 503 });
  });
});

describe('a bad call', () => {
  it.each([
    [{ key: 'ann' }, 'rule', 'required'],
    [{ rule: 'apis', key: 'ann' }, 'rule', 'Did you mean api?'],
    [{ rule: 'constructor', key: 'ann' }, 'rule', 'Name a rule'],
    [{ rule: 'api' }, 'key', 'required'],
    [{ rule: 'api', key: 42 }, 'key', 'Send a string'],
    ...[0, -1, 2.5, '3', 1e13].map((cost) => [{ ...ann, cost }, 'cost', 'whole number from 1']),
    [{ ...ann, tier: ['pro'] }, 'tier', 'Send a string'],
    [{ ...ann, receipt: 'yes' }, 'receipt', 'true or false'],
    [{ ...ann, cots: 2 }, 'cots', 'Did you mean cost?'],
    [[ann, { ...ann, region: 1 }], '[1].region', 'Send a string'],
    [[ann, null], '[1]', 'Send an object'],
    [[], 'body', 'from 1 to 100'],
    [Array(101).fill(ann), 'body', 'It has 101 checks'],
    ['"api"', 'body', 'Send an object'],
    ['rule=api&key=ann', undefined, 'not JSON'],
    ['', undefined, 'not JSON'],
  ])('is refused by its field, and charges nothing (%#)', async (body, field, words) => {
    const { send, peek } = await startService(RULES);
    const { status, headers, body: problem } = await send('/v1/check', body);
    expect([status, headers.get('content-type'), problem.field]).toEqual([400, 'application/problem+json', field]);
    expect(problem.detail).toContain(words);
    expect((await peek(ann)).remaining).toBe(5);
  });

  it('may be as large or as deep as the limit, and no more', async () => {
    const { send } = await startService(RULES);
    const ofSize = (bytes) => JSON.stringify({ ...ann, key: 'k'.repeat(bytes - '{"rule":"api","key":""}'.length) });
    expect((await send('/v1/check', ofSize(256 * 1024))).status).toBe(200);
    expect((await send('/v1/check', ofSize(256 * 1024 + 1))).status).toBe(413);
    expect((await send('/v1/check', '['.repeat(100_000) + ']'.repeat(100_000))).body.field).toBe('[0]');
    expect((await send('/v1/check', `\uFEFF${JSON.stringify(ann)}\r\n`)).status).toBe(200);
  });

  it('is told the paths and the method', async () => {
    const { send, url } = await startService(RULES);
    expect(await send('/check', ann)).toMatchObject({
      status: 404,
      body: { detail: expect.stringContaining('/v1/check') },
    });
    const { status, headers } = await fetch(`${url('service')}/v1/check`);
    expect([status, headers.get('allow')]).toEqual([405, 'POST']);
  });
});

describe('the listener', () => {
  it('binds to loopback when given only a port', async () => {
    const { runtime } = await startService('service: { listen: 0, grpc: 0 }\nrules: []');
    expect([runtime.addresses.service.host, runtime.addresses.grpc.host]).toEqual(['127.0.0.1', '127.0.0.1']);
  });

  it('takes its default ports only if no address is given', () => {
    const ports = (keys) => {
      const { listen, grpc } = parseConfig(`service: { ${keys} }\nrules: []`, 'rules.yaml').service;
      return [listen, grpc].map((address) => address && `${address.host}:${address.port}`);
    };
    expect(ports('')).toEqual(['127.0.0.1:8081', undefined]);
    expect(ports('envoy: a.yaml')).toEqual(['127.0.0.1:8081', '127.0.0.1:8082']);
    expect(ports('envoy: a.yaml, grpc: 9000')).toEqual([undefined, '127.0.0.1:9000']);
  });

  it('wants the token in force', async () => {
    const rules = (token) => RULES.replace('listen: 0', `listen: 0, token: ${token}`);
    const { send, rewrite } = await startService(rules('sesame'));
    const status = async (headers) => (await send('/v1/check', ann, headers)).status;
    expect((await send('/v1/check', ann)).headers.get('www-authenticate')).toBe('Bearer');
    expect(await status({ authorization: 'Bearer sesam' })).toBe(401);
    expect(await status({ authorization: 'bearer sesame' })).toBe(200);
    expect(await status({ authorization: 'Bearer of-the-client', 'x-sluicegate-token': 'sesame' })).toBe(200);
    await rewrite(rules('rotated'));
    expect(await status({ authorization: 'Bearer sesame' })).toBe(401);
  });
});

it('checks that wait under share are served by priority, and then in turn', async () => {
  const service = await startService(`
service: { listen: 0 }
rules:
  - { name: jobs, by: global, limits: { algorithm: concurrency, limit: 1 }, action: delay, share: { priority: [internal] } }`);
  const served = [];
  const first = await service.check({ rule: 'jobs', key: 'ann' });
  const waiting = [];
  for (const [key, tier] of [['ann'], ['ann'], ['bob'], ['ops', 'internal']]) {
    waiting.push(
      service.check({ rule: 'jobs', key, tier }).then(({ receipt }) => served.push(key) && service.settle({ receipt })),
    );
    await eventually(() => service.runtime.rules.engine.waitingRoom.countByScope().get('jobs') === waiting.length);
  }
  await service.settle({ receipt: first.receipt });
  await Promise.all(waiting);
  expect(served).toEqual(['ops', 'ann', 'bob', 'ann']);
});
