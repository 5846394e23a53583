// Makes `calls` calls on one key, reports on them, and then stays alive with whatever it holds.
import { createLimiter, fixedWindow } from '../../src/index.js';
import { redisStore } from '../../src/stores/redis/index.js';

const { url, limit, lease, calls } = JSON.parse(process.argv[2]);
const store = redisStore({ url, clock: () => 0 });
const limits = fixedWindow({ limit, window: '1h' });
const limiter = createLimiter({ name: 'api', limits, store, lease, onStoreFailure: 'deny', timeoutMs: 20_000 });

const report = { admitted: 0, leased: 0 };
for (let i = 0; i < calls; i++) {
  const { allowed, source } = await limiter.consume('a');
  if (allowed) report.admitted++;
  if (source === 'lease') report.leased++;
}
await limiter.peek('a');
console.log(JSON.stringify(report));
