// The shortcuts for the usual batch: plain-batch.lua.ts in Redis, and `admitInPlace` on its reply.
import fc from 'fast-check';
import { Redis } from 'ioredis';
import { afterAll, beforeAll, expect, it, vi } from 'vitest';
import { Policy } from '../../src/model/policy.js';
import { answerCalls } from '../../src/stores/redis/reply.js';
import { RequestWriter } from '../../src/stores/redis/request.js';
import { SCRIPT } from '../../src/stores/redis/script.js';
import { Call } from '../../src/stores/remote/batch.js';
import { anyLimit, costFor, pauseFor } from '../support/arbitraries.js';
import { describeWith } from '../support/programs.js';
import { startRedis } from '../support/redis.js';

const START = 1_800_000_000_000;
const KEYS = ['a', 'b', 'c'];
const HOUR_MS = 3_600_000;

// Only on Redis's own clock does the script write part of a record, so the test stands in for TIME and for expiry.
const ON_TEST_TIME = SCRIPT.replace("call('TIME')", '{ ARGV[2], ARGV[3] }').replaceAll(
  "'PX', ttl",
  `'PX', ${HOUR_MS} + ttl`,
);

const detailsOf = (decision) => ({
  ...decision,
  limits: decision.limits.map((status) => {
    const { stamp, used, capacity, seenAt, resetAt, wholeAt, isFirst, books, lineage } = status;
    return { ...status, stamp, used, capacity, seenAt, resetAt, wholeAt, isFirst, books, lineage };
  }),
});

describeWith(['redis-server'], 'a plain batch', () => {
  let redis;
  let client;
  let sha;
  let batches = 0;
  beforeAll(async () => {
    redis = await startRedis();
    client = new Redis(redis.url);
    sha = await client.script('LOAD', ON_TEST_TIME);
  });
  afterAll(() => {
    client.disconnect();
    return redis.stop();
  });

  /** Runs one batch, and gives the decisions, the records, and whether the journal's entry will expire. */
  async function run(prefix, calls, now) {
    const decisions = [];
    const writer = new RequestWriter(
      calls.map(([operation, charge]) => new Call(operation, [charge], (decision) => decisions.push(decision))),
      prefix,
      now,
    );
    const { keys, input } = writer.finish(undefined, { key: `${prefix}journal`, number: ++batches });
    const time = [Math.floor(now / 1000), 1000 * (now % 1000)];
    const [reply, records, journalTtl] = await Promise.all([
      client.evalshaBuffer(sha, keys.length, ...keys, input, ...time),
      client.mgetBuffer(KEYS.map((key) => `${prefix}api:${key}`)),
      client.pttl(`${prefix}journal`),
    ]);
    answerCalls(writer, reply, { callFailure: (problem) => expect.unreachable(problem) });
    return { decisions: decisions.map(detailsOf), records, isLeftForEver: journalTtl === -1 };
  }

  it('stores the same bytes as the general path, and gives the same decisions', async () => {
    const anyButLog = anyLimit.filter(({ algorithm }) => algorithm !== 'sliding-log');
    const scenario = anyButLog.chain((limit) => {
      const batch = fc.record({
        pauseMs: fc.oneof({ arbitrary: pauseFor([limit]), weight: 20 }, fc.constant(-3)),
        keys: fc.array(fc.constantFrom(...KEYS), { minLength: 1, maxLength: 5 }),
        cost: fc.oneof(fc.constant(1), costFor([limit])),
        isUpgraded: fc.constantFrom(false, false, false, true),
      });
      return fc.tuple(fc.constant(limit), fc.nat(5), fc.array(batch, { minLength: 20, maxLength: 40 }));
    });
    // The general path takes over a batch at its first call that is not short.
    const opener = ['reset', { policy: new Policy({ scope: 'opener', limits: [] }), key: '', cost: 0 }];

    await fc.assert(
      fc.asyncProperty(scenario, async ([limit, banChance, steps]) => {
        await client.flushall();
        const ban = banChance === 0 ? { after: 3, withinMs: 500, forMs: 40 } : undefined;
        const plans = [limit, limit.withQuota(limit.quota + 1)];
        const policies = plans.map((plan) => new Policy({ scope: 'api', limits: [plan], ban }));
        let now = START;
        for (const { pauseMs, keys, cost, isUpgraded } of steps) {
          now += pauseMs;
          const policy = policies[Number(isUpgraded)];
          const calls = keys.map((key) => ['consume', { policy, key, cost }]);
          const plain = await run('plain:', calls, now);
          const withoutShortcut = vi.spyOn(policy.limits[0], 'admitInPlace').mockReturnValue(undefined);
          const general = await run('general:', [opener, ...calls], now).finally(() => withoutShortcut.mockRestore());
          expect(plain).toEqual({
            decisions: general.decisions.slice(1),
            records: general.records,
            isLeftForEver: false,
          });
        }
      }),
      { seed: 20_270_101, numRuns: 150 },
    );
  });
});
