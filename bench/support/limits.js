import { fixedWindow, slidingLog, slidingWindow, tokenBucket } from 'sluicegate';

/** So high that every call is admitted. */
export const ROOMY = 1e9;
export const DAY_SECONDS = 86_400;

/** Limits under which nothing comes back during a run, so that the charges can be counted afterwards. */
export const LIMITS = {
  'token bucket': (limit) => tokenBucket({ capacity: limit, refill: `${Math.ceil(limit / 1e6)}/h` }),
  'sliding window': (limit) => slidingWindow({ limit, window: '300d' }),
  'fixed window': (limit) => fixedWindow({ limit, window: '300d' }),
  'sliding log': (limit) => slidingLog({ limit, window: '1d' }),
};

/** Throws unless the store holds what was charged. `refilled` is the most that a bucket may have regained. */
export function checkCharges(contender, charged, held, refilled = 0) {
  if (held <= charged && held >= charged - refilled) return;
  throw new Error(`${contender} was charged ${charged} units, but its store holds ${held}.`);
}
