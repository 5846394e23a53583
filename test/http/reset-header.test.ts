import { expect, onTestFinished, test } from 'vitest';
import { createLimiter, fixedWindow, headersFor } from '../../src/index.js';
import { todaysCode } from '../release/code.js';
import { STORES } from '../release/stores.js';
import { inTurn } from '../stores/contract/calls.js';
import { describeWith } from '../support/programs.js';

// A window that ends on a whole second is the hardest case: a millisecond more would round up to the next.
for (const { name, needs, start } of STORES) {
  describeWith(needs, `on ${name}, by the real clock`, () => {
    test('X-RateLimit-Reset is the same for admissions, leases, refusals and remembered refusals', async () => {
      const server = await start();
      const store = await server.open(await todaysCode(), {});
      onTestFinished(() => store.close().then(() => server.stop()));
      const limits = fixedWindow({ limit: 60, window: '366d' });
      const limiter = createLimiter({
        name: 'api',
        limits,
        store,
        lease: 10,
        onStoreFailure: 'deny',
        timeoutMs: 30_000,
      });
      const decisions = await inTurn(80, () => limiter.consume('a'));
      expect(new Set(decisions.map(({ allowed }) => allowed)).size).toBe(2);
      expect(new Set(decisions.map((decision) => headersFor(decision)['x-ratelimit-reset'])).size).toBe(1);
    });
  });
}
