import { setTimeout as pause } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { Turns } from '../../src/identity/turns.js';
import { eventually, freePort } from '../support/processes.js';
import { RULES, startEndpoint, useGateways } from './setup.js';

const startGateways = useGateways();

const daily = (limit) => ({ algorithm: 'fixed-window', limit, window: '1d' });
const from = (address) => ({ headers: { 'x-forwarded-for': address } });

async function start(more = '', options = undefined) {
  const endpoint = await startEndpoint({
    'acme-key': { id: 'acme', tier: 'pro' },
    'acme-spare': { id: 'acme', tier: 'pro', region: null, attrs: null, limits: null, email: 'a@example.com' },
    'globex-key': { id: 42, tier: 'pro', limits: { api: daily(9), gone: '1/s' } },
  });
  return { endpoint, ...(await startGateways(`${endpoint.setting}, ${more}`, options)) };
}

test('two gateways share the count of a client, and each asks once for a key', async () => {
  const { a, b, endpoint, time } = await start();
  const answers = await Promise.all([a, b].flatMap((each) => Array.from({ length: 20 }, () => each.call('acme-key'))));
  expect(answers.filter(({ status }) => status === 200)).toHaveLength(5);
  expect([await a.brief('acme-spare'), await a.brief('made-up'), await a.brief('made-up'), await b.brief()]).toEqual([
    '429 0/5',
    '200 1/2',
    '200 0/2',
    '429 0/2',
  ]);
  time.now += 59_999;
  await a.call('acme-key');
  expect(endpoint.asked).toEqual(['acme-key', 'acme-key', 'acme-spare', 'made-up']);
  time.now += 1;
  await a.call('acme-key');
  await eventually(() => endpoint.asked.length === 5);
});

test("a client's own limits beat the overrides, and a change keeps the count", async () => {
  const { a, b, endpoint } = await start();
  expect([await a.brief('globex-key'), await b.brief('globex-key')]).toEqual(['200 8/9', '200 7/9']);
  endpoint.customers['globex-key'].limits.api = [daily('1,000')];
  a.runtime.rules.clients.forget('42');
  expect([await a.brief('globex-key'), await b.brief('globex-key')]).toEqual(['200 997/1000', '200 5/9']);
  endpoint.customers['globex-key'].limits.api = 'unlimited';
  a.runtime.rules.clients.forget('42');
  expect(await a.brief('globex-key')).toBe('200');
});

test('an answer that was on its way when its client was forgotten is not kept', async () => {
  const { a, endpoint } = await start();
  const held = new Promise((resolve) => Object.assign(endpoint, { fault: (_, answer) => resolve(answer) }));
  const first = a.brief('acme-key');
  const answer = await held;
  Object.assign(endpoint, { fault: undefined }).customers['acme-key'].tier = 'free';
  a.runtime.rules.clients.forget('acme');
  answer();
  expect([await first, await a.brief('acme-key')]).toEqual(['200 4/5', '200 0/2']);
});

test('a reload keeps the answers, unless it changes the lookup', async () => {
  const { a, endpoint } = await start();
  await a.call('acme-key');
  await a.reload(endpoint.setting, RULES.replace('limit: 5', 'limit: 6'));
  expect([await a.brief('acme-key'), endpoint.asked.length]).toEqual(['200 4/6', 1]);
  await a.reload(endpoint.setting.replace('/keys', '/v2/keys'));
  expect([await a.brief('acme-key'), endpoint.asked.length]).toEqual(['200 2/5', 2]);
});

test.each(['ttl: 1h', 'maxKeys: 50'])('after a reload that sets %s, the last answers stand', async (setting) => {
  const { a, endpoint, time } = await start('unknown: reject');
  await a.call('globex-key');
  endpoint.fault = (response) => response.destroy();
  await a.reload(`${endpoint.setting.replace(' }', `, ${setting} }`)}, unknown: reject`);
  expect([await a.brief('globex-key'), a.runtime.rules.clients.named('42').tier]).toEqual(['200 7/9', 'pro']);
  await eventually(() => a.failures().length === 1);
  endpoint.fault = undefined;
  delete endpoint.customers['globex-key'];
  time.now += 1000;
  await eventually(async () => (await a.brief('globex-key')) === '401');
});

