// A serverless host may freeze as soon as it has the response.

import { Hono } from 'hono';
import { describe, expect, test } from 'vitest';
import { rateLimit as forFetch } from '../../src/adapters/fetch.js';
import { rateLimit as forHono } from '../../src/adapters/hono.js';
import { loadRules, settle } from '../../src/config/index.js';
import { concurrency, createLimiter } from '../../src/index.js';
import { mapStore } from '../custom/map-store.js';

const HOSTS = {
  fetch: (options, handler) => forFetch(options)(handler),
  Hono(options, handler) {
    const app = new Hono().use(forHono(options)).all('*', handler);
    return (request, context?) => app.fetch(request, {}, context);
  },
};

const request = () => new Request('http://app.test/');
const timeoutMs = 30_000;

/** `frozenUse` is what another instance would find if this one stopped now. */
function instance(limits) {
  const data = new Map();
  const limiterOn = (records) => createLimiter({ name: 'api', limits, timeoutMs, store: mapStore(records) });
  const frozenUse = async (key = 'ann') => (await limiterOn(new Map(data)).usage(key))[0].used;
  return { data, options: { limiter: limiterOn(data), key: () => 'ann' }, frozenUse };
}

describe.each(Object.entries(HOSTS))('%s', (_, serve) => {
  test('a refund is in the store before the response', async () => {
    const { options, frozenUse } = instance('5/h');
    await serve({ ...options, countStatuses: 401 }, () => new Response('ok'))(request());
    expect(await frozenUse()).toBe(0);
  });

  test('a slot is free before the response of a handler that throws', async () => {
    const { options, frozenUse } = instance(concurrency({ limit: 1 }));
    await expect(serve(options, () => Promise.reject('failed'))(request())).rejects.toBe('failed');
    expect(await frozenUse()).toBe(0);
  });

  test.each([
    ['its end', {}, 2],
    ['the last byte of its length', { 'content-length': '2' }, 1],
  ])('a slot is held while a body is sent, and is free before %s', async (_, headers, reads) => {
    const { options, frozenUse } = instance(concurrency({ limit: 1 }));
    const reader = (await serve(options, () => new Response('ok', { headers }))(request())).body.getReader();
    expect(await frozenUse()).toBe(1);
    for (let i = 0; i < reads; i++) await reader.read();
    expect(await frozenUse()).toBe(0);
  });

  test('a settlement that the handler does not await is in the store before the response', async () => {
    const { data, frozenUse } = instance('100/h');
    const rule = { name: 'api', by: 'global', cost: { reserve: 1, actual: 'header:x-cost' }, limits: '100/h' };
    const rules = await loadRules({ rules: [rule] }, { store: mapStore(data) });
    const handler = (native) => void settle(native, { cost: 7 }) ?? new Response('ok');
    await serve({ rules, address: () => '203.0.113.7' }, handler)(request());
    expect(await frozenUse('global')).toBe(7);
  });

  test("a flag rule's slot is free before another rule's refusal", async () => {
    const limits = concurrency({ limit: 1 });
    const { data, frozenUse } = instance(limits);
    const both = [
      { name: 'api', by: 'global', action: 'flag', limits },
      { name: 'closed', limits: '0/h' },
    ];
    const rules = await loadRules({ rules: both }, { store: mapStore(data) });
    const { status } = await serve({ rules, address: () => '203.0.113.7' }, () => new Response('ok'))(request());
    expect([status, await frozenUse('global')]).toEqual([429, 0]);
  });

  test.each(['context', 'option'])('the response does not wait for what the waitUntil of the %s takes', async (way) => {
    const { options, frozenUse } = instance('5/h');
    const work = [];
    const host = { waitUntil: (each) => work.push(each) };
    const handler = serve({ ...options, countStatuses: 401, ...(way === 'option' && host) }, () => new Response('ok'));
    await handler(request(), way === 'context' ? host : undefined);
    expect(await frozenUse()).toBe(1);
    await Promise.all(work);
    expect(await frozenUse()).toBe(0);
  });
});

test('holds a shadow rule’s slot until the body has been sent', async () => {
  const rules = await loadRules({
    rules: [{ name: 'trial', shadow: true, limits: { algorithm: 'concurrency', limit: 1 } }],
  });
  const held = async () =>
    (await rules.engine.peek([rules.compiled.get('trial').chargeOn('client:ada', {})])).limits[0].used;
  const handler = forFetch({ rules, identify: () => ({ id: 'ada' }), address: () => '192.0.2.1' })(
    () => new Response('ok'),
  );
  const response = await handler(new Request('http://app/'));
  expect(await held()).toBe(1);
  await response.text();
  expect(await held()).toBe(0);
});
