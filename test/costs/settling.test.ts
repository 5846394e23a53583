import { createServer } from 'node:http';
import { Controller, Post, Req, Res } from '@nestjs/common';
import express from 'express';
import Fastify from 'fastify';
import { Hono } from 'hono';
import Koa from 'koa';
import { describe, expect, onTestFinished, test } from 'vitest';
import { accountOf } from '../../src/accounts/account.js';
import { rateLimit as forExpress } from '../../src/adapters/express.js';
import { rateLimit as forFastify } from '../../src/adapters/fastify.js';
import { rateLimit as forFetch } from '../../src/adapters/fetch.js';
import { rateLimit as forHono } from '../../src/adapters/hono.js';
import { rateLimit as forKoa } from '../../src/adapters/koa.js';
import { RateLimitModule } from '../../src/adapters/nest.js';
import { rateLimit as forNode } from '../../src/adapters/node.js';
import { loadRules, settle } from '../../src/config/index.js';
import { decorate, nestApp } from '../adapters/frameworks.js';
import { listen } from '../support/listen.js';
import { eventually } from '../support/processes.js';
import { fileWith, START } from '../support/rules.js';
import { startService } from '../support/service.js';
import { CHAT, NOTHING, RESERVED, RULES, startTeam } from './setup.js';
import { BILLED, PRICED } from './usages.js';

const USAGE = { prompt_tokens: 100, completion_tokens: 20 };
const CHARGED = { tokens: 120, budget: 600 };
const POST = { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(CHAT) };

async function usedIn(rules) {
  const entries = accountOf(rules, 'ada').counts.map(async (charge) => [
    charge.rule.name,
    (await rules.engine.peek([charge])).limits[0].used,
  ]);
  return Object.fromEntries(await Promise.all(entries));
}

const served = async (server) => (await fetch(await listen(server), POST)).status;

const nestOn = (platform) => async (options, handle) => {
  class Asking {
    async ask(request, response) {
      response.status(await handle(request)).send();
    }
  }
  Req()(Asking.prototype, 'ask', 0);
  Res()(Asking.prototype, 'ask', 1);
  const controllers = [decorate(decorate(Asking, [Post()], 'ask'), [Controller()])];
  return served(await (await nestApp(platform, { imports: [RateLimitModule.forRoot(options)], controllers })).server());
};

/** Each serves one request. `handle` is given what a handler is, and gives a status. */
const APPS = {
  'node:http'(options, handle) {
    const limit = forNode(options);
    return served(
      createServer((request, response) =>
        limit(request, response, async () => response.writeHead(await handle(request)).end()),
      ),
    );
  },
  'Nest on Express': nestOn('Express'),
  'Nest on Fastify': nestOn('Fastify'),
  Express: (options, handle) =>
    served(
      express().use(express.json(), forExpress(options), async (request, response) =>
        response.sendStatus(await handle(request)),
      ),
    ),
  async Fastify(options, handle) {
    const app = Fastify().register(forFastify, options);
    app.post('/', async (request, reply) => reply.code(await handle(request)).send());
    return served((await app.ready()).server);
  },
  Koa(options, handle) {
    const app = new Koa().use(forKoa(options)).use(async (context) => {
      context.status = await handle(context);
    });
    return served(createServer(app.callback()));
  },
  async Hono(options, handle) {
    const app = new Hono()
      .use(forHono(options))
      .post('/', async (context) => context.body(null, await handle(context)));
    return (await app.request('/', POST)).status;
  },
  async fetch(options, handle) {
    const handler = forFetch(options)(async (request) => new Response(null, { status: await handle(request) }));
    return (await handler(new Request('http://app/', POST))).status;
  },
};

async function serve(app, handle, text = RULES) {
  const rules = await loadRules(fileWith(`rules: ${text}`), { clock: () => START });
  onTestFinished(() => rules.close());
  return { status: await app({ rules, identify: () => ({ id: 'ada' }) }, handle), used: () => usedIn(rules) };
}

describe.each(Object.entries(APPS))('a handler in %s', (_, app) => {
  test('settles with a usage, once, even after its response', async () => {
    let seen;
    const { used } = await serve(app, (request) => {
      seen = request;
      return 200;
    });
    await settle(seen, { usage: undefined });
    expect(await used()).toEqual(RESERVED);
    await settle(seen, { usage: USAGE });
    await settle(seen, { usage: { input_tokens: 1, output_tokens: 1 } });
    expect(await used()).toEqual(CHARGED);
  });

  test('that fails and settles afterwards is charged what it settles', async () => {
    let seen;
    const { used } = await serve(app, (request) => {
      seen = request;
      return 502;
    });
    await eventually(async () => expect(await used()).toEqual(NOTHING));
    await settle(seen, { cost: 1000, rule: 'tokens' });
    await settle(seen, { cost: 5, rule: 'tokens' });
    expect(await used()).toEqual({ ...NOTHING, tokens: 1000 });
  });

  test('hears of a rule that is misspelt, and of the wrong object', async () => {
    let seen;
    const { used } = await serve(app, (request) => {
      seen = request;
      return 200;
    });
    await expect(settle(seen, { cost: 1, rule: 'tokns' })).rejects.toThrow(/"tokns".*Use one of: tokens, budget\./);
    for (const wrong of [{}, undefined, seen.res ?? seen.headers ?? seen.req])
      await expect(settle(wrong, { cost: 1 })).rejects.toThrow('It has met no rules.');
    expect(await used()).toEqual(RESERVED);
  });

  test('that fails is charged only what it has settled', async () => {
    const { status, used } = await serve(app, (request) =>
      settle(request, { cost: 77, rule: 'tokens' }).then(() => 500),
    );
    expect([status, await used()]).toEqual([500, { ...NOTHING, tokens: 77 }]);
  });
});

