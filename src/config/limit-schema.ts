import { z } from 'zod';
import { adaptiveConcurrency } from '../algorithms/adaptive/index.js';
import { calendarQuota, MAX_KEEP } from '../algorithms/calendar-quota.js';
import { concurrency } from '../algorithms/concurrency.js';
import { limitFrom } from '../algorithms/descriptions.js';
import { fixedWindow } from '../algorithms/fixed-window.js';
import { type AlgorithmName, type Limit, Meter } from '../algorithms/limit.js';
import { MAX_LIMITS, parseLimit } from '../algorithms/parse-limits.js';
import { rollingWindow, withOwnCounts } from '../algorithms/rolling-window.js';
import { slidingLog } from '../algorithms/sliding-log.js';
import { slidingWindow } from '../algorithms/sliding-window.js';
import { tokenBucket } from '../algorithms/token-bucket.js';
import { perUnit, type Unit } from '../common/amounts.js';
import { checkedName, isMapping } from '../common/arguments.js';
import { parseRate } from '../common/units.js';
import { money, readMoney } from './cost-schema.js';
import {
  choice,
  duration,
  either,
  field,
  findChoice,
  oneOfForms,
  oneOrMany,
  readText,
  refuse,
  reporting,
  text,
  wholeNumber,
} from './fields.js';

export const name: z.ZodType<string> = field({ type: ['string', 'number'] }, (value) => checkedName(readText(value)));

const window = duration().describe('A duration with its unit, such as 15m.');
const unlimited = field<'unlimited'>(
  { const: 'unlimited' },
  (value) =>
    findChoice(value, ['unlimited']) ?? refuse('Write a whole number of units beyond the limit, or unlimited.'),
);
/** Editors cannot tell which rules count money, so they allow decimals in any amount. */
const amountIn = (unit: Unit): z.ZodType<number> =>
  unit === 'money' ? money : wholeNumber().meta({ type: ['number', 'string'] });

/** A rate as the algorithms read it: money in millionths, and without the word tokens. */
function rateIn(unit: Unit, rate: string): string {
  if (unit === 'money') return rate.replace(/^.*?(?=\/|per|every)/i, (amount) => `${readMoney(amount)} `);
  return unit === 'tokens' ? rate.replace(/tokens?/i, '') : rate;
}

/** Takes a limit that nothing else shares. */
function counting(unit: Unit, limit: Limit): Meter {
  const meter = parseLimit(limit);
  if (!meter.isHeld) meter.unit = unit;
  return meter;
}

function form<Shape extends z.ZodRawShape>(
  shape: Shape,
  create: (options: z.output<z.ZodObject<Shape>>) => Limit,
): (algorithm: AlgorithmName, unit: Unit) => z.ZodType<Meter> {
  const limitName = name.optional().describe('Shown in headers. Default: the algorithm and the period.');
  return (algorithm, unit) =>
    z
      .strictObject({ algorithm: choice([algorithm]).optional(), ...shape, name: limitName })
      .transform(
        reporting(({ algorithm: _, ...options }: Record<string, unknown>) =>
          counting(unit, create(options as z.output<z.ZodObject<Shape>>)),
        ),
      );
}

