import { expect, onTestFinished, test } from 'vitest';
import { send, startStack } from '../../examples/load-balancer/stack.js';
import { start } from '../support/processes.js';
import { describeWith } from '../support/programs.js';

const WINDOW_MS = 600_000;

describeWith(['nginx', 'redis-server'], 'examples/load-balancer', () => {
  test('lets exactly 500 of 2,000 requests reach the API, and tells the rest when to come back', async () => {
    const stack = await startStack();
    onTestFinished(stack.stop);
    const results = await send(stack.url, 2000, 200);
    const [admitted, refused] = [200, 429].map((wanted) => results.filter(({ status }) => status === wanted));
    expect([stack.reached(), admitted.length, refused.length]).toEqual([500, 500, 1500]);
    expect(new Set(admitted.map(({ headers }) => headers.get('x-gateway'))).size).toBe(2);
    expect(new Set(admitted.map(({ headers }) => headers.get('x-ratelimit-remaining'))).size).toBe(500);

    // There is room again one window after the first admission, which lies between these two times.
    const earliest = Math.min(...admitted.map(({ sentAt }) => sentAt)) + WINDOW_MS;
    const latest = Math.min(...admitted.map(({ receivedAt }) => receivedAt)) + WINDOW_MS;
    const untrue = refused.filter(({ headers, sentAt, receivedAt }) => {
      const waitMs = headers.get('retry-after') * 1000;
      return receivedAt + waitMs < earliest || waitMs > Math.ceil((latest - sentAt) / 1000) * 1000 + 1000;
    });
    expect(untrue).toEqual([]);
  });

  test('runs as its README says', async () => {
    const example = start(process.execPath, ['examples/load-balancer/run.js']);
    expect(await example.exited).toBe(0);
    expect(example.output()).toContain('Reached the API: 500\nRefused with 429: 1500');
  });
});
