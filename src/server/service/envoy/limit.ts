import { z } from 'zod';
import { Calendar, type CalendarUnit } from '../../../algorithms/calendar.js';
import { calendarQuota } from '../../../algorithms/calendar-quota.js';
import { fixedWindow } from '../../../algorithms/fixed-window.js';
import type { Limit, Meter } from '../../../algorithms/limit.js';
import { rollingWindow } from '../../../algorithms/rolling-window.js';
import { slidingLog } from '../../../algorithms/sliding-log.js';
import { slidingWindow } from '../../../algorithms/sliding-window.js';
import { tokenBucket } from '../../../algorithms/token-bucket.js';
import {
  choice,
  field,
  findChoice,
  noneOrMany,
  readChoice,
  readText,
  refuse,
  reporting,
  text,
  wholeNumber,
  yesOrNo,
} from '../../../config/fields.js';
import { type CurrentLimit, MAX_UINT32 } from './messages.js';

/** A `rate_limit`, in a file or sent with a descriptor. */
export interface RateLimit {
  /** An unlimited descriptor has no meter. */
  readonly meter: Meter | undefined;
  readonly current: CurrentLimit;
  readonly replaces: readonly string[];
  readonly chargesRefusals: boolean;
}

/** Envoy's units, in the order of their numbers on the wire, which start at 1. */
const WINDOWS = { second: '1s', minute: '1m', hour: '1h', day: '1d', month: '30d', year: '365d', week: '7d' };
const UNITS = Object.keys(WINDOWS) as (keyof typeof WINDOWS)[];
export const isUnit = (value: unknown): boolean => findChoice(value, UNITS) !== undefined;
const CALENDAR_UNITS = ['day', 'week', 'month'];

const ALGORITHMS = [
  'fixed-window',
  'rolling-window',
  'sliding-window',
  'sliding-log',
  'token-bucket',
  'calendar-quota',
] as const;
const OWN_KEYS = { capacity: 'token-bucket', segments: 'sliding-window', time_zone: 'calendar-quota' } as const;

const algorithm = field({ type: 'string' }, (value) =>
  /^concurrency$/i.test(String(value))
    ? refuse(`Envoy does not say when a request ends. Use its circuit breakers, or one of: ${ALGORITHMS.join(', ')}.`)
    : readChoice(value, ALGORITHMS),
);

/** Text as it stands. Spaces count, since Envoy's values are compared with it exactly. */
export const exactText: z.ZodType<string> = field({ type: 'string' }, (value) =>
  typeof value === 'object' && value !== null ? refuse('Write one value, as text.') : String(value ?? ''),
);

const keys = z.strictObject({
  unit: choice(UNITS).optional(),
  requests_per_unit: wholeNumber(0, MAX_UINT32).optional(),
  unlimited: yesOrNo.optional(),
  name: exactText.default(''),
  replaces: noneOrMany(z.strictObject({ name: text })).default([]),
  // The rest are Sluicegate's own.
  algorithm: algorithm.optional(),
  capacity: wholeNumber(0, MAX_UINT32).optional(),
  segments: wholeNumber(1).optional(),
  time_zone: field({ type: 'string' }, (value) => Calendar.of('day', readText(value)).timeZone).optional(),
  charge_refusals: yesOrNo.optional(),
});
type Keys = z.output<typeof keys>;

export const rateLimit: z.ZodType<RateLimit> = keys.transform(
  reporting((given: Keys) => {
    const { name, unit, requests_per_unit: requestsPerUnit = 0 } = given;
    const replaces = given.replaces.map((replaced) => replaced.name);
    if (replaces.includes(name)) refuse(`A limit cannot replace itself. Take ${name} off the list.`, 'replaces');
    return {
      meter: meterOf(given) as Meter | undefined,
      current: { requestsPerUnit, unit: UNITS.indexOf(unit!) + 1, name },
      replaces,
      chargesRefusals: given.charge_refusals ?? false,
    };
  }),
);

/** A descriptor's own limit. Undefined if its unit is not one. */
export function overrideOf(requestsPerUnit: number, unit: number): RateLimit | undefined {
  const unitName = UNITS[unit - 1];
  if (!unitName) return undefined;
  const meter = fixedWindow({ limit: requestsPerUnit, window: WINDOWS[unitName] }) as Meter;
  return { meter, current: { requestsPerUnit, unit, name: '' }, replaces: [], chargesRefusals: false };
}

function meterOf(given: Keys): Limit | undefined {
  const { unit, requests_per_unit: limit, algorithm = 'fixed-window' } = given;
  for (const [key, owner] of Object.entries(OWN_KEYS)) {
    if (key in given && algorithm !== owner) refuse(`It belongs to algorithm: ${owner}. Add that, or remove it.`, key);
  }
  if (given.unlimited) {
    const extra = ['unit', 'algorithm', 'charge_refusals'].find((key) => key in given);
    return extra ? refuse('Nothing is counted under unlimited: true. Remove one of the two.', extra) : undefined;
  }
  if (unit === undefined) refuse(`Add a unit (${UNITS.join(', ')}), or unlimited: true.`);
  if (limit === undefined) refuse('Add requests_per_unit. 0 refuses every request.');

  const window = WINDOWS[unit];
  switch (algorithm) {
    case 'fixed-window':
      return fixedWindow({ limit, window });
    case 'rolling-window':
      return rollingWindow({ limit, window });
    case 'sliding-window':
      return slidingWindow({ limit, window, segments: given.segments ?? 1 });
    case 'sliding-log':
      return slidingLog({ limit, window });
    case 'token-bucket':
      return tokenBucket({ capacity: given.capacity ?? limit, refill: `${limit}/${window}` });
    case 'calendar-quota':
      if (!CALENDAR_UNITS.includes(unit)) refuse(`A calendar quota takes: ${CALENDAR_UNITS.join(', ')}.`, 'unit');
      return calendarQuota({ limit, per: unit as CalendarUnit, timeZone: given.time_zone ?? 'UTC' });
  }
}
