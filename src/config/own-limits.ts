import { LRUCache } from 'lru-cache';
import { Meter } from '../algorithms/limit.js';
import { parseLimits } from '../algorithms/parse-limits.js';
import type { Unit } from '../common/amounts.js';
import { ArgumentError, isMapping, listOf } from '../common/arguments.js';
import type { OwnLimits } from '../identity/cache.js';
import type { Backend } from '../stores/store.js';
import { remedyFor } from './remedies.js';
import { overrideIn } from './rule-schema.js';

const MAX_DISTINCT = 10_000;

const spelling = (_: string, value: unknown): unknown =>
  value instanceof Meter ? `${value.name} ${value.signature}` : (value ?? undefined);

/** Gives the function that reads a customer's `limits`, or throws. Equal limits are built once. */
export function ownLimitsReader(
  store: Backend,
  units: ReadonlyMap<string, Unit>,
): (limits: unknown) => OwnLimits | undefined {
  // Not `max`, which allocates room for every key at once.
  const known = new LRUCache<string, readonly Meter[]>({ maxSize: MAX_DISTINCT, sizeCalculation: () => 1 });

  function read(rule: string, given: unknown): readonly Meter[] {
    const unit = units.get(rule) ?? 'requests';
    const json = JSON.stringify(given, spelling);
    const earlier = known.get(unit + json);
    if (earlier) return earlier;
    const isBuilt = listOf(given).some((limit) => limit instanceof Meter);
    const limits = isBuilt ? parseLimits(given) : inFileForm(`limits.${rule}`, JSON.parse(json), unit);
    for (const limit of limits) store.checkLimit(limit);
    known.set(unit + json, limits);
    return limits;
  }

  return (limits) => {
    if (limits === undefined || limits === null) return undefined;
    if (!isMapping(limits))
      throw new ArgumentError('limits', limits, 'Give them by the name of their rule, as in { "api": "500/min" }.');
    const given = Object.entries(limits).filter(([, value]) => value !== undefined && value !== null);
    return new Map(given.map(([rule, value]) => [rule, read(rule, value)]));
  };
}

function inFileForm(place: string, given: unknown, unit: Unit): Meter[] {
  const { data, error } = overrideIn(unit).shape.limits.safeParse(given, { error: remedyFor });
  if (data) return data;
  const { path, message, ...issue } = error.issues[0]!;
  const value = path.reduce((at, step) => (at as Record<PropertyKey, unknown>)?.[step], given);
  const remedy = 'params' in issue && issue.params?.unknownKeys ? `Use only these keys: ${message}.` : message;
  throw new ArgumentError([place, ...path].join('.'), value, remedy);
}
