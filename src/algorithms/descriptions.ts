import { calendarQuota } from './calendar-quota.js';
import { concurrency } from './concurrency.js';
import { fixedWindow } from './fixed-window.js';
import type { Limit, Meter } from './limit.js';
import { rollingWindowFrom } from './rolling-window.js';
import { slidingLog } from './sliding-log.js';
import { slidingWindow } from './sliding-window.js';
import { Tally } from './tally.js';
import { tokenBucket } from './token-bucket.js';

/** A limit as plain data, which can be sent to where its counts are. */
export type LimitDescription = Pick<Meter, 'algorithm' | 'name' | 'options'>;

const ALGORITHMS: Record<string, (options: never) => Limit> = {
  'token-bucket': tokenBucket,
  'rolling-window': rollingWindowFrom,
  'sliding-window': slidingWindow,
  'sliding-log': slidingLog,
  'fixed-window': fixedWindow,
  'calendar-quota': calendarQuota,
  concurrency,
};

export const descriptionOf = ({ algorithm, name, options }: Meter): LimitDescription => ({ algorithm, name, options });

export function limitFrom({ algorithm, name, options }: LimitDescription): Meter {
  // A tally has no algorithm of its own.
  if ('keepMs' in options) return new Tally(name, options.keepMs as number);
  return ALGORITHMS[algorithm]!({ ...options, name } as never) as Meter;
}
