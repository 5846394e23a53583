// Middleware beside other people's: hooks that run twice, CORS and wrappers.
import { createServer } from 'node:http';
import fastifyCors from '@fastify/cors';
import { createAdaptorServer } from '@hono/node-server';
import expressCors from 'cors';
import express from 'express';
import Fastify from 'fastify';
import { Hono } from 'hono';
import { cors as honoCors } from 'hono/cors';
import { beforeEach, describe, expect, test, vi } from 'vitest';
import { rateLimit as forExpress } from '../../src/adapters/express.js';
import { rateLimit as forFastify } from '../../src/adapters/fastify.js';
import { rateLimit as forFetch } from '../../src/adapters/fetch.js';
import { rateLimit as forHono } from '../../src/adapters/hono.js';
import { loadRules } from '../../src/config/index.js';
import { concurrency, createLimiter, memoryStore } from '../../src/index.js';
import { closing, connectTo, headOf } from '../gateway/setup.js';
import { listen } from '../support/listen.js';
import { eventually } from '../support/processes.js';
import { fileWith } from '../support/rules.js';
import { FRAMEWORKS } from './frameworks.js';

let warnings: string[];
beforeEach(() => {
  warnings = [];
  const spy = vi.spyOn(console, 'warn').mockImplementation((line) => warnings.push(line));
  return () => spy.mockRestore();
});

const clock = () => 0;
const limiterOf = (limits, name?) => createLimiter({ name, limits, store: memoryStore({ clock }) });
const rulesOf = (text) => loadRules(fileWith(text), { clock });
const ok = async () => ({ status: 200, body: 'ok' });

async function statusesOf(url, count) {
  const statuses = [];
  while (statuses.length < count) {
    const response = await fetch(url);
    await response.arrayBuffer();
    statuses.push(response.status);
  }
  return statuses;
}

test.each([
  ['a proxy', (request) => new Proxy(request, {})],
  ['an heir', (request) => Object.create(request)],
])('Express charges once for a request that comes again as %s', async (_, wrap) => {
  const limit = forExpress({ limiter: limiterOf('2/h') });
  const app = express()
    .use(limit, (request, response, next) => limit(wrap(request), response, next))
    .use((_, response) => response.end());
  expect(await statusesOf(await listen(createServer(app)), 3)).toEqual([200, 200, 429]);
});

describe.each(Object.keys(FRAMEWORKS))('%s', (framework) => {
  const serve = async (limits, handle = ok) => listen(await FRAMEWORKS[framework](limits, handle));

  test('a limit that is met twice is charged once and holds one slot, and another still counts', async () => {
    const [limiter, other] = [limiterOf(['2/h', concurrency({ limit: 1 })]), limiterOf('9/h')];
    const url = await serve([{ limiter }, { limiter: other }, { limiter }]);
    expect(await statusesOf(url, 3)).toEqual([200, 200, 429]);
    expect((await other.peek('127.0.0.1')).remaining).toBe(7);
  });

  test('so is a rule', async () => {
    const rules = await rulesOf('rules: [{ name: api, limits: 2/h }]');
    expect(await statusesOf(await serve([{ rules }, { rules }]), 3)).toEqual([200, 200, 429]);
  });

  test('takes a wrapped limiter, which sees each call', async () => {
    const [limiter, calls] = [limiterOf(['1/h', concurrency({ limit: 1 })]), []];
    const logged =
      (method) =>
      (first, ...rest) =>
        calls.push(method) && limiter[method](first, ...rest);
    const wrapper = Object.fromEntries(['consume', 'refund', 'release'].map((method) => [method, logged(method)]));
    const url = await serve([{ limiter: wrapper, countStatuses: 401 }]);
    expect(await statusesOf(url, 1)).toEqual([200]);
    await eventually(() => calls.length === 3);
    expect([calls, (await limiter.peek('127.0.0.1')).allowed]).toEqual([['consume', 'refund', 'release'], true]);
  });

  test('takes a test double', async () => {
    const figures = { allowed: false, limit: 5, remaining: 0, retryAfterMs: 3000, resetAfterMs: 3000 };
    const refusal = { ...figures, reason: 'limit', source: 'store', limits: [{ name: 'plan', ...figures }] };
    const { status, headers } = await fetch(await serve([{ limiter: { consume: async () => refusal } }]));
    expect([status, headers.get('retry-after'), headers.get('ratelimit')]).toEqual([429, '3', '"plan";r=0;t=3']);
  });

  test('a delayed upload whose client leaves is neither charged nor served', async () => {
    const limiter = limiterOf([concurrency({ limit: 1 }), '9/h']);
    const holder = await limiter.consume('k');
    const [seen, sockets] = [[], []];
    const key = vi.fn(() => 'k');
    const server = await FRAMEWORKS[framework]([{ limiter, key, action: 'delay', maxWait: '30s' }], ({ url }) => {
      seen.push(new URL(url, 'http://h').pathname);
      return ok();
    });
    const url = await listen(server.on('connection', (socket) => sockets.push(socket)));
    const client = connectTo(url);
    client.write(headOf('POST /left', 900_000, 'Content-Type: text/plain') + 'x'.repeat(900_000));
    await eventually(() => key.mock.calls.length > 0);
    client.end();
    await closing(sockets[0]);
    await limiter.release(holder);
    expect(await statusesOf(`${url}/next`, 1)).toEqual([200]);
    expect([seen, (await limiter.peek('k')).limits[1].remaining]).toEqual([['/next'], 7]);
  });
});

