import { warnIfAmbiguous } from '../common/ambiguity.js';
import { ArgumentError } from '../common/arguments.js';
import { BoundedMap } from '../common/bounded-map.js';
import { parseRate } from '../common/units.js';
import { type Limit, Meter } from './limit.js';
import { rollingWindow, withOwnCounts } from './rolling-window.js';

/** One limit or a list. Text such as `'100/min'` is short for a rolling window. */
export type Limits = Limit | string | readonly (Limit | string)[];

export const MAX_LIMITS = 32;

const shorthands = new BoundedMap<string, Limit>(1024);

function fromShorthand(text: string): Limit {
  warnIfAmbiguous(text);
  return shorthands.getOrMake(text, parseShorthand);
}

function parseShorthand(text: string): Limit {
  const { thousandths, periodMs } = parseRate('limits', text);
  if (thousandths % 1000 !== 0) {
    throw new ArgumentError('limits', text, 'A window holds whole units. Lengthen it, as in 1/2s, or use a bucket.');
  }
  return rollingWindow({ limit: thousandths / 1000, window: periodMs });
}

export function parseLimit(value: unknown): Meter {
  const limit = typeof value === 'string' ? fromShorthand(value) : value;
  if (limit instanceof Meter) return limit;
  throw new ArgumentError('limits', value, "Use text such as '100/min', or a limit such as tokenBucket({ ... }).");
}

export function parseLimits(value: unknown): Meter[] {
  if (!Array.isArray(value)) return [parseLimit(value)];
  if (value.length === 0 || value.length > MAX_LIMITS) {
    throw new ArgumentError('limits', value, `List from 1 to ${MAX_LIMITS} limits.`);
  }
  const limits = value.map(parseLimit);
  const repeated = limits.find(({ name }, index) => limits.findIndex((other) => other.name === name) < index);
  if (repeated) throw new ArgumentError('limits', repeated.name, 'Two limits have this name. Give each its own name.');
  return withOwnCounts(limits);
}