test.each(['before', 'after'])(
  'a status that does not count is free, though it is settled %s it is sent',
  async (when) => {
    const rule = { name: 'tokens', cost: { tokens: 'total' }, limits: '100000/h', countStatuses: ['2xx'] };
    const rules = await loadRules({ rules: [rule] }, { clock: () => START });
    const seen = [];
    const serveWith = (status) =>
      APPS.fetch({ rules, identify: () => ({ id: 'ada' }) }, async (request) => {
        if (when === 'before') await settle(request, { cost: 5000 });
        seen.push(request);
        return status;
      });
    await serveWith(200);
    await serveWith(500);
    for (const request of seen) await settle(request, { cost: 5000 });
    expect(await usedIn(rules)).toEqual({ tokens: 5000 });
  },
);

test('each key of a batch keeps what it reserved, if the upstream reports no cost', async () => {
  const rules = '[{ name: rows, by: "body:user", cost: { reserve: 10, actual: "header:x-cost" }, limits: 1000/h }]';
  const team = await startTeam({ rules });
  await team.post(['a', 'b', 'b', 'b'].map((user) => ({ user })));
  await eventually(() => team.lines().length === 1);
  const { engine, compiled } = team.runtime.rules;
  const { limits } = await engine.peek(['a', 'b'].map((key) => compiled.get('rows').chargeOn(`body:user=${key}`, {})));
  expect(limits.map(({ used }) => used)).toEqual([10, 30]);
});

test('settling is no mistake for a client to whom no rule applied', async () => {
  const rules = await loadRules(fileWith(`exempt: ada\nrules: ${RULES}`));
  const handle = (request) => settle(request, { usage: USAGE, rule: 'tokens' }).then(() => 200);
  expect(await APPS.fetch({ rules, identify: () => ({ id: 'ada' }) }, handle)).toBe(200);
});

describe('a cost in a header of the response', () => {
  const withCost = () => new Response(null, { headers: { 'X-Cost': '6.5' } });
  const onNode = (answer) => (options) => {
    const limit = forNode(options);
    return served(createServer((request, response) => limit(request, response, () => answer(response))));
  };

  test.each([
    ['Express', (options) => served(express().use(forExpress(options), (_, res) => res.set('X-Cost', '7').end()))],
    ['writeHead with an object', onNode((response) => response.writeHead(200, 'OK', { 'X-COST': 7 }).end())],
    ['writeHead with a list', onNode((response) => response.writeHead(200, ['a', 'x-cost', 'X-Cost', '7']).end())],
    [
      'a trailer',
      onNode((response) => response.write('a', () => [response.addTrailers({ 'x-cost': '7' }), response.end()])),
    ],
    [
      'Fastify',
      async (options) => {
        const app = Fastify().register(forFastify, options);
        app.post('/', (_, reply) => reply.code(500).header('X-Cost', 7).send());
        return served((await app.ready()).server);
      },
    ],
    [
      'Koa',
      (options) =>
        served(
          new Koa()
            .use(forKoa(options))
            .use((context) => context.set('X-Cost', '7'))
            .callback(),
        ),
    ],
    ['Hono', (options) => new Hono().use(forHono(options)).post('/', withCost).request('/', POST)],
    ['fetch', (options) => forFetch(options)(withCost)(new Request('http://app/', POST))],
  ])('is read in %s', async (_, app) => {
    const rules = await loadRules(
      fileWith('rules: { name: query, cost: { actual: "header:X-Cost", reserve: 50 }, limits: 100/h }'),
    );
    await app({ rules, headers: false, identify: () => ({ id: 'ada' }) });
    await eventually(async () => expect(await usedIn(rules)).toEqual({ query: 7 }));
  });
});

test('settle says what is wrong with a call, and takes another model', async () => {
  const { used } = await serve(APPS.fetch, async (request) => {
    await expect(settle(request, { cost: 5 })).rejects.toThrow('count tokens and money. Name one in rule.');
    await expect(settle(request, { usage: USAGE, model: 'huge-1' })).rejects.toThrow('has no price');
    await settle(request, { usage: USAGE, model: 'small-1' });
    return 200;
  });
  expect(await used()).toEqual({ tokens: 120, budget: 27 });
});

