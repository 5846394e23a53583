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
export interface LimiterCost {
  readonly limiter: Limiter;
  readonly cost: number;
}

export function checkedLimiters(option: unknown, defaultCost: CostOf | undefined): PacingLimiter[] {
  if (option === undefined) return [];
  const limiters = [option].flat().map((given) => {
    const hasCost = typeof given === 'object' && given !== null && 'limiter' in given && !('wait' in given);
    if (hasCost) checkOptions('limiter', given, ['limiter', 'cost']);
    const { limiter, cost = defaultCost } = (hasCost ? given : { limiter: given }) as PacingLimiter;
    if (typeof limiter?.wait !== 'function') {
      throw new ArgumentError('limiter', limiter, 'Pass what createLimiter() returns, or an object with its methods.');
    }
    return { limiter, cost: optionalFunction('cost', cost) };
  });
  if (new Set(limiters.map(({ limiter }) => limiter)).size < limiters.length) {
    throw new ArgumentError('limiter', option, 'List each limiter once.');
  }
  return limiters;
}
