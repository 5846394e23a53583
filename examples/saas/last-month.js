// Gives the example a past to bill. It charges the rule's counts through the library, on a clock set to last month.
import { calendarQuota, createLimiter } from 'sluicegate';
import { redisStore } from 'sluicegate/redis';

export async function playLastMonth(url) {
  const today = new Date();
  const store = redisStore({ url, clock: () => Date.UTC(today.getUTCFullYear(), today.getUTCMonth() - 1, 15) });
  const limits = calendarQuota({ name: 'calls', limit: 50, per: 'month', overage: 5 });
  const monthly = createLimiter({ name: 'monthly', store, limits, timeoutMs: 10_000 });
  await monthly.grant('client:grace', 20, { id: 'payment-0' });
  await monthly.consume('client:grace', 73);
  await monthly.consume('client:alan', 31);
  await store.close();
}
