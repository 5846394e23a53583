import fc from 'fast-check';
import { expect, it } from 'vitest';
import { calendarQuota, createLimiter, memoryStore, slidingLog, tokenBucket } from '../../../src/index.js';
import { figures } from './calls.js';

const DAY_MS = 86_400_000;
const START = Date.UTC(2030, 0, 30);
const sum = (rows, field) => rows.reduce((total, row) => total + row[field], 0);

/** Whatever was granted is spent, left, expired or revoked, and whatever was admitted is billed, from one source. */
export async function expectBalanced(limiter, key, { granted, admitted, revoked = undefined }) {
  const [grants, history, [{ credit }]] = await Promise.all([
    limiter.grants(key),
    limiter.history(key),
    limiter.usage(key),
  ]);
  expect(sum(history, 'fromGrants') + credit + sum(grants, 'expired') + sum(grants, 'revoked')).toBe(granted);
  expect(sum(history, 'fromGrants')).toBe(sum(grants, 'spent'));
  expect(grants.filter(({ spent, units }) => spent < 0 || spent > units)).toEqual([]);
  if (admitted !== undefined) expect(sum(history, 'used')).toBe(admitted);
  if (revoked !== undefined) expect(sum(grants, 'revoked')).toBeGreaterThanOrEqual(revoked);
  return { grants, history };
}

const ACTIONS = ['consume', 'consume', 'consume', 'burst', 'settle', 'settle', 'grant', 'grant', 'revoke', 'override'];
const anyStep = (actions) =>
  fc.record({
    action: fc.constantFrom(...actions),
    instance: fc.nat(1),
    units: fc.integer({ min: 1, max: 12 }),
    pick: fc.nat(7),
    pauseMs: fc.constantFrom(0, 0, 0, 1, 60_000, DAY_MS / 3, DAY_MS),
  });

/** Two instances on different plans, and what they have told their callers. */
function fleetOn(makeLimiter, plans) {
  const limiters = plans.map((limits) => makeLimiter(limits));
  const told = { granted: 0, admitted: 0, revoked: 0 };
  const unsettled = [];
  async function consume(limiter, units) {
    const decision = await limiter.consume('a', units);
    if (decision.allowed) {
      told.admitted += units;
      unsettled.push([limiter, decision, units]);
    }
    // A remembered refusal may have older figures.
    return decision.allowed ? figures(decision) : decision.retryAfterMs;
  }
  const actions = {
    consume: (limiter, { units }) => consume(limiter, units),
    burst: (limiter, { pick }) => Promise.all(Array.from({ length: pick }, () => consume(limiter, 2))),
    async settle(_, { units, pick }) {
      const [limiter, decision, charged] = unsettled.splice(-1 - (pick % 3), 1)[0] ?? [];
      if (limiter) told.admitted += units - 1 - charged;
      await limiter?.settle(decision, units - 1);
    },
    async grant(limiter, { units, pick }) {
      const isNew = await limiter.grant('a', 2 * units, {
        id: `${pick}`,
        name: 'calls',
        for: pick % 2 ? `${pick}d` : undefined,
      });
      if (isNew) told.granted += 2 * units;
      return isNew;
    },
    revoke: async (limiter, { pick }) => (told.revoked += await limiter.revoke('a', `${pick}`, { name: 'calls' })),
    override: (limiter, { units, pick }) => {
      const { name } = plans[0][units % plans[0].length];
      return limiter.override('a', pick === 0 ? null : 3 * (units - 1), {
        name,
        for: pick % 2 ? `${pick}h` : undefined,
      });
    },
    reset: (limiter) => limiter.reset('a'),
  };
  return { limiters, told, take: (step) => actions[step.action](limiters[step.instance], step) };
}

export function booksProperties(fresh, { seed, numRuns }) {
  const settings = { seed, numRuns: Math.ceil(numRuns / 3), endOnFailure: true };
  const quota = (limit, overage, keep = 31) => calendarQuota({ name: 'calls', limit, per: 'day', overage, keep });
  const steps = (actions) => fc.array(anyStep(actions), { minLength: 60, maxLength: 60 });

  it('accounts for every unit', () =>
    fc.assert(
      fc.asyncProperty(fc.nat(15), fc.nat(5), steps(ACTIONS), async (limit, overage, steps) => {
        const { limiter, at, store } = fresh(START);
        const { limiters, told, take } = fleetOn(limiter, [[quota(limit, overage)], [quota(2 * limit, 0)]]);
        let elapsed = 0;
        for (const step of steps) {
          elapsed = Math.min(30 * DAY_MS, elapsed + step.pauseMs);
          at(elapsed);
          await take(step);
        }
        await expectBalanced(limiters[0], 'a', told);
        await store.close();
      }),
      settings,
    ));

  const others = fc.subarray([
    tokenBucket({ name: 'bucket', capacity: 21, refill: '7/h' }),
    slidingLog({ name: 'log', limit: 25, window: '2h' }),
  ]);

  it('keeps the books as the memory store does', () =>
    fc.assert(
      fc.asyncProperty(
        fc.nat(15),
        fc.nat(2),
        others,
        steps([...ACTIONS, ...ACTIONS, 'reset']),
        async (limit, keep, others, steps) => {
          const { limiter, at, store } = fresh(START);
          let elapsed = 0;
          const memory = memoryStore({ clock: () => START + elapsed });
          const plans = [
            [quota(limit, 3, keep), ...others],
            [quota(2 * limit, 0, keep), ...others],
          ];
          const fleets = [limiter, (limits) => createLimiter({ name: 'api', limits, store: memory })].map((make) =>
            fleetOn(make, plans),
          );
          for (const step of steps) {
            elapsed += step.pauseMs;
            at(elapsed);
            const [actual, expected] = await Promise.all(fleets.map(({ take }) => take(step)));
            expect(actual).toEqual(expected);
          }
          const booksOf = ({ limiters: [one] }) => Promise.all([one.grants('a'), one.history('a'), one.usage('a')]);
          expect(await booksOf(fleets[0])).toEqual(await booksOf(fleets[1]));
          await store.close();
        },
      ),
      settings,
    ));
}
