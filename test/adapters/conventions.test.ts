// What each adapter does in its own framework's way.
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { Controller, Get, HttpException, Module, UseGuards } from '@nestjs/common';
import { APP_FILTER, APP_GUARD } from '@nestjs/core';
import express from 'express';
import Fastify from 'fastify';
import { Hono } from 'hono';
import { cors } from 'hono/cors';
import Koa from 'koa';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { rateLimit as forExpress } from '../../src/adapters/express.js';
import { rateLimit as forFastify } from '../../src/adapters/fastify.js';
import { rateLimit as forFetch } from '../../src/adapters/fetch.js';
import { rateLimit as forHono } from '../../src/adapters/hono.js';
import { rateLimit as forKoa } from '../../src/adapters/koa.js';
import {
  rateLimit as forNest,
  RateLimit,
  RateLimitGuard,
  RateLimitModule,
  SkipRateLimit,
} from '../../src/adapters/nest.js';
import { rateLimit as forNode } from '../../src/adapters/node.js';
import { loadRules } from '../../src/config/index.js';
import { createLimiter, fixedWindow, memoryStore } from '../../src/index.js';
import { listen } from '../support/listen.js';
import { scratchFolder, startScript } from '../support/processes.js';
import { decorate, nestApp } from './frameworks.js';

afterEach(() => vi.restoreAllMocks());

const clock = () => 0;
const allowing = (limit, name = 'minute') =>
  createLimiter({ limits: fixedWindow({ limit, window: '1m', name }), store: memoryStore({ clock }) });

function rulesOf(text: string) {
  const file = join(scratchFolder(), 'rules.yaml');
  writeFileSync(file, text);
  return loadRules(file, { clock });
}

/** For each path in turn, the status and what remains. */
async function visit(url: string, paths: string[], init = {}) {
  const results: string[] = [];
  for (const path of paths) {
    const { status, headers } = await fetch(url + path, init);
    results.push(`${status} ${headers.get('x-ratelimit-remaining') ?? 'uncounted'}`);
  }
  return results;
}

describe('node:http', () => {
  test('a callback that takes no error is not called after one', async () => {
    const logged = vi.spyOn(console, 'error').mockImplementation(() => {});
    const error = new Error('No such user');
    const limit = forNode({ limiter: allowing(1), key: () => Promise.reject(error) });
    const url = await listen((request, response) => limit(request, response, () => response.end()));
    expect(await visit(url, ['/'])).toEqual(['500 uncounted']);
    expect(logged.mock.calls).toEqual([[error]]);
  });

  test('goes on in the same tick on the memory store, and listens for nothing', async () => {
    const limit = forNode({ limiter: allowing(1) });
    const url = await listen((request, response) => {
      const listeners = response.listenerCount('close');
      let hasGoneOn = false;
      limit(request, response, () => (hasGoneOn = true));
      response.end(JSON.stringify([hasGoneOn, response.listenerCount('close') - listeners]));
    });
    expect(await (await fetch(url)).json()).toEqual([true, 0]);
  });

  test('a cluster worker on the memory store is warned once, and its primary is not', async () => {
    const cluster = startScript('test/adapters/cluster.ts');
    expect(await cluster.exited).toBe(0);
    expect(cluster.output().trim().split('\n')).toEqual([
      expect.stringContaining('each worker admits the whole limit'),
    ]);
  });
});

describe('Express', () => {
  test('rules see the whole path under a mount point', async () => {
    const rules = await rulesOf('rules: [{ name: a, match: { path: /api/a }, limits: 1/h }]');
    const url = await listen(express().use('/api', forExpress({ rules }), (_, response) => response.end()));
    expect(await visit(url, ['/api/a', '/api/a', '/api/b'])).toEqual(['200 0', '429 0', '200 uncounted']);
  });

  test('`respond` may answer through req.res', async () => {
    const respond = (request) => request.res.status(418).json({ own: true });
    const refusal = await fetch(await listen(express().use(forExpress({ limiter: allowing(0), respond }))));
    expect([refusal.status, await refusal.json()]).toEqual([418, { own: true }]);
  });

  test('a request that was answered while it was being decided goes no further', async () => {
    const handler = vi.fn();
    const key = async (request) => void request.res.status(504).end();
    const url = await listen(express().use(forExpress({ limiter: allowing(1), key }), handler));
    expect(await visit(url, ['/'])).toEqual(['504 uncounted']);
    expect(handler).not.toHaveBeenCalled();
  });
});

