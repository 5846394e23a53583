import { ArgumentError, checkOptions, optionalFunction, wholeNumber } from '../common/arguments.js';
import { DAY_MS } from '../common/units.js';
import type { Limiter } from '../limiter/types.js';
import { type CallSettings, PacedCall } from './call.js';
import { checkedLimiters, type LimiterCost, type PacingLimiter } from './limiters.js';
import { CallQueue } from './queue.js';

export type { PacingLimiter };

export interface PacedFetchOptions {
  /** Limits that you know of. Every try waits for them all. On Redis, they pace all your processes together. */
  limiter?: Limiter | readonly (Limiter | PacingLimiter)[];
  /** Calls with one key share a quota. Default: the URL's origin. */
  key?: (request: Request) => string | Promise<string>;
  /** What a call takes from each limiter that has no cost of its own. 0 takes nothing. Default: 1. */
  cost?: (request: Request) => number | Promise<number>;
  /** How long after a call is made it may still be sent or retried. Default: 60,000. */
  maxWaitMs?: number;
  /** How often a call that was refused is sent again. Default: 3. */
  maxRetries?: number;
  /** Sends each try, which it is given as a `Request`. Default: the global `fetch`. */
  fetch?: (request: Request, init: RequestInit) => Promise<Response>;
}

const OPTIONS = ['limiter', 'key', 'cost', 'maxWaitMs', 'maxRetries', 'fetch'];
/** The longest that a timer can run. */
const MAX_WAIT_MS = 24 * DAY_MS;
const MAX_IDLE_QUEUES = 10_000;

/**
 * Makes a `fetch` that keeps within the rate limits of the servers it calls, and retries a refusal. A call that cannot
 * be sent in time resolves to a 429 too, so there is one case to handle.
 */
export function pacedFetch(options: PacedFetchOptions = {}): typeof fetch {
  checkOptions('pacedFetch', options, OPTIONS);
  const { maxWaitMs = 60_000, maxRetries = 3 } = options;
  const keyOf = optionalFunction('key', options.key) ?? ((request) => new URL(request.url).origin);
  const limiters = checkedLimiters(options.limiter, optionalFunction('cost', options.cost));
  const settings: CallSettings = {
    maxWaitMs: wholeNumber('maxWaitMs', maxWaitMs, 0, MAX_WAIT_MS),
    maxRetries: wholeNumber('maxRetries', maxRetries, 0),
    // Taken now, so that the result can be installed as the global `fetch`.
    send: optionalFunction('fetch', options.fetch) ?? fetch,
  };
  const queues = new Map<string, CallQueue>();

  return async (input, init) => {
    const call = new PacedCall(settings, input, init);
    const key = await keyOf(call.request);
    if (typeof key !== 'string') throw new ArgumentError('key', key, 'Return a string.');
    const demands: LimiterCost[] = [];
    for (const { limiter, cost: costOf } of limiters) {
      const cost = costOf ? wholeNumber('cost', await costOf(call.readable), 0) : 1;
      if (cost > 0) demands.push({ limiter, cost });
    }
    return call.run(queueFor(queues, key), key, demands);
  };
}

/** The map is in order of last use, and forgets the idle queue that was used longest ago. */
function queueFor(queues: Map<string, CallQueue>, key: string): CallQueue {
  const queue = queues.get(key) ?? new CallQueue();
  queues.delete(key);
  if (queues.size >= MAX_IDLE_QUEUES) {
    for (const [oldKey, { length }] of queues) if (length === 0 && queues.delete(oldKey)) break;
  }
  queues.set(key, queue);
  return queue;
}
