// The rolling window's two forms in Lua, on logs longer than other tests make.
import fc from 'fast-check';
import { Redis } from 'ioredis';
import { expect, it } from 'vitest';
import { rollingWindow, slidingWindow } from '../../src/index.js';
import { apply } from '../../src/model/apply.js';
import { Policy } from '../../src/model/policy.js';
import { StoredRecord } from '../../src/model/stored-record.js';
import { adjustmentFor } from '../../src/model/ticket.js';
import { MemoryTable } from '../../src/stores/memory/table.js';
import { redisStore } from '../../src/stores/redis/index.js';
import { rollingScenario } from '../support/arbitraries.js';
import { describeWith } from '../support/programs.js';
import { startRedis } from '../support/redis.js';
import { figures } from './contract/calls.js';

const SCENARIOS = [{}, { refunds: true }, { debts: true }, { refunds: true, debts: true, plans: 3 }];

/** Sixty calls each settle into an entry of debt, which is more entries than a log keeps. Then others are refunded. */
const DEEP_DEBT = {
  limits: [100],
  window: 400,
  steps: [undefined, 11, 0, undefined].flatMap((settles, phase) =>
    Array([80, 60, 20, 150][phase]).fill({ pauseMs: phase, plan: 0, cost: 1, settles, pick: 0 }),
  ),
};

describeWith(['redis-server'], 'a rolling window on Redis', () => {
  it('stores the numbers that memory does, through copies, refunds, debts and changes of plan', async (context) => {
    const redis = await startRedis();
    const client = new Redis(redis.url);
    let now = 1_800_000_000_000;
    const store = redisStore({ url: redis.url, clock: () => now });
    context.onTestFinished(async () => {
      client.disconnect();
      await store.close();
      await redis.stop();
    });
    let longest = 0;
    const scenarios = SCENARIOS.flatMap((features) =>
      fc.sample(rollingScenario(features), { seed: 22, numRuns: 9, unbiased: true }),
    );
    for (const [run, { limits, window, steps }] of [DEEP_DEBT, ...scenarios].entries()) {
      const policies = limits.map((limit, plan) => {
        const first = (plan === 2 ? slidingWindow : rollingWindow)({ limit, window });
        const second = run % 2 ? [rollingWindow({ limit: 3 * limit, window: 4 * window })] : [];
        return new Policy({ scope: 'api', limits: [first, ...second], timeoutMs: 30_000 });
      });
      const [table, key, tickets] = [new MemoryTable(10), `${run}`, []];
      for (const { pauseMs, plan, cost, settles, pick } of steps) {
        table.now = now += pick % 50 === 49 ? -3 : pauseMs;
        const policy = policies[plan];
        const ticket = settles !== undefined && tickets.splice(pick % tickets.length, 1)[0];
        const [operation, charge, copies] = ticket
          ? ['adjust', adjustmentFor(ticket, policy, { cost: Math.round(ticket.cost * settles) }), 1]
          : ['consume', { policy, key, cost }, pick % 7 === 6 ? 4 : 1];
        const times = (call) => Array.from({ length: copies }, call);
        const expected = times(() => (!ticket && table.admit(charge, now)) || apply(table, operation, [charge], now));
        const got = await Promise.all(times(() => new Promise((resolve) => store.run(operation, [charge], resolve))));
        expect(got.map(figures)).toEqual(expected.map(figures));
        if (!ticket) tickets.push(...expected.flatMap(({ results }) => results[0].ticket ?? []));

        const record = new StoredRecord((await client.getBuffer(`sluicegate:api:${key}`)) ?? undefined);
        table.select(charge);
        for (const { id } of policy.limits) {
          expect(record.read(id)).toEqual(table.read(id));
          longest = Math.max(longest, record.read(id).length / 2);
        }
      }
    }
    expect(longest).toBeGreaterThanOrEqual(42);
  });
});
