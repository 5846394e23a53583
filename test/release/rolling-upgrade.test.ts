// During an upgrade, a release and today's code serve the same keys. Each test gives one list of steps to two
// fleets of two: one of the release alone, and one in which today's code has replaced a member.
import fc from 'fast-check';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { RELEASES } from '../../scripts/release.js';
import { startMemcached } from '../support/memcached.js';
import { describeWith } from '../support/programs.js';
import { startRedis } from '../support/redis.js';
import { fileWith } from '../support/rules.js';
import { figuresOf, LIMITS, limitOf, releasedCode, todaysCode } from './code.js';

const LONGEST_BLOCK_MS = 30_000;
// Shortly before a month ends in London, on the day when its clocks go forward.
const START = Date.UTC(2030, 2, 31, 22, 50);
const ADDRESSES = ['203.0.113.1', '203.0.113.2'];

const { bucket, window, hourly, segmented, log, fixed, calendar, slots } = LIMITS;

/** The last of each is the size of a unit of cost. */
const CASES = [
  ['a token bucket', [bucket], 1],
  ['a sliding window', [window], 1],
  ['a sliding window in segments', [segmented], 1],
  ['a sliding log', [log], 1],
  ['a fixed window', [fixed], 1],
  ['a calendar quota', [calendar], 1],
  ['a concurrency limit', [slots], 1],
  ['two sliding windows', [window, hourly], 1],
  ['a bucket and two windows', [bucket, fixed, hourly], 1],
  ['every algorithm at once', [bucket, segmented, log, fixed, calendar, slots], 1],
  [
    'limits whose products pass 2^53',
    [
      { ...bucket, capacity: 1e12, refill: '999999999989/7m' },
      { ...window, limit: 999_999_999_989, window: '5m' },
    ],
    99_999_999_977,
  ],
];

/** One process of a fleet. Its limiter and its rule have one name, and so share their records. */
async function startMember(code, store, limits, unit) {
  const made = limits.map((limit) => limitOf(code, limit));
  const options = { store, limits: made, onStoreFailure: 'deny', timeoutMs: 30_000 };
  const [limiter, other] = ['api', 'other'].map((name) => code.createLimiter({ name, ...options }));
  // A request frees its slot after its response, at a moment that a test cannot wait for.
  const ruleLimits = limits.includes(slots) ? [fixed] : limits;
  const rule = {
    name: 'api',
    by: 'ip',
    cost: 4 * unit,
    limits: ruleLimits,
    ban: { after: 3, within: '2m', for: '1m' },
  };
  const file = fileWith(JSON.stringify({ onStoreFailure: 'deny', storeTimeout: '30s', rules: [rule] }));
  const limit = code.rateLimit({ rules: await code.loadRules(file, { store }), address: (_, address) => address });
  const handle = limit(() => new Response());
  const admitted = [];
  const ofBoth = new WeakSet();
  const noted = (decision) => {
    if (decision.allowed) admitted.push(decision);
    return decision;
  };
  const takeAdmitted = (step, act) => admitted.splice(step.pick % admitted.length, 1).map(act)[0];

  return {
    consume: ({ key, cost }) => limiter.consume(key, cost).then(noted),
    // Leaves records whose states are in another order than the limiter's, or are not all there.
    consumeFewer: ({ key, cost, pick }) => limiter.consume(key, { cost, limits: made.slice(pick % made.length) }),
    consumeTogether: ({ key }) =>
      Promise.all([key, 'neighbour', key].map((each) => limiter.consume(each, unit))).then((all) => all.map(noted)),
    consumeAll: ({ key, cost }) =>
      code
        .consumeAll([
          { limiter, key, cost },
          { limiter: other, key, cost: 3 * unit },
        ])
        .then((decision) => ofBoth.add(decision) && noted(decision)),
    peek: ({ key, cost }) => limiter.peek(key, cost),
    settle: (step) => takeAdmitted(step, (decision) => limiter.settle(decision, step.cost)),
    refund: (step) => takeAdmitted(step, (decision) => limiter.refund(decision)),
    // The changelog's step: after consumeAll, each limiter releases its own slots.
    release: (step) =>
      takeAdmitted(step, async (decision) => {
        await limiter.release(decision);
        if (ofBoth.has(decision)) await other.release(decision);
      }),
    block: ({ key, pick }) => limiter.block(key, Math.floor(LONGEST_BLOCK_MS / (pick + 1))),
    unblock: ({ key }) => limiter.unblock(key),
    reset: ({ key }) => limiter.reset(key),
    async request({ address }) {
      const request = new Request('http://api.test/');
      await handle(request, address);
      return request.rateLimit;
    },
  };
}

const WEIGHTS = {
  consume: 10,
  request: 8,
  settle: 3,
  refund: 3,
  release: 3,
  consumeTogether: 2,
  consumeFewer: 2,
  consumeAll: 2,
  peek: 1,
  block: 1,
  unblock: 1,
  reset: 1,
};
const weighted = (weights) =>
  fc.constantFrom(...Object.entries(weights).flatMap(([value, weight]) => Array(weight).fill(value)));

const anyStep = fc.record({
  member: fc.nat(1),
  action: weighted(WEIGHTS),
  address: weighted({ [ADDRESSES[0]]: 4, [ADDRESSES[1]]: 1 }),
  units: fc.constantFrom(1, 1, 1, 2, 3, 5, 13),
  pick: fc.nat(5),
  pauseMs: fc.oneof(
    { arbitrary: fc.constant(0), weight: 8 },
    { arbitrary: fc.nat(9000), weight: 15 },
    { arbitrary: fc.nat(180_000), weight: 1 },
  ),
});

const PAIRS = RELEASES.flatMap((release) => [
  [release, 'redis-server', startRedis, 'redisStore'],
  [release, 'memcached', startMemcached, 'memcachedStore'],
]);

for (const [{ version, commit }, program, startServer, storeName] of PAIRS) {
  describeWith([program], `taking turns with ${version} on ${program}`, () => {
    let server;
    let release;
    let today;
    beforeAll(async () => {
      [server, release, today] = await Promise.all([startServer(), releasedCode(commit), todaysCode()]);
    });
    afterAll(() => server.stop());

    test.for(CASES.map((each, seed) => [...each, seed]))('under %s', async ([, limits, unit, seed], context) => {
      let now = START;
      const startFleet = (prefix, codes) =>
        Promise.all(
          codes.map((code) => {
            const store = code[storeName]({ url: server.url, prefix: `${prefix}${seed}:`, clock: () => now });
            context.onTestFinished(() => store.close());
            return startMember(code, store, limits, unit);
          }),
        );
      const fleets = [await startFleet('alone', [release, release]), await startFleet('mixed', [release, today])];
      const seen = new Set();
      let blockedAt = 0;

      for (const [index, step] of fc.sample(anyStep, { seed, numRuns: 400, unbiased: true }).entries()) {
        now += step.pauseMs;
        const call = { ...step, key: `ip:${step.address}`, cost: Math.min(1e12, step.units * unit) };
        const [alone, mixed] = await Promise.all(fleets.map((fleet) => fleet[step.member][step.action](call)));
        expect(figuresOf(mixed), `step ${index}: ${JSON.stringify(step)}`).toEqual(figuresOf(alone));
        if (step.member === 1 && alone?.limits) seen.add(alone.reason ?? 'allowed');
        if (step.action === 'block') blockedAt = now;
        if (alone?.reason === 'blocked' && now > blockedAt + LONGEST_BLOCK_MS) seen.add('banned');
      }
      expect([...seen].sort()).toEqual(['allowed', 'banned', 'blocked', 'limit']);
    });
  });
}
