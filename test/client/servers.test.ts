import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { setImmediate as nextTurn } from 'node:timers/promises';
import express from 'express';
import { rateLimit as expressRateLimit } from 'express-rate-limit';
import { beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { pacedFetch } from '../../src/client/index.js';
import { createLimiter, slidingLog } from '../../src/index.js';
import { redisStore } from '../../src/stores/redis/index.js';
import { listen } from '../support/listen.js';
import { describeWith } from '../support/programs.js';
import { startRedis } from '../support/redis.js';
import { startServer } from '../support/server.js';

/** Sends 200 calls at once through a client that is told nothing. The clock moves only while no call is on the wire. */
async function burst(url: string) {
  let [refusals, onTheWire, isDone] = [0, 0, false];
  const call = pacedFetch({
    async fetch(request, init) {
      onTheWire++;
      const response = await fetch(request, init).finally(() => onTheWire--);
      if (response.status === 429) refusals++;
      return response;
    },
  });
  const calls = Promise.all(Array.from({ length: 200 }, () => call(url))).finally(() => (isDone = true));
  for (await nextTurn(); !isDone; await nextTurn()) if (onTheWire === 0) vi.advanceTimersByTime(1);
  return { bodies: await Promise.all((await calls).map((response) => response.text())), refusals };
}

describe('200 parallel calls at 50/s all succeed, and none is refused,', () => {
  const ALL_SERVED = { bodies: Array(200).fill('ok'), refusals: 0 };
  beforeEach(() => {
    const toFake = ['Date', 'performance', 'setTimeout', 'clearTimeout', 'setInterval', 'clearInterval'];
    vi.useFakeTimers({ now: Date.UTC(2030, 0, 1, 0, 0, 0, 300), toFake });
    return () => vi.useRealTimers();
  });

  test.each([false, 'draft-6', 'draft-7', 'draft-8'])(
    'by express-rate-limit with standardHeaders: %s',
    async (standardHeaders) => {
      const limit = expressRateLimit({ limit: 50, windowMs: 1000, standardHeaders, legacyHeaders: !standardHeaders });
      const url = await listen(express().use(limit, (_, response) => response.send('ok')));
      expect(await burst(url)).toEqual(ALL_SERVED);
    },
  );

  test.each(['50/s', '{ algorithm: token-bucket, capacity: 50, refill: 50/s }'])(
    'by the gateway under %s',
    async (limit) => {
      const upstream = await listen((_, response) => response.end('ok'));
      const server = await startServer(`
      gateway: { listen: 0, upstream: "${upstream}" }
      rules: [{ name: api, limits: [${limit}] }]
    `);
      onTestFinished(server.stop);
      expect(await burst(server.url())).toEqual(ALL_SERVED);
    },
  );
});

describe('after a 429', () => {
  async function refusingOnce() {
    const received: string[] = [];
    const url = await listen(async (request, response) => {
      const isFirst = received.push(await text(request)) === 1;
      response.writeHead(isFirst ? 429 : 200, { 'Retry-After': 0 }).end(isFirst ? 'refused' : 'ok');
    });
    return { url, received };
  }
  const post = (body) => ({ method: 'POST', body, duplex: 'half' }) as RequestInit;
  const stream = () => new Blob(['a=1']).stream();

  test.each([
    ['text', (url) => [url, post('a=1')]],
    ['bytes', (url) => [url, post(Buffer.from('a=1'))]],
    ['a blob', (url) => [url, post(new Blob(['a=1']))]],
    ['a form', (url) => [url, post(new URLSearchParams('a=1'))]],
    ['a Request made of text', (url) => [new Request(url, { ...post('a=1'), method: 'PUT' })]],
  ])('%s is sent again', async (_, argumentsFor) => {
    const { url, received } = await refusingOnce();
    expect(await (await pacedFetch()(...argumentsFor(url))).text()).toBe('ok');
    expect(received).toEqual(['a=1', 'a=1']);
  });

  test.each([
    ['a web stream', (url) => [url, post(stream())]],
    ['a Node stream', (url) => [url, post(Readable.from([Buffer.from('a=1')]))]],
    ['a Request made of a stream', (url) => [new Request(url, post(stream()))]],
  ])('%s is not', async (_, argumentsFor) => {
    const { url, received } = await refusingOnce();
    expect(await (await pacedFetch()(...argumentsFor(url))).text()).toBe('refused');
    expect(received).toEqual(['a=1']);
  });

  test('a stream is not, where no-cors mode lets one through, as on Bun and Deno', async () => {
    class LenientRequest extends Request {
      constructor(input, { mode, ...init } = {}) {
        super(input, init);
      }
    }
    vi.stubGlobal('Request', LenientRequest);
    onTestFinished(() => vi.unstubAllGlobals());
    const answerTo = async (argumentsFor) => (await pacedFetch()(...argumentsFor((await refusingOnce()).url))).text();
    expect(await answerTo((url) => [url, post(stream())])).toBe('refused');
    expect(await answerTo((url) => [new Request(url, post(stream()))])).toBe('refused');
    expect(await answerTo((url) => [url, post('a=1')])).toBe('ok');
  });

  test('several limiters are charged for each try, and a cost may read the body', async () => {
    const { url, received } = await refusingOnce();
    const [requests, letters] = [1, 2].map(() => createLimiter({ limits: slidingLog({ limit: 10, window: '1h' }) }));
    const cost = async (request) => (await request.text()).length;
    await pacedFetch({ limiter: [requests, { limiter: letters, cost }], key: () => 'a' })(url, post('a=1'));
    expect(received).toEqual(['a=1', 'a=1']);
    expect([(await requests.peek('a')).remaining, (await letters.peek('a')).remaining]).toEqual([8, 4]);
  });

  test('the call is sent as it was made, whatever became of its arguments', async () => {
    const { url, received } = await refusingOnce();
    const form = new URLSearchParams('page=1');
    const response = pacedFetch()(url, post(form));
    form.set('page', '2');
    await response;
    expect(received).toEqual(['page=1', 'page=1']);
  });
});

test('an abort also ends a response that is under way', async () => {
  const url = await listen((_, response) => response.write('first'));
  const controller = new AbortController();
  const response = await pacedFetch()(url, { signal: controller.signal });
  controller.abort();
  await expect(response.text()).rejects.toThrow('aborted');
});

test('the 10,001st call in the queue gets a 503', async () => {
  const url = await listen((_, response) => response.writeHead(429, { 'Retry-After': 50 }).end());
  const call = pacedFetch({ maxRetries: 0 });
  await call(url);
  const controllers = Array.from({ length: 10_000 }, () => new AbortController());
  const waiting = Promise.allSettled(controllers.map(({ signal }) => call(url, { signal })));
  expect((await call(url)).status).toBe(503);
  for (const controller of controllers) controller.abort('done');
  expect((await waiting).filter(({ status }) => status === 'rejected')).toHaveLength(10_000);
});

describeWith(['redis-server'], 'with a limiter on Redis', () => {
  test('two clients share one limit', async () => {
    const redis = await startRedis();
    const stores = [redisStore({ url: redis.url }), redisStore({ url: redis.url })];
    onTestFinished(async () => {
      await Promise.all(stores.map((store) => store.close()));
      await redis.stop();
    });
    let received = 0;
    const url = await listen((_, response) => response.end(`${++received}`));
    const limits = slidingLog({ limit: 5, window: '1h' });
    const calls = stores.flatMap((store) => {
      const call = pacedFetch({ limiter: createLimiter({ name: 'partner', limits, store, timeoutMs: 20_000 }) });
      return Array.from({ length: 4 }, async () => (await call(url)).status);
    });
    expect((await Promise.all(calls)).sort()).toEqual([200, 200, 200, 200, 200, 429, 429, 429]);
    expect(received).toBe(5);
  });
});
