// A Worker as users write them. Each path is one way to use a limiter.
import { Hono } from 'hono';
import { rateLimit } from '../../src/adapters/fetch.js';
import { rateLimit as honoRateLimit } from '../../src/adapters/hono.js';
import { concurrency, consumeAll, createLimiter, slidingLog, tokenBucket } from '../../src/index.js';
import { durableObjectStore, RateLimitObject } from '../../src/stores/cloudflare/index.js';
import { checkStore } from '../../src/testing/index.js';

export { RateLimitObject };

/** The same, and it tells what it has stored. */
export class OpenObject extends RateLimitObject {
  constructor(readonly state) {
    super(state);
  }

  async fetch(request) {
    if (request.method === 'DELETE') this.state.abort('reset');
    if (request.method === 'POST') return super.fetch(request);
    const { storage } = this.state;
    return Response.json({ keys: [...(await storage.list()).keys()], hasAlarm: (await storage.getAlarm()) !== null });
  }
}

/** Fails in the way that the key names. */
export class BrokenObject {
  async fetch(request) {
    const body = await request.text();
    if (body.includes('"throws"')) throw new Error('out of order');
    if (body.includes('"is flagged"')) throw Object.assign(new Error('Too many requests.'), { overloaded: true });
    if (body.includes('"says so"')) throw new Error('Durable Object is overloaded.');
    if (body.includes('"hangs"')) await new Promise((resolve) => setTimeout(resolve, 30_000));
    return new Response('Hello');
  }
}

const stores = new Map();
let isCutOff = false;

/** With `once`, the isolate makes one store for all its requests. */
function storeFor(namespace, { once }) {
  if (!once || !stores.has(once)) stores.set(once, durableObjectStore({ namespace }));
  return stores.get(once);
}

const limiterFor = (env, query, limits, options = {}) =>
  createLimiter({
    name: 'api',
    limits,
    store: storeFor(env.LIMITS, query),
    onStoreFailure: 'deny',
    timeoutMs: 20_000,
    ...options,
  });
const hourly = (limit) => slidingLog({ limit, window: '1h' });
const paced = tokenBucket({ capacity: 2, refill: '10/s' });
const objectFor = (namespace, name) => namespace.get(namespace.idFromName(name));

/** A slot or a refund is given back after the response, when the runtime would end the request. */
const ENDINGS = {
  slot: { limits: concurrency({ limit: 1, ttl: '1h' }) },
  queue: { limits: concurrency({ limit: 1, ttl: '1h' }), action: 'delay', maxWait: '20s' },
  refund: { limits: hourly(1), countStatuses: [401] },
};

const ROUTES = {
  relay: async (env, { name }, request) =>
    objectFor(env.LIMITS, name).fetch('http://object/', { method: 'POST', body: await request.text() }),
  check: (env) =>
    checkStore((options) => durableObjectStore({ namespace: env.LIMITS, ...options })).then(() => 'passed'),
  consume: (env, query) => limiterFor(env, query, hourly(Number(query.limit)), { lease: 50 }).consume(query.key),
  wait: (env, query) => limiterFor(env, query, paced).wait(query.key, { maxWaitMs: 20_000 }),
  delay(env, query, request) {
    const options = { limiter: limiterFor(env, query, paced), key: () => query.key, action: 'delay', maxWait: '20s' };
    return rateLimit(options)(() => Response.json({ allowed: true }))(request);
  },
  end(env, query, request, context) {
    const { limits, ...options } = ENDINGS[query.what];
    Object.assign(options, { limiter: limiterFor(env, query, limits), key: () => query.key });
    const handler = () => Response.json({ allowed: true });
    if (query.through === 'fetch') return rateLimit(options)(handler)(request, env, context);
    return new Hono().use(honoRateLimit(options)).all('*', handler).fetch(request, env, context);
  },
  async trips(env) {
    const names = [];
    const idFromName = (name) => names.push(name) && env.LIMITS.idFromName(name);
    const store = durableObjectStore({ namespace: { idFromName, get: (id) => env.LIMITS.get(id) } });
    const [api, login] = ['api', 'login'].map((name) => limiterFor(env, {}, [hourly(5), '9/d'], { name, store }));
    const both = (first, second) =>
      consumeAll([
        { limiter: api, key: first },
        { limiter: login, key: second },
      ]);
    const decisions = [await both('one', 'one'), await both('two', 'three')];
    decisions.push(...(await Promise.all([api.consume('one'), api.consume('one')])));
    return { names, remaining: decisions.map(({ remaining }) => remaining) };
  },
  open: (env, { key, window, call }) =>
    limiterFor({ LIMITS: env.OPEN }, {}, slidingLog({ limit: 5, window }), { name: window })[call](key),
  stored: (env, { key }) => objectFor(env.OPEN, `sluicegate:${key}`).fetch('http://object/'),
  /** The object is reset, as by a deploy, before or after it decides a call. Meanwhile `others` calls are decided. */
  async deploy(env, { key, when, others = 0 }) {
    const plain = limiterFor({ LIMITS: env.OPEN }, {}, hourly(1000));
    let stubs = 0;
    const resetting = (id) => ({
      async fetch(url, init) {
        if (when === 'after') await (await env.OPEN.get(id).fetch(url, init)).text();
        await env.OPEN.get(id)
          .fetch(url, { method: 'DELETE' })
          .catch(() => {});
        for (let i = 0; i < others; i++) await plain.consume(key);
        throw Object.assign(new Error('Durable Object reset because its code was updated.'), { retryable: true });
      },
    });
    const get = (id) => (stubs++ === 0 ? resetting(id) : env.OPEN.get(id));
    const LIMITS = { idFromName: (name) => env.OPEN.idFromName(name), get };
    const { reason, remaining } = await limiterFor({ LIMITS }, {}, hourly(1000)).consume(key);
    return { result: reason ?? remaining, stubs, used: 1000 - (await plain.peek(key)).remaining };
  },

  /** One request makes `calls` while the objects are out of reach, or else one call with them back. */
  async outage(env, { key, calls = 0 }) {
    isCutOff = calls > 0;
    const get = (id) => (isCutOff ? { fetch: () => Promise.reject(new Error('unreachable')) } : env.LIMITS.get(id));
    const LIMITS = { idFromName: (name) => env.LIMITS.idFromName(name), get };
    const options = { onStoreFailure: 'local', onEvent() {} };
    const limiter = limiterFor({ LIMITS }, { once: 'outage' }, hourly(5), options);
    const sources = [];
    for (let i = 0; i < calls; i++) sources.push(await limiter.consume(key).then((each) => each.reason ?? each.source));
    return calls > 0 ? sources : (await limiter.consume(key)).remaining;
  },

  async overloaded(env, { key }) {
    const limiter = limiterFor({ LIMITS: env.BROKEN }, {}, hourly(1), { onStoreFailure: 'allow', onEvent() {} });
    return (await limiter.consume(key)).reason;
  },

  async broken(env, { key }) {
    let error;
    const options = { onStoreFailure: 'local', timeoutMs: key === 'hangs' ? 50 : 20_000 };
    const onEvent = (event) => (error = event.error.message);
    const { source } = await limiterFor({ LIMITS: env.BROKEN }, {}, hourly(1), { ...options, onEvent }).consume(key);
    return { source, error };
  },
};

export default {
  async fetch(request, env, context) {
    const { pathname, searchParams } = new URL(request.url);
    const result = await ROUTES[pathname.slice(1)](env, Object.fromEntries(searchParams), request, context);
    return result instanceof Response ? result : Response.json(result);
  },
};