function makersIn(unit: Unit): Record<AlgorithmName, ReturnType<typeof form>> {
  const amount = amountIn(unit);
  const limit = amount.describe('The most units. 0 refuses everything.');
  const overage = either((value) => /^\s*[a-z]/i.test(String(value)), unlimited, amount);
  const refill = field({ type: 'string', examples: ['2/s', '100 per minute'] }, (value) => {
    const rate = typeof value === 'string' ? rateIn(unit, value) : value;
    parseRate('', rate);
    return rate as string;
  });
  return {
    'token-bucket': form({ capacity: amount.describe('The largest burst.'), refill }, tokenBucket),
    'rolling-window': form({ limit, window }, rollingWindow),
    'sliding-window': form({ limit, window, segments: wholeNumber(1).optional() }, slidingWindow),
    'sliding-log': form({ limit, window }, slidingLog),
    'fixed-window': form({ limit, window }, fixedWindow),
    'calendar-quota': form(
      {
        limit,
        per: choice(['day', 'week', 'month']),
        timeZone: text.optional().describe('An IANA name. Default: UTC.'),
        startDay: wholeNumber(1, 31).optional().describe('The day on which a month begins. Default: 1.'),
        overage: overage.optional().describe('Units admitted and counted beyond the limit, or unlimited.'),
        keep: wholeNumber(0, MAX_KEEP).optional().describe('How many closed periods stay, to bill from. Default: 1.'),
      },
      calendarQuota,
    ),
    concurrency: form(
      {
        limit: wholeNumber().describe('The most requests at a time. 0 refuses everything.'),
        ttl: duration().optional().describe('How long a slot outlives a dead holder.'),
      },
      concurrency,
    ),
    'adaptive-concurrency': form(
      {
        min: wholeNumber(1).optional().describe('The lowest that the limit may fall. Default: 1.'),
        max: wholeNumber(1).optional().describe('The most requests at a time. Default: 10,000.'),
      },
      adaptiveConcurrency,
    ),
  };
}

const shortFormIn = (unit: Unit): z.ZodType<Meter> =>
  field({ type: 'string', examples: ['100/min'], description: 'A rolling window.' }, (value) => {
    if (typeof value !== 'string') refuse('Write a rate such as 100/min, or an algorithm with its settings.');
    const shared = parseLimit(rateIn(unit, value));
    if (unit === 'requests') return shared;
    return counting(unit, rollingWindow({ limit: shared.quota, window: shared.windowMs }));
  });

/** One of the library's limits, in an object. It is copied to change its unit, as the caller may use it elsewhere. */
const builtFormIn = (unit: Unit): z.ZodType<Meter> =>
  field({}, (value) => {
    const limit = value as Meter;
    if (unit === 'requests' || limit.isHeld) return limit;
    if (unit === 'money')
      refuse("The library's limits count whole units, and this rule counts money. Write it as in a file: '12.50/d'.");
    return counting(unit, limitFrom(limit));
  });

function impliedBy(settings: object): AlgorithmName | undefined {
  if ('window' in settings) return 'segments' in settings ? 'sliding-window' : 'rolling-window';
  return 'capacity' in settings ? 'token-bucket' : undefined;
}

/** Text such as `100/min`, `{ algorithm, ... }`, or one of the library's limits. */
export const limitIn = perUnit((unit): z.ZodType<Meter> => {
  const makers = makersIn(unit);
  const algorithms = Object.keys(makers) as AlgorithmName[];
  const longForms = new Map(algorithms.map((algorithm) => [algorithm, makers[algorithm](algorithm, unit)]));
  const shortForm = shortFormIn(unit);
  const builtForm = builtFormIn(unit);
  // It always fails, on `algorithm` alone: the other keys depend on it.
  const unknownForm = z.looseObject({ algorithm: choice(algorithms) }).transform(() => z.NEVER);
  return oneOfForms([shortForm, ...longForms.values()], (value) => {
    if (value instanceof Meter) return builtForm;
    if (!isMapping(value)) return shortForm;
    const algorithm = 'algorithm' in value ? findChoice(value.algorithm, algorithms) : impliedBy(value);
    return algorithm === undefined ? unknownForm : longForms.get(algorithm)!;
  });
});

function checkList(limits: Meter[], context: z.RefinementCtx): Meter[] {
  const report = (message: string, ...path: number[]): void => context.addIssue({ code: 'custom', message, path });
  if (limits.length > MAX_LIMITS) report(`List at most ${MAX_LIMITS} limits.`);
  for (const [i, { name }] of limits.slice(0, MAX_LIMITS).entries()) {
    const first = limits.findIndex((other) => other.name === name);
    if (first < i) report(`It would share a count with limits[${first}]. Remove one, or give each its own name.`, i);
  }
  return limits.length > MAX_LIMITS ? limits : withOwnCounts(limits);
}

/** A rule's `limits`, whose amounts are in the rule's unit. */
export const limitsIn = perUnit((unit): z.ZodType<Meter[]> => oneOrMany(limitIn(unit)).transform(checkList));
