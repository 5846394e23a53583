import fc from 'fast-check';
import { expect, it } from 'vitest';
import { calendarQuota, createLimiter, memoryStore } from '../../src/index.js';
import { apply } from '../../src/model/apply.js';
import { Policy } from '../../src/model/policy.js';
import { adjustmentFor, UNDO } from '../../src/model/ticket.js';
import { MemoryTable } from '../../src/stores/memory/table.js';
import { anyLimit, costFor, pauseFor } from '../support/arbitraries.js';

const scenario = fc
  .uniqueArray(anyLimit, { minLength: 1, maxLength: 3, selector: (limit) => limit.name })
  .chain((limits) => {
    const step = fc.record({
      operation: fc.constantFrom(...Array(30).fill('consume'), 'adjust', 'block'),
      cost: fc.oneof(fc.constant(1), costFor(limits)),
      pauseMs: fc.oneof({ arbitrary: pauseFor(limits), weight: 20 }, fc.constant(-3)),
    });
    return fc.tuple(fc.constant(limits), fc.array(step, { minLength: 30, maxLength: 60 }));
  });

it('admits by the shortcut exactly as `apply` does, and leaves the same states', () => {
  const taken = new Set();
  fc.assert(
    fc.property(scenario, ([limits, steps]) => {
      const policy = new Policy({ scope: 'api', limits });
      const [quick, general] = [new MemoryTable(10), new MemoryTable(10)];
      let now = 1_800_000_000_000;
      let ticket;
      for (const { operation, cost, pauseMs } of steps) {
        now += pauseMs;
        quick.now = general.now = now;
        if (operation === 'adjust' && !ticket) continue;
        const charge = operation === 'adjust' ? adjustmentFor(ticket, policy, UNDO) : { policy, key: 'a', cost };
        const shortcut = operation === 'consume' ? quick.admit(charge, now) : undefined;
        const decision = shortcut ?? apply(quick, operation, [charge], now);
        const expected = apply(general, operation, [charge], now);
        const everything = (table, decision) => {
          table.select(charge);
          return JSON.stringify([decision, decision.results[0].ticket, limits.map(({ id }) => [...table.read(id)])]);
        };
        expect(everything(quick, decision)).toBe(everything(general, expected));
        ticket = operation === 'consume' ? expected.results[0].ticket : undefined;
        if (shortcut) taken.add(limits.length === 1 ? limits[0].algorithm : limits.length);
      }
    }),
    { seed: 20_260_105, numRuns: 600 },
  );
  expect(taken).toEqual(
    new Set(['token-bucket', 'rolling-window', 'sliding-window', 'fixed-window', 'calendar-quota', 2, 3]),
  );
});

const HOUR_MS = 3_600_000;
const accountStep = fc.record({
  action: fc.constantFrom(...Array(10).fill('consume'), 'grant', 'grant', 'override', 'revoke'),
  key: fc.constantFrom('a', 'b', 'c'),
  name: fc.constantFrom('day', 'month'),
  plan: fc.oneof({ arbitrary: fc.constant(0), weight: 6 }, fc.constant(1)),
  units: fc.integer({ min: 1, max: 12 }),
  hours: fc.option(fc.integer({ min: 1, max: 60 }), { nil: undefined }),
  pauseHours: fc.constantFrom(0, 0, 0, 0, 1, 9),
});

/** Two plans on one store, which may be kept from its shortcut. */
function accountsOn(clock, admit) {
  const store = memoryStore({ clock });
  const shortcut = store.table.admit.bind(store.table);
  store.table.admit = (charge, now) => admit(() => shortcut(charge, now));
  const limiters = [1, 2].map((size) => {
    const limits = ['day', 'month'].map((per, i) => calendarQuota({ name: per, per, limit: size * (3 + 5 * i) }));
    return createLimiter({ name: 'api', limits, store });
  });
  return async ({ action, key, name, plan, units, hours }) => {
    const limiter = limiters[plan];
    const terms = { name, ...(hours && { for: hours * HOUR_MS }) };
    if (action === 'grant') return limiter.grant(key, units, { id: `${units}`, ...terms });
    if (action === 'revoke') return limiter.revoke(key, `${units}`, { name });
    if (action === 'override') return limiter.override(key, units, terms);
    if (action === 'consume') return JSON.stringify(await limiter.consume(key));
    return [await limiter.usage(key), await limiter.grants(key, { name }), await limiter.history(key, { name })];
  };
}

it("keeps apart the grants and overrides of a page's keys, as the general path does", async () => {
  let creditedShortcuts = 0;
  await fc.assert(
    fc.asyncProperty(fc.array(accountStep, { minLength: 60, maxLength: 90 }), async (steps) => {
      let now = Date.UTC(2027, 0, 28);
      const clock = () => now;
      const general = accountsOn(clock, () => undefined);
      const quick = accountsOn(clock, (shortcut) => {
        const decision = shortcut();
        if (decision?.limits.some(({ capacity, limit }) => capacity > limit)) creditedShortcuts++;
        return decision;
      });
      for (const step of [...steps, ...steps.slice(0, 6).map((step) => ({ ...step, action: 'report' }))]) {
        now += step.pauseHours * HOUR_MS;
        expect(await quick(step)).toEqual(await general(step));
      }
    }),
    { seed: 20_270_101, numRuns: 150 },
  );
  expect(creditedShortcuts).toBeGreaterThan(500);
});
