import { ArgumentError, checkOptions, optionalFunction } from '../common/arguments.js';
import type { Limiter } from '../limiter/types.js';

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
