// In the releases, text meant a sliding window. What they counted under it is still used.
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { builtRelease } from '../../scripts/release.js';
import { admitted, inTurn } from '../stores/contract/calls.js';
import { describeWith } from '../support/programs.js';
import { post, startService } from '../support/service.js';
import { releasedCode, todaysCode } from './code.js';
import { STORES } from './stores.js';

const MINUTE = 60_000;

for (const { name, needs, releases, start } of STORES) {
  describeWith(needs, name, () => {
    test.each(releases)('admits 40 more after $version admitted 60 of 100/h', async ({ commit }) => {
      const server = await start();
      onTestFinished(() => server.stop());
      let now = Date.UTC(2030, 0, 1, 10, 50);
      async function admitUnder(code, calls) {
        const store = await server.open(code, { clock: () => now });
        const limiter = code.createLimiter({
          name: 'api',
          limits: '100/h',
          store,
          onStoreFailure: 'deny',
          timeoutMs: 30_000,
        });
        const decisions = await inTurn(calls, () => limiter.consume('a', 4));
        await store.close();
        return 4 * admitted(decisions);
      }
      expect(await admitUnder(await releasedCode(commit), 15)).toBe(60);
      now += 30 * MINUTE;
      expect(await admitUnder(await todaysCode(), 30)).toBe(40);
      now += 30 * MINUTE;
      expect(await admitUnder(await todaysCode(), 30)).toBe(60);
    });
  });
}

const redis = STORES.find(({ name }) => name === 'Redis');
describeWith(redis.needs, 'beside a release', () => {
  test.each(redis.releases)('shares one count with $version, and settles its receipts', async ({ commit }) => {
    const store = await redis.start();
    onTestFinished(() => store.stop());
    const today = await startService(`
service: { listen: 0 }
store: ${store.url}
storeTimeout: 10s
rules: [{ name: jobs, limits: [100/h, { limit: 500, window: 1d, name: daily }, { limit: 600, window: 1d, name: per-1d }] }]`);
    const { startServer } = await import(join(builtRelease(commit), 'dist/esm/server/index.js'));
    const release = await startServer({ file: today.file, clock: () => today.time.now, output: { write() {} } });
    onTestFinished(() => release.stop({ delayMs: 0, timeoutMs: 0 }));
    const onRelease = async (job) =>
      (await post(`http://127.0.0.1:${release.addresses.service.port}/v1/check`, job)).body;
    const job = { rule: 'jobs', key: 'ann', cost: 6 };

    const { receipt } = await onRelease({ ...job, cost: 30, receipt: true });
    const decisions = await inTurn(20, (i) => {
      today.time.now += 1000;
      return i % 3 === 2 ? onRelease(job) : today.check(job);
    });
    expect(admitted(decisions)).toBe(11);
    expect((await today.settle({ receipt, cost: 10 })).status).toBe(200);
    expect((await today.peek(job)).limits.map(({ remaining }) => remaining)).toEqual([24, 424, 524]);
  });
});
