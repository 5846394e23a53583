import { fixedWindow, slidingLog, slidingWindow, tokenBucket } from 'sluicegate';

/** So high that every call is admitted. */
export const QUOTA = 5e7;
export const DAY_SECONDS = 86_400;
const REFILL_EVERY_SECONDS = 6;

export const ONE_WINDOW = 'N/min';
export const TWO_WINDOWS = 'N/min and N/h';
/** What most users write: a bucket, `'100/min'`, or `['100/min', '1000/h']`, here with room for every call. */
export const COMMON_LIMITS = ['token bucket', ONE_WINDOW, TWO_WINDOWS];

/** Limits under which next to nothing comes back during a run, so that the charges can be counted afterwards. */
export const LIMITS = {
  'token bucket': (limit) => tokenBucket({ capacity: limit, refill: `1/${REFILL_EVERY_SECONDS}s` }),
  'sliding window': (limit) => slidingWindow({ limit, window: '300d' }),
  'fixed window': (limit) => fixedWindow({ limit, window: '300d' }),
  'sliding log': (limit) => slidingLog({ limit, window: '1d' }),
  [ONE_WINDOW]: (limit) => `${limit}/min`,
  [TWO_WINDOWS]: (limit) => [`${limit}/min`, `${10 * limit}/h`],
};

/** The most that may have come back since this process started, of `charged` units on `keyCount` keys. */
export function regainedUnder(limits, keyCount, charged) {
  const uptime = process.uptime();
  if (limits === 'token bucket') return keyCount * Math.floor(uptime / REFILL_EVERY_SECONDS);
  if (limits !== ONE_WINDOW && limits !== TWO_WINDOWS) return 0;
  return uptime > 60 ? charged : 0;
}

/** What a key has used of each of its limits, or the least of those. */
export async function usedBy(limiter, key) {
  const { limits } = await limiter.peek(key);
  return Math.min(...limits.map(({ limit, remaining }) => limit - remaining));
}

/** Throws unless the store holds what was charged, less what may have come back. */
export function checkCharges(contender, charged, held, regained = 0) {
  if (held <= charged && held >= charged - regained) return;
  throw new Error(`${contender} was charged ${charged} units, but its store holds ${held}.`);
}

export async function sumOver(keys, read) {
  return (await Promise.all(keys.map(read))).reduce((sum, value) => sum + value, 0);
}
