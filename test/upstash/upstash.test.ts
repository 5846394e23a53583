import { join } from 'node:path';
import { Redis } from '@upstash/redis';
import { build } from 'esbuild';
import { Miniflare } from 'miniflare';
import { afterAll, afterEach, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { createLimiter, slidingLog } from '../../src/index.js';
import { redisStore } from '../../src/stores/redis/index.js';
import { upstashStore } from '../../src/stores/upstash/index.js';
import { storeContract } from '../stores/contract.js';
import { scratchFolder, start } from '../support/processes.js';
import { describeWith } from '../support/programs.js';
import { startRedis } from '../support/redis.js';
import { startUpstash } from '../support/upstash.js';

describeWith(['redis-server'], 'Upstash', () => {
  let redis;
  let upstash;
  beforeAll(async () => {
    redis = await startRedis();
    upstash = await startUpstash(redis.url);
  });
  afterEach(() => {
    upstash.hooks.afterRun = undefined;
    vi.useRealTimers();
  });
  afterAll(() => Promise.all([upstash.stop(), redis.stop()]));

  const limiterOn = (name, options = {}, store = upstashStore(upstash.access)) =>
    createLimiter({ name, limits: '100/d', store, timeoutMs: 10_000, onEvent() {}, ...options });

  storeContract('Upstash', (options) => upstashStore({ ...upstash.access, ...options }), { numRuns: 5 });

  test("the stand-in serves Upstash's own client", async () => {
    const client = new Redis({ ...upstash.access, enableTelemetry: false });
    await client.set('greeting', 'héllo');
    expect(await client.pipeline().get('greeting').incr('visits').exec()).toEqual(['héllo', 1]);
    await expect(client.evalsha('0'.repeat(40), [], [])).rejects.toThrow('NOSCRIPT');
  });

  test('a batch is one request, and the script is sent again only if the server has lost it', async () => {
    const limiter = limiterOn('batch');
    const burst = () => Promise.all(Array.from({ length: 200 }, (_, i) => limiter.consume(`ключ ${i}`)));
    upstash.commands.length = 0;
    await burst();
    await burst();
    await redis.command('SCRIPT', 'FLUSH');
    expect(new Set((await burst()).map(({ remaining }) => remaining))).toEqual(new Set([97]));
    expect(upstash.commands).toEqual(['eval', 'evalsha', 'evalsha', 'eval']);
  });

  test('it shares its counts with redisStore, and clears them', async () => {
    const stores = [upstashStore(upstash.access), redisStore({ url: redis.url })];
    onTestFinished(() => stores[1].close());
    const limits = ['100/d', slidingLog({ limit: 9, window: '1h' })];
    const [overHttp, direct] = stores.map((store) => limiterOn('both', { limits }, store));
    const left = async (limiter) => (await limiter.consume('ann')).remaining;
    expect([await left(overHttp), await left(direct), await left(overHttp)]).toEqual([8, 7, 6]);
    await stores[0].clear();
    expect(await left(overHttp)).toBe(8);
  });

  test('a call whose reply is lost is charged once', async () => {
    const limiter = limiterOn('lost');
    upstash.hooks.afterRun = (response) => response.destroy();
    expect(await limiter.consume('ann', 7)).toMatchObject({ allowed: true, source: 'fallback' });
    upstash.hooks.afterRun = undefined;
    expect(await limiter.consume('ann')).toMatchObject({ remaining: 92, source: 'store' });
  });

  test('in an outage it tries once a second, and then writes what it admitted', async () => {
    vi.useFakeTimers({ toFake: ['Date'] });
    const events = [];
    const limiter = limiterOn('outage', { onEvent: ({ type }) => events.push(type) });
    upstash.hooks.afterRun = (response) => response.destroy();
    upstash.commands.length = 0;
    for (let i = 0; i < 10; i++) await limiter.consume(`key ${i}`);
    expect(upstash.commands).toHaveLength(3);
    upstash.hooks.afterRun = undefined;
    vi.advanceTimersByTime(1000);
    expect(await limiter.consume('key 9')).toMatchObject({ remaining: 98, source: 'store' });
    expect(events).toEqual(['store-error', 'store-down', 'store-up']);
  });

  test('no error shows the token', async () => {
    const errors = [];
    const store = upstashStore({ ...upstash.access, token: 'secret' });
    await limiterOn('token', { onEvent: ({ error }) => errors.push(error.message) }, store).consume('ann');
    expect(errors).toEqual([`${upstash.access.url}: Unauthorized`]);
    expect(() => upstashStore({ ...upstash.access, token: 'sec\nret' })).toThrow(/token: "\*\*\*"/);
    expect(() => upstashStore({ url: 'rediss://default:secret@host:6379', token: 'a' })).toThrow(
      /"rediss:\/\/\*\*\*@host:6379".*use redisStore/,
    );
  });

  async function bundledInstance() {
    const outfile = join(scratchFolder(), 'instance.mjs');
    await build({ entryPoints: [join(import.meta.dirname, 'instance.ts')], outfile, bundle: true, format: 'esm' });
    await redis.command('FLUSHALL');
    return outfile;
  }
  const tally = (replies) => ['true false', 'false false'].map((kind) => replies.filter((one) => one === kind).length);

  test('thirty cold processes admit exactly the limit, at the default timeout', async () => {
    const program = `const { default: instance } = await import(${JSON.stringify(await bundledInstance())});
      console.log(await (await instance.fetch(null, ${JSON.stringify(upstash.access)})).text());`;
    const instances = Array.from({ length: 30 }, () => start(process.execPath, ['--input-type=module', '-e', program]));
    await Promise.all(instances.map(({ exited }) => exited));
    expect(tally(instances.flatMap(({ output }) => JSON.parse(output())))).toEqual([100, 50]);
  }, 120_000);

  test('on workerd, with nothing of Node, thirty requests at once admit exactly the limit', async () => {
    const scriptPath = await bundledInstance();
    const modules = { modules: true, scriptPath, modulesRoot: join(scriptPath, '..') };
    const worker = new Miniflare({ ...modules, cf: false, compatibilityDate: '2025-05-05', bindings: upstash.access });
    onTestFinished(() => worker.dispose());
    const ask = async () => (await worker.dispatchFetch('http://app.test/')).json();
    expect(tally((await Promise.all(Array.from({ length: 30 }, ask))).flat())).toEqual([100, 50]);
  }, 60_000);
});