describe('Fastify', () => {
  const ok = async () => 'ok';
  const serve = async (app) => listen((await app.ready()).server);
  const route = (rateLimit) => ({ config: { rateLimit } });

  test('routes change, replace or drop the limit, and unknown paths count', async () => {
    const app = Fastify().register(forFastify, {
      limiter: allowing(1),
      limits: fixedWindow({ limit: 9, window: '1m' }),
    });
    app
      .get('/', ok)
      .get('/costly', route({ cost: 5 }), ok)
      .get('/free', route(false), ok);
    app.get('/own', route({ limiter: allowing(1) }), ok);
    expect(await visit(await serve(app), ['/', '/costly', '/free', '/own', '/own', '/missing'])).toEqual([
      ...['200 8', '200 3', '200 uncounted'],
      ...['200 0', '429 0', '404 2'],
    ]);
  });

  test("a route's own limiter is charged once under two plugins, and keeps the file's proxies", async () => {
    const app = Fastify().register(forFastify, { rules: await rulesOf('{ trustedProxies: [127.0.0.1], rules: [] }') });
    app.register(forFastify, { limiter: allowing(9) }).get('/', route({ limiter: allowing(5) }), ok);
    const url = await serve(app);
    for (const client of ['203.0.113.1', '203.0.113.2']) {
      expect(await visit(url, ['/'], { headers: { 'x-forwarded-for': client } })).toEqual(['200 4']);
    }
  });

  test('`global: false` limits only the routes that ask', async () => {
    const app = Fastify().register(forFastify, { global: false });
    app.get('/', ok).get('/own', route({ limiter: allowing(5) }), ok);
    expect(await visit(await serve(app), ['/', '/own'])).toEqual(['200 uncounted', '200 4']);
  });

  test('covers only the context that registers it', async () => {
    const app = Fastify().get('/outside', ok);
    app.register(async (inner) => inner.register(forFastify, { limiter: allowing(5) }).get('/inside', ok));
    expect(await visit(await serve(app), ['/outside', '/inside'])).toEqual(['200 uncounted', '200 4']);
  });

  test('a later `hook` sees the body', async () => {
    const app = Fastify().post('/', ok);
    app.register(forFastify, { limiter: allowing(9), hook: 'preHandler', cost: ({ body }) => body.length });
    expect(await visit(await serve(app), ['/'], { method: 'POST', body: 'abc' })).toEqual(['200 6']);
  });

  test("a mistake in a route's settings is reported where the route is declared", async () => {
    const app = await Fastify().register(forFastify, { limiter: allowing(1) });
    expect(() => app.get('/a', route({ max: 5 }), ok)).toThrow('"max"');
    expect(() => app.get('/b', route(true), ok)).toThrow('Invalid rateLimit of a route: true');
  });

  test('works with inject, and warns through the logger', async () => {
    const lines = [];
    const logger = { level: 'warn', stream: { write: (line) => lines.push(JSON.parse(line).msg) } };
    const app = Fastify({ logger }).register(forFastify, { limiter: allowing(1), countStatuses: [200] });
    const request = { url: '/', headers: { 'x-forwarded-for': '203.0.113.1', 'x-ratelimit-exceeded': 'forged' } };
    app.get('/', ok);
    expect([(await app.inject(request)).statusCode, (await app.inject(request)).statusCode]).toEqual([200, 429]);
    expect(lines).toEqual([expect.stringContaining('no proxy is trusted')]);
  });
});

