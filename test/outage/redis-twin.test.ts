import fc from 'fast-check';
import { expect, it } from 'vitest';
import { calendarQuota, fixedWindow, rollingWindow, slidingLog, tokenBucket } from '../../src/index.js';
import { Policy } from '../../src/model/policy.js';
import { MAX_STRETCHES } from '../../src/model/stretches.js';
import { redisStore } from '../../src/stores/redis/index.js';
import { mapStore } from '../custom/map-store.js';
import { forTest, PATIENT } from '../remote/fixtures.js';
import { describeWith } from '../support/programs.js';
import { startRedis } from '../support/redis.js';

const START = Date.UTC(2027, 0, 15);
const UNTIL = START + 3_600_000;
const LIMITS = [
  ...[fixedWindow, rollingWindow, slidingLog].map((algorithm) => algorithm({ limit: 100, window: '1h' })),
  calendarQuota({ limit: 100, per: 'month' }),
  tokenBucket({ capacity: 100, refill: '1/h' }),
];
const policy = new Policy({ scope: 'api', limits: LIMITS, ...PATIENT });
const anyTime = fc.nat(12).map((ms) => START + ms);
const forEach = (item) => fc.array(item, { minLength: LIMITS.length, maxLength: LIMITS.length });

const stretch = fc.tuple(anyTime, anyTime, fc.integer({ min: -3, max: 9 }));
const lateWrite = fc.tuple(fc.constantFrom(-1, -2), fc.integer({ min: 1, max: 6 }), fc.nat(3));
const lineage = fc.record({
  history: fc
    .tuple(anyTime, fc.array(fc.oneof(stretch, lateWrite), { maxLength: 3 }))
    .map(([openedAt, closed]) => [openedAt, 0, 0, UNTIL, ...closed.flat()]),
  writers: fc.tuple(fc.nat(6), fc.nat(6)).map(([first, second]) => [START, 0, 1, first, 2, second]),
});
const count = fc.record({
  ...{ used: fc.nat(40), seenAt: anyTime, since: anyTime, until: fc.constantFrom(0, UNTIL) },
  lineage: fc.option(lineage, { nil: undefined, freq: 2 }),
});
const restoring = fc.record({
  recollection: fc.record({
    counts: forEach(count),
    block: fc.record({ until: fc.constantFrom(0, START + 4, UNTIL), seenAt: fc.oneof(fc.constant(0), anyTime) }),
    soundAt: anyTime,
    isEmptied: fc.boolean(),
  }),
});
const adjusting = fc.record({
  serial: fc.record({
    writer: fc.constantFrom(1, 2),
    number: fc.nat(6),
    after: fc.nat(2),
    keepMs: fc.constant(60_000),
  }),
  adjustments: forEach(
    fc.record({
      ...{ giveBack: fc.nat(3), take: fc.nat(3), stamp: fc.record({ at: anyTime, mark: fc.constant(1) }) },
      late: fc.option(fc.record({ since: anyTime, until: anyTime }), { nil: undefined }),
    }),
  ),
});
const step = fc.tuple(
  fc.nat(2),
  fc.oneof(
    ...Object.entries({ restore: restoring, adjust: adjusting, consume: fc.constant({}) }).map(([operation, parts]) =>
      fc.tuple(fc.constant(operation), parts),
    ),
  ),
);

describeWith(['redis-server'], 'Redis', () => {
  it('puts counts back, and applies numbered changes, as the other stores do', async () => {
    let [now, keys] = [START, 0];
    const clock = () => now;
    const { url } = forTest(await startRedis());
    const stores = [redisStore({ url, clock }), mapStore(new Map(), { clock })].map(forTest);
    const run = (store, operation, charge) => new Promise((resolve) => store.run(operation, [charge], resolve));
    const property = fc.asyncProperty(fc.array(step, { minLength: 12, maxLength: 12 }), async (steps) => {
      const charge = { policy, key: `${keys++}`, cost: 3 };
      now = START;
      for (const [pauseMs, [operation, parts]] of steps) {
        now += pauseMs;
        await Promise.all(stores.map((store) => run(store, operation, { ...charge, ...parts })));
        const peeks = await Promise.all(stores.map((store) => run(store, 'peek', charge)));
        const [inLua, expected] = peeks.map(({ limits }) => limits.map((each) => [each.used, each.blockedUntil]));
        expect(inLua).toEqual(expected);
      }
    });
    await fc.assert(property, { seed: 23, numRuns: 60, endOnFailure: true });

    // Past the most stretches, the closest are joined, and none of their units is lost.
    const charge = { policy, key: 'hot', cost: 1 };
    const counts = LIMITS.map(() => ({ used: 0, seenAt: 0, since: START, until: UNTIL }));
    const recollection = { counts, block: { until: 0, seenAt: 0 }, soundAt: START, isEmptied: false };
    for (let i = 0; i < MAX_STRETCHES + 6; i++) {
      now += 1 + ((i * 7) % 5);
      for (const store of stores) await run(store, 'restore', { ...charge, recollection });
      for (const store of stores) await run(store, 'consume', charge);
    }
    const [inLua, expected] = await Promise.all(
      stores.map(async (store) => (await run(store, 'peek', charge)).limits[0]),
    );
    expect([inLua.used, inLua.lineage.history.length]).toEqual([MAX_STRETCHES + 6, 4 + 3 * MAX_STRETCHES]);
    expect(inLua.lineage).toEqual(expected.lineage);
  });
});
