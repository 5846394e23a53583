import { ArgumentError, wholeNumber } from '../common/arguments.js';
import { DEFAULT_MAX_QUEUE, type WaitOptions } from '../engine/waiting/room.js';
import type { WaitCallOptions } from './types.js';

const MAX_PRIORITY = 1000;

export function checkedWeight(weight: unknown): number {
  if (typeof weight === 'number' && weight >= 0.001 && weight <= 1e6) return weight;
  throw new ArgumentError('weight', weight, 'Use a number from 0.001 to 1,000,000.');
}

export function checkedWaitOptions(options: WaitCallOptions): WaitOptions {
  const { maxWaitMs = 60_000, maxQueue = DEFAULT_MAX_QUEUE, signal, share, weight = 1, priority = 0 } = options;
  if (typeof maxWaitMs !== 'number' || !(maxWaitMs >= 0)) {
    throw new ArgumentError('maxWaitMs', maxWaitMs, 'Use a number of milliseconds, from 0.');
  }
  if (share !== undefined && typeof share !== 'string') {
    throw new ArgumentError('share', share, "Use a string that names the client, such as 'alice'.");
  }
  return {
    maxWaitMs,
    maxQueue: wholeNumber('maxQueue', maxQueue, 1),
    signal,
    share,
    weight: checkedWeight(weight),
    priority: wholeNumber('priority', priority, -MAX_PRIORITY, MAX_PRIORITY),
  };
}