describe('while the endpoint fails', () => {
  const answering = (body) => (response) => response.end(typeof body === 'string' ? body : JSON.stringify(body));
  test.each([
    ['it cannot be reached', (response) => response.destroy()],
    ['it answered with status 500', (response) => response.writeHead(500).end('no row for new-key')],
    ['it answered with status 307', (response) => response.writeHead(307, { location: '/login' }).end()],
    ['no answer within 2000 ms', (response) => response.write('{')],
    ['its answer is not JSON', answering('<html>new-key')],
    ['its answer is larger than 64 KiB', answering({ id: 'x', padding: 'x'.repeat(65_536) })],
    ['its answer has no id', answering({ error: 'not found' })],
    ['its answer has no id', answering('{ "id": 9007199254740993 }')],
    ['the tier in its answer is not text', answering({ id: 'x', tier: ['pro'] })],
    ['Invalid limits: "5/min". Give them by the name of their rule', answering({ id: 'x', limits: '5/min' })],
    [
      'Invalid limits.api.window: 60. Give it a unit',
      answering({ id: 'x', limits: { api: { limit: 1, window: 60 } } }),
    ],
  ])('%s: the last answer stands, and a new key gets 503', async (reason, fault) => {
    const { a, b, endpoint, time } = await start('unknown: reject');
    expect([await a.brief('acme-key'), await a.brief('made-up')]).toEqual(['200 4/5', '401']);
    endpoint.fault = fault;
    time.now += 60_000;
    const answers = await Promise.all([a.brief('acme-key'), a.brief('made-up'), b.call('new-key')]);
    expect(answers).toMatchObject(['200 3/5', '401', { status: 503, headers: { 'retry-after': '1' } }]);
    expect(b.failures()).toEqual([expect.stringContaining(reason)]);
    expect(JSON.stringify(b.logs)).not.toContain('new-key');

    Object.assign(endpoint, { fault: undefined }).customers['new-key'] = { id: 'new' };
    time.now += 999;
    expect(await b.brief('new-key')).toBe('503');
    time.now += 1;
    expect(await b.brief('new-key')).toBe('200 1/2');
  });

  test('a known client does not wait for it', async () => {
    const { a, endpoint, time } = await start();
    await a.call('acme-key');
    const held = new Promise((resolve) => Object.assign(endpoint, { fault: (_, answer) => resolve(answer) }));
    delete endpoint.customers['acme-key'];
    time.now += 60_000;
    expect([await a.brief('acme-key'), await a.brief('acme-key'), a.failures()]).toEqual(['200 3/5', '200 2/5', []]);
    (await held)();
    await eventually(() => a.runtime.lookups.counts.get('clients.lookup').unknown === 1);
    expect([await a.brief('acme-key'), endpoint.asked.length]).toEqual(['200 1/2', 2]);
  });

  test('a new key is counted by address, by default', async () => {
    const { a, b } = await startGateways(`lookup: { url: "http://127.0.0.1:${await freePort()}" }`);
    expect([await a.brief('one'), await b.brief('two'), await a.brief('three')]).toEqual([
      '200 1/2',
      '200 0/2',
      '429 0/2',
    ]);
    expect(b.failures()).toEqual(['it cannot be reached (ECONNREFUSED)']);
  });
});

