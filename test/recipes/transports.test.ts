import { once } from 'node:events';
import { createServer } from 'node:http';
import { createTRPCClient, httpBatchLink, httpBatchStreamLink } from '@trpc/client';
import { createHTTPHandler } from '@trpc/server/adapters/standalone';
import { Queue } from 'bullmq';
import { afterEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { WebSocket, WebSocketServer } from 'ws';
import { listen } from '../support/listen.js';
import { eventually } from '../support/processes.js';
import { describeWith } from '../support/programs.js';
import { startRedis } from '../support/redis.js';
import { runRecipe } from './page.js';

const stopTheClock = () => vi.useFakeTimers({ toFake: ['Date'], now: Date.UTC(2030, 0, 1) });
afterEach(() => {
  vi.useRealTimers();
  vi.unstubAllGlobals();
});

describe.each([
  ['a batch', httpBatchLink],
  ['a streamed batch', httpBatchStreamLink],
])('tRPC, in %s', (_, link) => {
  test('counts each call, and sends the headers', async () => {
    stopTheClock();
    const { router } = await runRecipe('tRPC');
    const url = await listen(createHTTPHandler({ router, createContext: ({ res }) => ({ userId: 'ann', res }) }));
    const client = createTRPCClient({ links: [link({ url })] });
    const results = await Promise.allSettled(Array.from({ length: 102 }, () => client.hello.query()));
    expect(results.map(({ value, reason }) => value ?? reason.data.code)).toEqual([
      ...Array(100).fill('hello'),
      ...Array(2).fill('TOO_MANY_REQUESTS'),
    ]);
    const { status, headers } = await fetch(`${url}/hello`);
    expect([status, headers.get('x-ratelimit-remaining'), headers.get('retry-after')]).toEqual([429, '0', '60']);
  });
});

test('WebSocket messages are counted across connections', async () => {
  stopTheClock();
  const { onMessages } = await runRecipe('WebSocket');
  const server = createServer();
  new WebSocketServer({ server }).on('connection', (socket) => onMessages(socket, 'ann', (data) => socket.send(data)));
  const url = await listen(server);
  async function repliesTo(count) {
    const socket = new WebSocket(url);
    onTestFinished(() => socket.terminate());
    await once(socket, 'open');
    const replies = [];
    socket.on('message', (data) => replies.push(JSON.parse(data)));
    for (let i = 0; i < count; i++) socket.send(`${i}`);
    await eventually(() => replies.length === count);
    return replies;
  }
  const refusal = { error: 'rate_limited', retryAfterMs: 1000 };
  expect(await repliesTo(21)).toEqual([...Array(20).keys(), refusal]);
  expect(await repliesTo(1)).toEqual([refusal]);
});

describeWith(['redis-server'], 'a BullMQ worker', () => {
  test("delays one customer's jobs, and goes on with another's", async () => {
    const redis = await startRedis();
    const sent = [];
    vi.stubGlobal('sendEmail', async ({ customer }) => void sent.push(customer));
    // An hour's wait in place of six seconds, so that the job is not due before the test has looked.
    const replace = { 'redis://127.0.0.1:6379': redis.url, '10/min': '1/h' };
    const { worker, store, connection } = await runRecipe('A BullMQ', {
      replace,
      append: 'export { store, connection };',
    });
    const queue = new Queue('emails', { connection });
    onTestFinished(async () => {
      await Promise.all([worker.close(), queue.close(), store.close()]);
      connection.disconnect();
      await redis.stop();
    });
    await queue.addBulk(['ann', 'ann', 'ann', 'bob'].map((customer) => ({ name: 'email', data: { customer } })));
    await eventually(() => sent.includes('bob'));
    expect(sent).toEqual(['ann', 'ann', 'bob']);
    const [job, ...others] = await queue.getDelayed();
    expect([job.data.customer, job.attemptsMade, Math.ceil(job.delay / 600_000), others]).toEqual(['ann', 0, 6, []]);
  });
});
