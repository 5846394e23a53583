import type { Ending } from '../algorithms/adaptive/controller.js';
import { ArgumentError, checkOptions, optionalFunction } from '../common/arguments.js';
import { stopwatchOf } from '../engine/adaptive/stopwatch.js';
import type { Limiter } from '../limiter/types.js';
import type { Decision } from '../model/decision.js';

export type CostOf = (request: Request) => number | Promise<number>;

/** A limiter with a cost of its own. */
export interface PacingLimiter {
  limiter: Limiter;
  /** What a call takes from this limiter. 0 takes nothing. Default: the `cost` of `pacedFetch`. */
  cost?: CostOf;
}

/** What one call takes from one limiter. */
export interface Demand {
  readonly limiter: Limiter;
  readonly cost: number;
}

export interface Grant {
  readonly limiter: Limiter;
  readonly decision: Decision;
}

export function checkedLimiters(option: unknown, defaultCost: CostOf | undefined): PacingLimiter[] {
  if (option === undefined) return [];
  const entries = [option].flat().map((entry) => {
    const hasCost = typeof entry === 'object' && entry !== null && 'limiter' in entry && !('wait' in entry);
    if (hasCost) checkOptions('limiter', entry, ['limiter', 'cost']);
    const { limiter, cost = defaultCost } = (hasCost ? entry : { limiter: entry }) as PacingLimiter;
    if (typeof limiter?.wait !== 'function') {
      throw new ArgumentError('limiter', limiter, 'Pass what createLimiter() returns, or an object with its methods.');
    }
    return { limiter, cost: optionalFunction('cost', cost) };
  });
  if (new Set(entries.map(({ limiter }) => limiter)).size < entries.length) {
    throw new ArgumentError('limiter', option, 'List each limiter once.');
  }
  return entries;
}

/** The wait until now was not the server's latency. */
export function startTiming(grants: readonly Grant[]): void {
  for (const { decision } of grants) stopwatchOf(decision)?.restart();
}

export async function release(grants: readonly Grant[], ending: Ending): Promise<void> {
  for (const { decision } of grants) stopwatchOf(decision)?.stop(ending);
  // A limiter that wraps another may have a decision of its own, with no stopwatch.
  const failed = ending === 'failed';
  await Promise.all(grants.map(({ limiter, decision }) => limiter.release(decision, { failed })));
}

/** For grants that were not used. */
export async function giveBack(grants: readonly Grant[]): Promise<void> {
  await Promise.all([release(grants, 'unused'), ...grants.map(({ limiter, decision }) => limiter.refund(decision))]);
}