describe('Koa', () => {
  const serve = (...middlewares) => listen(middlewares.reduce((app, each) => app.use(each), new Koa()).callback());

  test('the headers outlive an error, even one that is thrown again and again', async () => {
    const error = Object.assign(new Error('Who are you?'), { status: 401, expose: true, headers: { own: 'yes' } });
    const limits = [allowing(5, 'a'), allowing(9, 'b')].map((limiter) => forKoa({ limiter }));
    const url = await serve(...limits, () => Promise.reject(error));
    await fetch(url);
    const { status, headers } = await fetch(url);
    expect([status, headers.get('own'), headers.get('ratelimit')]).toEqual([401, 'yes', '"b";r=7;t=60, "a";r=3;t=60']);
  });

  test('`respond` may set the body', async () => {
    const respond = (context) => Object.assign(context, { body: 'Later' }).body;
    const refusal = await fetch(await serve(forKoa({ limiter: allowing(0), respond })));
    expect([refusal.status, await refusal.text()]).toEqual([429, 'Later']);
  });
});

describe('Hono', () => {
  test('with no address and no key, a request fails with the remedy', async () => {
    const app = new Hono()
      .use(forHono({ limiter: allowing(1) }))
      .onError(({ message }, { text }) => text(message, 500));
    expect(await (await app.request('/')).text()).toContain('Give `key`, or `address`');
  });

  test("a refusal keeps earlier middleware's headers, and `respond` may use the context", async () => {
    const limit = forHono({ limiter: allowing(0), key: () => 'a', respond: (context) => context.json({ own: true }) });
    const app = new Hono().use(cors({ origin: 'https://app.example' }), limit);
    const refusal = await app.request('/', { headers: { origin: 'https://app.example' } });
    expect([refusal.status, await refusal.json()]).toEqual([429, { own: true }]);
    expect(refusal.headers.get('access-control-allow-origin')).toBe('https://app.example');
  });

  test('adds headers to a response whose own are immutable', async () => {
    const app = new Hono().use(forHono({ limiter: allowing(5), key: () => 'a' }));
    const { status, headers } = await app.get('/', () => Response.redirect('https://app.example/')).request('/');
    expect([status, headers.get('x-ratelimit-remaining')]).toEqual([302, '4']);
  });
});

describe('Request and Response', () => {
  test('needs a key or an address', async () => {
    const rules = await rulesOf('rules: []');
    expect(() => forFetch({ limiter: allowing(1) })).toThrow('Give `key`, or `address`');
    expect(() => forFetch({ rules })).toThrow('Give `identify`, or `address`');
  });

  test("passes on the handler's arguments, and adds headers to a fetched response", async () => {
    const upstream = await listen(createServer((request, response) => response.end(request.url)));
    const limited = forFetch({ limiter: allowing(5), key: () => 'a' });
    const response = await limited((_, { id }) => fetch(`${upstream}/${id}`))(new Request('http://app.test/'), {
      id: 7,
    });
    expect([await response.text(), response.headers.get('x-ratelimit-remaining')]).toEqual(['/7', '4']);
  });

  test("an address from the platform's header brings no warning about proxies", async () => {
    const warn = vi.spyOn(console, 'warn');
    const handler = forFetch({ limiter: allowing(1), address: ({ headers }) => headers.get('x-real-ip') })(
      () => new Response(),
    );
    const statusFor = async (address) =>
      (await handler(new Request('http://app.test/', { headers: { 'x-real-ip': address } }))).status;
    expect([await statusFor('203.0.113.1'), await statusFor('203.0.113.2')]).toEqual([200, 200]);
    expect(await statusFor('203.0.113.1')).toBe(429);
    expect(warn).not.toHaveBeenCalled();
  });
});