describe('a flood', () => {
  const identify = (gateway, key, address) =>
    gateway.runtime.rules.clients.identify({ address, header: (name) => (name === 'x-api-key' ? key : undefined) });
  const many = (count, call) => Promise.all(Array.from({ length: count }, (_, i) => call(i)));

  test('of made-up keys is held to a rate, and keeps no client out', async () => {
    const endpoint = await startEndpoint({ old: { id: 'old', tier: 'pro' }, new: { id: 'new', tier: 'pro' } });
    const { a } = await startGateways(endpoint.setting.replace(' }', ', maxKeys: 10 }'));
    await a.call('old');
    const began = performance.now();
    await many(20, async (i) => {
      for (let j = 0; j < 40; j++) await a.call(`made-up-${i}-${j}`, from('203.0.113.9'));
    });
    expect(endpoint.asked.length).toBeGreaterThan(100);
    expect(endpoint.asked.length).toBeLessThanOrEqual(102 + (performance.now() - began) / 50);
    expect([await a.brief('old'), await a.brief('new', from('203.0.113.9'))]).toEqual(['200 3/5', '200 4/5']);
    expect(endpoint.asked.filter((key) => key === 'old')).toHaveLength(1);
  });

  test('from many addresses is held to a rate too', async () => {
    const { a, endpoint } = await start();
    const began = performance.now();
    for (let round = 0; round < 10; round++) await many(300, (i) => identify(a, `${round}-${i}`, `10.0.0.${i % 100}`));
    expect(endpoint.asked.length).toBeLessThanOrEqual(501 + (performance.now() - began) / 5);
    expect(endpoint.mostOpen).toBeLessThanOrEqual(32);
  });

  test('of 1,000 made-up keys a second from 50 addresses costs no real client its first call', async () => {
    const { a, endpoint } = await start();
    endpoint.fault = (_, answer) => setTimeout(answer, 100);
    const [flood, real] = [[], []];
    for (let tick = 0; tick < 60; tick++) {
      flood.push(many(50, (i) => identify(a, `made-up-${tick}-${i}`, `10.0.0.${i}`)));
      endpoint.customers[`key-${tick}`] = { id: tick };
      real.push(identify(a, `key-${tick}`, `10.0.1.${tick}`));
      await pause(50);
    }
    expect((await Promise.all(real)).map(({ id }) => id)).toEqual(real.map((_, i) => `${i}`));
    expect((await Promise.all(flood)).flat().some(({ isUnchecked }) => isUnchecked)).toBe(true);
  });

  test('of 1,000 real clients at once waits its turn at a 100 ms lookup', async () => {
    const { a, endpoint } = await start();
    endpoint.fault = (_, answer) => setTimeout(answer, 100);
    for (let i = 0; i < 1000; i++) endpoint.customers[`key-${i}`] = { id: i };
    await many(1000, (i) => identify(a, `key-${i}`, i % 2 ? '10.0.0.1' : `10.1.${i >> 8}.${i & 255}`));
    expect(a.runtime.lookups.counts.get('clients.lookup')).toEqual({ known: 1000, unknown: 0, failed: 0, skipped: 0 });
    expect(endpoint.mostOpen).toBe(32);
  }, 30_000);

  test('that fills the queue leaves room for other addresses, who go next', async () => {
    const turns = new Turns(1);
    const order = [];
    const run = (address) => turns.run(address, async () => order.push(address));
    const results = await Promise.all([...Array(4002).fill('flood'), 'other'].map(run));
    expect([results.indexOf(undefined), order.length, order.indexOf('other')]).toEqual([4001, 4002, 2]);
  });

  test('of real keys from one address is not', async () => {
    const { a, endpoint } = await start();
    for (let i = 0; i < 600; i++) endpoint.customers[`key-${i}`] = { id: i };
    for (const first of [0, 150, 300, 450]) await many(150, (i) => identify(a, `key-${first + i}`, '10.0.0.1'));
    expect(a.runtime.lookups.counts.get('clients.lookup')).toEqual({ known: 600, unknown: 0, failed: 0, skipped: 0 });
  });
});

test('unknown: reject holds only where a rule counts clients', async () => {
  const rules = `${RULES}
  - { name: login, match: { path: /login }, by: ip, limits: 3/h }
  - { name: trial, match: { path: /trial }, limits: 3/h, shadow: true }
  - { name: options, match: { path: /api/**, method: OPTIONS }, limits: 7/h }
exempt: [192.0.2.1]`;
  const { a, api } = await start('unknown: reject', { rules });
  const refusal = await a.call('made-up');
  expect([refusal.status, refusal.headers['www-authenticate'], JSON.parse(refusal.body).detail, api.seen]).toEqual([
    401,
    'Bearer',
    'Send a valid API key or token.',
    [],
  ]);
  const preflight = { method: 'OPTIONS', headers: { origin: 'http://a.test', 'access-control-request-method': 'GET' } };
  const requests = [{}, { path: '/login' }, { path: '/trial' }, { path: '/health' }, from('192.0.2.1'), preflight];
  const answers = await Promise.all(requests.map((request) => a.brief(undefined, request)));
  expect(answers).toEqual(['401', '200 2/3', '200', '200', '200', '200 6/7']);
});
