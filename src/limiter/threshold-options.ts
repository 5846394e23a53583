import type { Meter } from '../algorithms/limit.js';
import { ArgumentError, optionalFunction } from '../common/arguments.js';
import { checkedPercent, DEFAULT_PERCENTS, inOrder, type Thresholds, takesThresholds } from '../model/thresholds.js';
import { callHook } from '../stores/observers.js';
import type { LimiterOptions } from './types.js';

/** Checks a limiter's `thresholds` and `onThreshold`. */
export function thresholdsFrom(options: LimiterOptions, limits: readonly Meter[]): Thresholds | undefined {
  const { name, thresholds = DEFAULT_PERCENTS } = options;
  const hook = optionalFunction('onThreshold', options.onThreshold);
  if (!hook && options.thresholds === undefined) return undefined;
  if (!hook) throw new ArgumentError('onThreshold', hook, 'Pass the function that hears of the thresholds.');
  if (!Array.isArray(thresholds) || thresholds.length === 0) {
    throw new ArgumentError('thresholds', thresholds, 'List percentages, such as [80, 100].');
  }
  if (limits.length > 0 && !limits.some(takesThresholds)) {
    throw new ArgumentError('limits', options.limits, 'Thresholds need a calendarQuota or a fixedWindow among them.');
  }
  return { percents: inOrder(thresholds.map(checkedPercent)), rule: name, onCross: (event) => callHook(hook, event) };
}
