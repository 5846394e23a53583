import fc from 'fast-check';
import { calendarQuota, fixedWindow, rollingWindow, slidingLog, slidingWindow, tokenBucket } from '../../src/index.js';

// Small numbers meet the edges of windows often. Large ones push products past 2^53.
const small = fc.record({ limit: fc.integer({ min: 1, max: 12 }), window: fc.integer({ min: 1, max: 300 }) });
const medium = fc.record({ limit: fc.integer({ min: 21, max: 200 }), window: fc.integer({ min: 1, max: 3000 }) });
const large = fc.record({
  limit: fc.integer({ min: 1e9, max: 1e12 }),
  window: fc.integer({ min: 1e8, max: 366 * 86_400_000 }),
});
export const anySize = fc.oneof(small, small, large);

export const anyLimit = fc.oneof(
  fc
    .tuple(anySize, fc.integer({ min: 200, max: 1000 }))
    .map(([{ limit, window }, share]) =>
      tokenBucket({ capacity: limit, refill: `${((limit * share) / 1000).toFixed(3)}0/${window}ms` }),
    ),
  fc
    .tuple(anySize, fc.integer({ min: 1, max: 7 }))
    .map(([{ limit, window }, segments]) =>
      slidingWindow({ limit, window: Math.max(1, Math.floor(window / segments)) * segments, segments }),
    ),
  // No sliding window here has the same period and name, and so the same count.
  fc.oneof(anySize, medium).map((size) => rollingWindow({ ...size, name: `rolling-${size.window}` })),
  small.map(slidingLog),
  anySize.map(fixedWindow),
  small.map(({ limit }) => calendarQuota({ limit, per: 'day', timeZone: 'Europe/London' })),
);

/** Costs that often fit the tightest of the limits, and sometimes never can. */
export function costFor(limits) {
  const quota = Math.min(...limits.map((limit) => limit.quota));
  const share = fc.integer({ min: 1, max: Math.ceil(quota / 3) });
  return fc.oneof(share, share, fc.integer({ min: 1, max: quota + 1 }));
}

/** Pauses that are mostly short against the shortest of the windows. */
export function pauseFor(limits) {
  const windowMs = Math.min(1e10, ...limits.map((limit) => limit.windowMs));
  const brief = fc.nat(Math.ceil(windowMs / 8));
  return fc.oneof(fc.constant(0), brief, brief, brief, fc.nat(2 * windowMs));
}

/** Busy traffic under rolling windows of one period. A step that `settles` multiplies an earlier cost by that. */
export function rollingScenario({ refunds = false, debts = false, plans = 1 }) {
  const limit = fc.oneof(fc.integer({ min: 1, max: 130 }), fc.integer({ min: 1, max: 1e6 }));
  const factors = [...(refunds ? [0, 0, 0.1, 0.5] : []), ...(debts ? [1.5, 8, 40] : [])];
  return fc
    .tuple(
      fc.array(limit, { minLength: plans, maxLength: plans }),
      fc.constantFrom(10, 60, 400),
      fc.constantFrom(4, 15, 60),
    )
    .chain(([limits, window, callsInLimit]) => {
      const step = fc.record({
        pauseMs: fc.oneof({ arbitrary: fc.nat(2), weight: 40 }, fc.nat(window)),
        plan: fc.nat(plans - 1),
        cost: fc.oneof(fc.constant(1), fc.integer({ min: 1, max: Math.ceil(limits[0] / callsInLimit) })),
        settles: fc.constantFrom(...Array(7).fill(undefined), ...factors),
        pick: fc.oneof(fc.nat(2), fc.nat()),
      });
      return fc.array(step, { minLength: 300, maxLength: 300 }).map((steps) => ({ limits, window, steps }));
    });
}
