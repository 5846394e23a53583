// Spends from one key until it is killed, and says what each step came to.
import { calendarQuota, createLimiter } from '../../src/index.js';
import { STORES } from './stores.js';

const [kind, address, time] = process.argv.slice(2);
const store = STORES[kind].open(address, () => Number(time));
const limits = calendarQuota({ limit: 50, per: 'month', overage: 'unlimited', keep: 3 });
const limiter = createLimiter({ name: 'api', limits, store, onStoreFailure: 'deny', timeoutMs: 10_000 });
for (let step = 0; step < 100_000; step++) {
  await limiter.grant('a', 40, { id: `${step % 10}` });
  await limiter.settle(await limiter.consume('a', 5), 2);
  console.log('step');
}
