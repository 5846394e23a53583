import fc from 'fast-check';
import { expect, it } from 'vitest';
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