test("Fastify's callNotFound runs the hook again, and the request is charged once", async () => {
  const app = Fastify();
  await app.register(forFastify, { limiter: limiterOf('4/h'), hook: 'preHandler' });
  app.get('/', (_, reply) => reply.callNotFound());
  expect(await statusesOf(await listen((await app.ready()).server), 5)).toEqual([404, 404, 404, 404, 429]);
});

describe('CORS middleware with exposed headers of its own', () => {
  const own = { origin: 'https://a.test', exposedHeaders: ['X-Total'] };
  const APPS = {
    Express: (options, order) =>
      createServer(express().use(order([forExpress(options), expressCors(own)]), (_, response) => response.end())),
    async Fastify(options, order) {
      const app = Fastify();
      for (const plugin of order([
        [forFastify, options],
        [fastifyCors, own],
      ]))
        await app.register(...plugin);
      return (await app.get('/', async () => 'ok').ready()).server;
    },
    Hono(options, order) {
      const steps = order([forHono(options), honoCors({ origin: own.origin, exposeHeaders: own.exposedHeaders })]);
      const { fetch } = new Hono().use(...steps).get('/', (context) => context.text('ok'));
      return createAdaptorServer({ fetch, overrideGlobalObjects: false });
    },
  };

  const NAME = 'Access-Control-Expose-Headers';
  const onHono = (set) => (options) =>
    new Hono()
      .use((context, next) => next().then(() => set(context)), forHono(options))
      .get('/', (context) => context.text('ok')).fetch;
  const aroundFetch = (options) => {
    const handler = forFetch(options)(() => new Response('ok'));
    return async (request) => {
      const response = await handler(request);
      response.headers.set(NAME, 'X-Total');
      return response;
    };
  };

  test.each([
    ["Hono's c.header", onHono((context) => context.header(NAME, 'X-Total'))],
    ["Hono's c.res", onHono((context) => context.res.headers.set(NAME, 'X-Total'))],
    ['a wrapper', aroundFetch],
  ])('sets them on the way out, with %s', async (_, appOf) => {
    const url = await listen(
      createAdaptorServer({
        fetch: appOf({ limiter: limiterOf('1/h'), key: () => 'k', headers: 'draft-8' }),
        overrideGlobalObjects: false,
      }),
    );
    for (const expected of [200, 429]) {
      const { status, headers } = await fetch(url, { headers: { origin: own.origin } });
      expect([status, headers.get(NAME)]).toEqual([expected, 'X-Total, Retry-After, RateLimit, RateLimit-Policy']);
    }
  });

  describe.each(Object.keys(APPS))('in %s', (name) => {
    test.each(['after', 'before'])('runs %s the limiter, and both lists arrive', async (place) => {
      const order = (steps) => (place === 'after' ? steps : steps.reverse());
      const url = await listen(await APPS[name]({ limiter: limiterOf('1/h'), headers: 'draft-8' }, order));
      const exposed = async () => {
        const { headers } = await fetch(url, { headers: { origin: own.origin } });
        return headers.get('access-control-expose-headers').split(/, */).sort();
      };
      const ours = ['RateLimit', 'RateLimit-Policy', 'Retry-After'];
      expect(await exposed()).toEqual([...ours, 'X-Total']);
      // A refusal never reaches what comes after it.
      expect(await exposed()).toEqual(place === 'after' ? ours : [...ours, 'X-Total']);
    });
  });
});

test('an address from one header brings no warning, whatever X-Forwarded-For the host adds', async () => {
  const address = ({ headers }) => headers.get('x-real-ip');
  const headers = { 'x-real-ip': '203.0.113.7', 'x-forwarded-for': '::1' };
  await forFetch({ limits: '1/h', address })(() => new Response())(new Request('http://a.test', { headers }));
  expect(warnings).toEqual([]);
});

test('sluicegate/fetch warns of a missing address only once one is needed', async () => {
  const rules = await rulesOf('rules: [{ name: api, limits: 9/h }]');
  const identify = ({ headers }) => headers.has('x-user') && { id: headers.get('x-user') };
  const handler = forFetch({ rules, identify })(() => new Response());
  await handler(new Request('http://a.test', { headers: { 'x-user': 'ada', 'x-forwarded-for': '192.0.2.1' } }));
  expect(warnings).toEqual([]);
  await handler(new Request('http://a.test'));
  expect(warnings).toEqual([expect.stringMatching(/had no address.*the option `address`/)]);
});

test.each(['draft-6', 'draft-7'])("%s gives a concurrency limit's policy its w", async (headers) => {
  const limiter = limiterOf([concurrency({ limit: 3, ttl: '45s' }), '9/h']);
  const response = await fetch(await listen(await FRAMEWORKS['Express 5']([{ limiter, headers }], ok)));
  expect(response.headers.get('ratelimit-policy')).toBe('3;w=45, 9;w=3600');
});
