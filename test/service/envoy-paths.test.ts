import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Engine } from '../../src/engine/engine.js';
import { createLimiter, memoryStore } from '../../src/index.js';
import { limitOf } from '../../src/server/service/envoy/files.js';
import { decideHits, decideInSteps } from '../../src/server/service/envoy/hits.js';
import { rateLimit } from '../../src/server/service/envoy/limit.js';

const { policy: scope } = createLimiter({ name: 'edge', limits: '1/min' });
const rarely = fc.nat(9).map((n) => n === 9);

const descriptor = fc.record({
  key: fc.constantFrom('a', 'b', 'c'),
  cost: fc.nat(4),
  isRefund: rarely,
  keys: fc.record({
    shadow_mode: rarely,
    quota_mode: rarely,
    rate_limit: fc
      .record({
        unit: fc.constantFrom('second', 'minute'),
        requests_per_unit: fc.constantFrom(3, 8),
        algorithm: fc.constantFrom('fixed-window', 'token-bucket'),
        charge_refusals: rarely,
      })
      .map((keys) => rateLimit.parse(keys)),
  }),
});
const calls = fc.array(fc.tuple(fc.nat(700), fc.array(descriptor, { maxLength: 3 })), { maxLength: 40, size: 'max' });

async function outcomes(decide, all) {
  let now = 1e12;
  const engine = Engine.of(memoryStore({ clock: () => now }));
  const seen = [];
  for (const [waitMs, descriptors] of all) {
    now += waitMs;
    const hits = descriptors.map(({ keys, ...hit }) => {
      const limit = limitOf(keys, 'edge.user', { policy: scope });
      return { ...hit, limit, policy: limit.policy, rule: limit.rule };
    });
    seen.push([await decide(engine, hits), hits.map(({ decision, status }) => [{ ...decision }, status])]);
  }
  await engine.store.close();
  return seen;
}

test("the usual call's shortcut decides as the steps do", async () => {
  async function agree(all) {
    expect(await outcomes(decideHits, all)).toEqual(await outcomes(decideInSteps, all));
  }
  await fc.assert(fc.asyncProperty(calls, agree), { seed: 1, numRuns: 200 });
});
