import Fastify from 'fastify';
import { describe, expect, test } from 'vitest';
import { rateLimit as forExpress } from '../../src/adapters/express.js';
import { rateLimit as forFastify } from '../../src/adapters/fastify.js';
import { loadRules } from '../../src/config/index.js';
import { ArgumentError, createLimiter, memoryStore } from '../../src/index.js';

test.each([
  [{ windowMs: 60_000, limit: 100 }, `"windowMs". Here it is limits, as in limits: '100/15m'.`],
  [{ limits: '5/min', skipSuccessfulRequests: true }, `Here it is countStatuses: ['4xx', '5xx'].`],
  [{ limiter: createLimiter({ limits: '1/s' }), keyGenerator: String }, '"keyGenerator". Here it is key.'],
  [{ limiter: createLimiter({ limits: '1/s' }), store: memoryStore() }, 'option for rateLimit: "store"'],
  [{ limits: '5/min', nmae: 'api' }, /"nmae".*\bname\b/],
  [undefined, 'Pass one of { limits'],
])('%j gets an error that names our option', (options, message) => {
  expect(() => forExpress(options)).toThrow(message);
  expect(() => forExpress(options)).toThrow(ArgumentError);
});

async function appWith(options, routes) {
  const app = Fastify();
  await app.register(forFastify, options);
  for (const [path, rateLimit] of Object.entries(routes)) app.get(path, { config: { rateLimit } }, async () => 'ok');
  return async (...paths) => {
    const statuses = [];
    for (const path of paths) statuses.push((await app.inject(path)).statusCode);
    return statuses;
  };
}

test("routes share the counts of the plugin's limits, unless they have a name", async () => {
  const store = memoryStore();
  const routes = { '/a': undefined, '/dear': { cost: 2 }, '/login': { name: 'login', limits: '1/min' } };
  const statuses = await appWith({ limits: '3/min', store }, routes);
  expect(await statuses('/a', '/dear', '/a', '/login', '/login')).toEqual([200, 200, 429, 200, 429]);
  expect(await createLimiter({ name: 'login', limits: '1/min', store }).usage('127.0.0.1')).toMatchObject([
    { used: 1 },
  ]);
});

test.each([
  ['no limits', async () => ({ global: false })],
  ['rules', async () => ({ rules: await loadRules({ rules: [{ name: 'api', limits: '9/min' }] }) })],
])("under a plugin with %s, each route's limits are its own", async (_, options) => {
  const statuses = await appWith(await options(), { '/a': { limits: '1/min' }, '/b': { limits: '1/min' } });
  expect(await statuses('/a', '/b', '/a')).toEqual([200, 200, 429]);
});

describe('with no limits of its own', () => {
  test('a limiter takes those of each call, and can block and reset', async () => {
    const limiter = createLimiter({ onThreshold() {} });
    const allows = async () => (await limiter.consume('ann', { limits: '1/h' })).allowed;
    expect([await allows(), await allows()]).toEqual([true, false]);
    await limiter.reset('ann');
    await limiter.block('ann', '1h');
    expect(await allows()).toBe(false);
    await limiter.unblock('ann');
    expect(await allows()).toBe(true);
  });

  test('a call that brings none is a mistake', async () => {
    const limiter = createLimiter({});
    expect(() => limiter.consumeSync('ann')).toThrow('give each call some');
    expect(() => forExpress({ limiter })).toThrow('give each call some');
    for (const method of ['consume', 'peek', 'wait', 'usage'])
      await expect(limiter[method]('ann')).rejects.toThrow('give each call some');
  });

  test("middleware takes a function's, and fails a request for which that gives none", async () => {
    const limits = ({ url }) => ({ '/free': '1/h', '/dear': '3/h' })[url];
    const statuses = await appWith({ limits }, { '/free': undefined, '/dear': { cost: 2 }, '/none': undefined });
    expect(await statuses('/free', '/free', '/dear', '/dear', '/none')).toEqual([200, 429, 200, 429, 500]);
  });
});
