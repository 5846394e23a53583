import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { builtRelease } from '../../scripts/release.js';
import { describeWith } from '../support/programs.js';
import { post, startService } from '../support/service.js';
import { STORES } from './stores.js';

// The decision service does not run on Durable Objects.
for (const { name, needs, releases, start } of STORES.filter(({ name }) => name !== 'Durable Objects')) {
  describeWith(needs, `on ${name}`, () => {
    test.each(releases)('a receipt of $version settles once, there or here', async ({ version, commit }) => {
      const store = await start();
      onTestFinished(() => store.stop());
      const today = await startService(`
service: { listen: 0 }
store: ${store.url}
storeTimeout: 10s
rules: [{ name: jobs, limits: [{ algorithm: concurrency, limit: 2, ttl: 1h }, { algorithm: fixed-window, limit: 100, window: 1d }] }]`);
      const { startServer } = await import(join(builtRelease(commit), 'dist/esm/server/index.js'));
      const release = await startServer({ file: today.file, clock: () => today.time.now, output: { write() {} } });
      onTestFinished(() => release.stop({ delayMs: 0, timeoutMs: 0 }));
      const url = `http://127.0.0.1:${release.addresses.service.port}`;
      const job = { rule: 'jobs', key: 'ann', cost: 30 };
      const issue = async () => (await post(`${url}/v1/check`, job)).body.receipt;
      const [first, second] = [await issue(), await issue()];
      const onRelease = async (receipt) => (await post(`${url}/v1/settle`, { receipt, cost: 5 })).status;
      const onToday = async (receipt) => (await today.settle({ receipt, cost: 10 })).status;

      expect([await onToday(first), await onToday(first), await onRelease(first)]).toEqual([200, 409, 409]);
      expect([await onRelease(second), await onToday(second)]).toEqual([200, 409]);
      expect((await today.peek(job)).limits.map(({ remaining }) => remaining)).toEqual([2, 85]);

      // 0.1.0 cannot settle one of today's, and must not spoil it by trying.
      const { receipt } = await today.check(job);
      expect([await onRelease(receipt), await onToday(receipt)]).toEqual(version === '0.1.0' ? [409, 200] : [200, 409]);
    });
  });
}