describe.each(BILLED)('%s', (_, { usage, model, service_tier: serviceTier }, expected) => {
  test('is charged by a handler', async () => {
    const handle = (request) => settle(request, { usage, model, serviceTier }).then(() => 200);
    expect(await (await serve(APPS.fetch, handle, PRICED)).used()).toEqual(expected);
  });

  test('is charged by /v1/settle', async () => {
    const service = await startService(`service: { listen: 0 }\nrules: ${PRICED}`);
    const { receipts } = await service.check(['tokens', 'budget'].map((rule) => ({ rule, key: 'ada' })));
    for (const receipt of receipts) await service.settle({ receipt, usage, model, serviceTier });
    expect(await usedIn(service.runtime.rules)).toEqual(expected);
  });
});

test('middleware reserves what is left, learns from what handlers settle, and charges once if it is met twice', async () => {
  const cost = { prices: { '*': { input: 3, output: 15, tiers: { priority: 2 } } } };
  const limits = { algorithm: 'calendar-quota', limit: 1, per: 'month' };
  const rules = await loadRules({ rules: [{ name: 'budget', cost, limits }] }, { clock: () => START });
  const limit = forFetch({ rules, identify: () => ({ id: 'ada' }) });
  const open = [];
  const handler = limit(limit((request) => new Response(`${open.push(request)}`)));
  const body = JSON.stringify({ ...CHAT, max_tokens: undefined, service_tier: 'priority' });
  async function admittedOf(count) {
    await Promise.all(Array.from({ length: count }, () => handler(new Request('http://app/', { ...POST, body }))));
    return (await Promise.all(open.splice(0).map((request) => settle(request, { usage: USAGE })))).length;
  }
  for (let i = 0; i < 5; i++) expect(await admittedOf(20)).toBe(2);
  expect([await admittedOf(100), await usedIn(rules)]).toEqual([100, { budget: 110 * 1200 }]);
});

describe('/v1/settle', () => {
  async function checked() {
    const service = await startService(`service: { listen: 0 }\nrules: ${RULES}`);
    const { receipts } = await service.check(['tokens', 'budget'].map((rule) => ({ rule, key: 'ada' })));
    return { ...service, receipts, used: () => usedIn(service.runtime.rules) };
  }

  test.each([
    [{ usage: USAGE }, CHARGED],
    [{ usage: USAGE, status: 500 }, CHARGED],
    [{ usage: { prompt_tokens: 8 } }, { tokens: 8, budget: 24 }],
    [
      { usage: { input_tokens: 100, output_tokens: 20, input_tokens_details: { cached_tokens: 90 } } },
      { tokens: 120, budget: 357 },
    ],
    [{ usage: { input_tokens: 10, output_tokens: 20, cache_read_input_tokens: 90 } }, { tokens: 120, budget: 357 }],
    [{ status: 500 }, NOTHING],
    [{}, { tokens: 1000, budget: 15_000 }],
  ])('takes %j', async (result, expected) => {
    const service = await checked();
    for (const receipt of service.receipts)
      expect((await service.settle({ receipt, model: 'large-1', ...result })).status).toBe(200);
    expect(await service.used()).toEqual(expected);
  });

  test('names the field at fault, and leaves the receipt good', async () => {
    const service = await checked();
    const receipt = service.receipts[1];
    const faults = [
      ['usage', { usage: { ...USAGE, completion_tokens: -1 }, model: 'large-1' }],
      ['model', { usage: USAGE }],
      ['model', { usage: USAGE, model: 'huge-1' }],
      ['cost', { usage: USAGE, model: 'large-1', cost: 1 }],
    ];
    for (const [field, call] of faults)
      expect((await service.settle({ receipt, ...call })).body).toMatchObject({ status: 400, field });
    expect((await service.settle({ receipt, usage: USAGE, model: 'large-1' })).status).toBe(200);
  });

  test('is named at the start as the remedy for /v1/auth', async () => {
    expect((await checked()).warnings()).toEqual([expect.stringMatching(/auth .* cannot settle.*: tokens, budget\./)]);
  });
});

test.each([
  ['fetch', (options, handle) => forFetch(options)(handle)],
  ['Hono', (options, handle) => new Hono().use(forHono(options)).post('/', handle).fetch],
])('a settling that nobody awaits is given to waitUntil, through %s', async (_, handlerFor) => {
  const kept = [];
  const context = { waitUntil: (work) => kept.push(work) };
  const app = (options, handle) => handlerFor(options, handle)(new Request('http://app/', POST), {}, context);
  let seen;
  const { used } = await serve(app, (request) => {
    seen = request;
    return new Response();
  });
  await Promise.all(kept.splice(0));
  void settle(seen, { usage: USAGE });
  expect(kept).toHaveLength(1);
  await kept[0];
  expect(await used()).toEqual(CHARGED);
});
