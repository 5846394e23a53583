// Holds the rolling window to its promises, against a plain list of every admission.
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { emptyState } from '../../src/algorithms/limit.js';
import { rollingWindow } from '../../src/index.js';
import { apply } from '../../src/model/apply.js';
import { Policy } from '../../src/model/policy.js';
import { adjustmentFor } from '../../src/model/ticket.js';
import { MemoryTable } from '../../src/stores/memory/table.js';
import { rollingScenario } from '../support/arbitraries.js';

const START = 1_800_000_000_000;
const sum = (admissions) => admissions.reduce((total, { cost }) => total + cost, 0);

it.each([
  ['under weighted costs', {}],
  ['with refunds', { refunds: true }],
  ['with refunds and debts', { refunds: true, debts: true }],
  ['when the limit changes between calls', { refunds: true, plans: 3 }],
])('keeps its promises %s', (_, features) => {
  let [refusals, overshoots] = [0, 0];
  const property = fc.property(rollingScenario(features), ({ limits, window, steps }) => {
    const policies = limits.map((limit) => new Policy({ scope: 'api', limits: [rollingWindow({ limit, window })] }));
    const slack = Math.ceil(Math.max(...limits) / 20) - 1;
    const table = new MemoryTable(10);
    const [admissions, open] = [[], []];
    let now = START;
    for (const { pauseMs, plan, cost, settles, pick } of steps) {
      table.now = now += pauseMs;
      const [policy, limit] = [policies[plan], limits[plan]];
      if (settles !== undefined && open.length > 0) {
        const [admission] = open.splice(-1 - (pick % open.length), 1);
        const settled = Math.round(admission.cost * settles);
        apply(table, 'adjust', [adjustmentFor(admission.ticket, policy, { cost: settled })], now);
        if (settled > admission.cost) admissions.push({ at: now, cost: settled - admission.cost });
        else admission.cost = settled;
        continue;
      }
      const charge = { policy, key: 'a', cost };
      const decision = table.admit(charge, now) ?? apply(table, 'consume', [charge], now);
      const inWindow = sum(admissions.filter(({ at }) => at > now - window));
      if (decision.allowed) {
        expect(inWindow + cost).toBeLessThanOrEqual(limit + slack);
        if (inWindow + cost > limit) overshoots++;
        admissions.push({ at: now, cost, ticket: decision.results[0].ticket });
        open.push(admissions.at(-1));
      } else {
        expect(inWindow + cost).toBeGreaterThan(limit);
        if (cost <= limit) expect(decision.retryAfterMs).toBeLessThanOrEqual(window);
        refusals++;
      }
      expect(decision.resetAfterMs).toBeLessThanOrEqual(window);
      table.select(charge);
      expect(table.read(policy.limits[0].id).length).toBeLessThanOrEqual(2 * 43);
    }
  });
  fc.assert(property, { seed: 22, numRuns: 100, endOnFailure: true });
  expect(Math.min(refusals, overshoots)).toBeGreaterThan(0);
});

it.each([5, 20, 21, 40, 100, 1000, 99_999])('keeps at most 21 entries for single calls at a limit of %i', (limit) => {
  const meter = rollingWindow({ limit, window: 2 * limit });
  const state = emptyState();
  let longest = 0;
  for (let now = START; now < START + 6 * limit; now++) {
    if (meter.used(state, now) < limit) meter.charge(state, now, 1);
    longest = Math.max(longest, state.length / 2);
  }
  expect(longest).toBeLessThanOrEqual(21);
});

it('gives nothing back twice, and tells the true wait, when the clock steps back', () => {
  const policy = new Policy({ scope: 'api', limits: [rollingWindow({ limit: 2, window: 1000 })] });
  const table = new MemoryTable(10);
  const consumeAt = (ms) => apply(table, 'consume', [{ policy, key: 'a', cost: 1 }], START + ms);
  expect([0, -5000, -5000, 999, 1000].map((ms) => consumeAt(ms).retryAfterMs)).toEqual([0, 0, 6000, 1, 0]);
});
