import { fixedWindow, slidingLog, slidingWindow, tokenBucket } from 'sluicegate';

/** So high that every call is admitted. */
export const ROOMY = 5e7;
export const DAY_SECONDS = 86_400;
const REFILL_EVERY_SECONDS = 6;

/** Limits under which next to nothing comes back during a run, so that the charges can be counted afterwards. */
export const LIMITS = {
  'token bucket': (limit) => tokenBucket({ capacity: limit, refill: `1/${REFILL_EVERY_SECONDS}s` }),
  'sliding window': (limit) => slidingWindow({ limit, window: '300d' }),
  'fixed window': (limit) => fixedWindow({ limit, window: '300d' }),
  'sliding log': (limit) => slidingLog({ limit, window: '1d' }),
};

/** The most that the buckets of `keyCount` keys have regained since this process started. */
export const refilledBy = (keyCount) => keyCount * Math.floor(process.uptime() / REFILL_EVERY_SECONDS);

/** Throws unless the store holds what was charged, less what may have been refilled. */
export function checkCharges(contender, charged, held, refilled = 0) {
  if (held <= charged && held >= charged - refilled) return;
  throw new Error(`${contender} was charged ${charged} units, but its store holds ${held}.`);
}

export async function sumOver(keys, read) {
  return (await Promise.all(keys.map(read))).reduce((sum, value) => sum + value, 0);
}