describe.each(['Express', 'Fastify'] as const)('Nest on %s', (platform) => {
  function controller(path: string, own, routes: Record<string, unknown[]>) {
    class Routes {}
    for (const [name, decorators] of Object.entries(routes)) {
      Routes.prototype[name] = () => 'ok';
      decorate(Routes, [Get(name), ...decorators], name);
    }
    return decorate(Routes, [Controller(path), ...own]);
  }
  const serve = async (metadata) => listen(await (await nestApp(platform, metadata)).server());

  test("decorators change, replace or drop the limit, and a method's outranks its controller's", async () => {
    const controllers = [
      controller('a', [], { plain: [], costly: [RateLimit({ cost: 5 })], own: [RateLimit({ limiter: allowing(1) })] }),
      controller('b', [SkipRateLimit()], { free: [], counted: [RateLimit({})] }),
    ];
    const url = await serve({ imports: [RateLimitModule.forRoot({ limiter: allowing(9) })], controllers });
    expect(await visit(url, ['/a/plain', '/a/costly', '/a/own', '/a/own', '/b/free', '/b/counted'])).toEqual([
      ...['200 8', '200 3', '200 0', '429 0'],
      ...['200 uncounted', '200 2'],
    ]);
  });

  test('with no guard, a decorator enforces its own limits', async () => {
    const url = await serve({ controllers: [controller('a', [RateLimit({ limits: '1/h' })], { b: [] })] });
    expect(await visit(url, ['/a/b', '/a/b'])).toEqual(['200 0', '429 0']);
  });

  test('a decorator that cannot be enforced stops the start', async () => {
    const routeWith = (options) => ({ controllers: [controller('a', [], { b: [RateLimit(options)] })] });
    const imports = [RateLimitModule.forRoot({ limits: '9/min' })];
    class Mailer {
      send() {}
    }
    const providers = [decorate(Mailer, [RateLimit({ limits: '1/h' })], 'send')];
    await expect(serve(routeWith({ cost: 5 }))).rejects.toThrow(/"Routes.b".*Pass one of { limits/);
    await expect(serve({ imports, ...routeWith({ max: 5 }) })).rejects.toThrow(/"Routes.b".*"max"/);
    await expect(serve({ imports, providers })).rejects.toThrow(/"Mailer.send". It is no route, resolver or WebSocket/);
  });

  test('options come from other providers, and binding the guard again charges nothing more', async () => {
    const settings = decorate(class {}, [Module({ providers: [{ provide: 'max', useValue: 7 }], exports: ['max'] })]);
    const useFactory = async (max) => ({ limiter: allowing(max) });
    const url = await serve({
      imports: [RateLimitModule.forRootAsync({ imports: [settings], inject: ['max'], useFactory })],
      providers: [{ provide: APP_GUARD, useClass: RateLimitGuard }],
      controllers: [controller('a', [UseGuards(RateLimitGuard)], { b: [] })],
    });
    expect(await visit(url, ['/a/b'])).toEqual(['200 6']);
  });

  test('a guard of its own runs after authentication, and its refusal reaches exception filters', async () => {
    const signIn = { canActivate: (context) => Boolean(Object.assign(context.getArgByIndex(0), { user: 'ann' })) };
    const limiter = allowing(1);
    await limiter.consume('ann');
    const caught = [];
    const filter = { catch: (error, host) => caught.push(error) && host.getArgByIndex(1).status(420).send('{}') };
    const url = await serve({
      providers: [{ provide: APP_FILTER, useValue: filter }],
      controllers: [controller('a', [], { b: [UseGuards(signIn, forNest({ limiter, key: ({ user }) => user }))] })],
    });
    expect(await visit(url, ['/a/b'])).toEqual(['420 0']);
    expect(caught.map((error) => error instanceof HttpException && error.getStatus())).toEqual([429]);
  });
});

test.each([
  ['a 401', new Response('No', { status: 401 }), 2],
  ['a redirect', new Response(null, { status: 302 }), 5],
  ['what has no status', 'failed', 2],
])('countStatuses goes by what a handler throws: %s', async (_, thrown, expected) => {
  const options = () => ({ limiter: createLimiter({ limits: '2/day' }), key: () => 'ann', countStatuses: [401] });
  const handler = vi.fn(() => Promise.reject(thrown));
  for (const serve of [forFetch(options())(handler), new Hono().use(forHono(options())).all(handler).fetch]) {
    handler.mockClear();
    for (let i = 0; i < 5; i++) await Promise.allSettled([serve(new Request('http://app.test/'))]);
    expect(handler).toHaveBeenCalledTimes(expected);
  }
});
