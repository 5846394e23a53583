import { limitFrom } from '../algorithms/descriptions.js';
import { fixedWindow } from '../algorithms/fixed-window.js';
import type { Meter } from '../algorithms/limit.js';
import { ArgumentError } from '../common/arguments.js';
import { BoundedMap } from '../common/bounded-map.js';

export const DEFAULT_PERCENTS: readonly number[] = [80, 100];
export const MAX_PERCENT = 1000;

/** A count has reached a percentage of its limit. */
export interface ThresholdEvent {
  readonly type: 'threshold';
  /** The rule's or the limiter's name, if it has one. */
  readonly rule: string | undefined;
  readonly key: string;
  /** The limit's name. */
  readonly name: string;
  /** The threshold that was reached. */
  readonly percent: number;
  /** What has been spent. A refusal reaches 100%, whatever this is. */
  readonly used: number;
  readonly limit: number;
  /** When the period ends, in epoch milliseconds. */
  readonly resetAt: number;
}

/** The percentages of a limit that someone wants to hear of. */
export interface Thresholds {
  /** Distinct, and rising. */
  readonly percents: readonly number[];
  readonly rule: string | undefined;
  /** Hears from the one call that reaches a threshold. No hook may throw. */
  onCross(event: ThresholdEvent): void;
  /** Hears of thresholds that were reached earlier, in any process. Whoever has this hook must drop repeats itself. */
  readonly onPassed?: ((event: ThresholdEvent) => void) | undefined;
  /** Comes just before a charge goes to the store, so that what it sends there shares the round trip. */
  readonly onCharging?: ((charge: WatchedCharge) => void) | undefined;
}

export interface WatchedCharge {
  readonly policy: { readonly scope: string; readonly limits: readonly Meter[]; readonly timeoutMs: number };
  readonly key: string;
}

/** How much of a quota has been spent in a period. Open reservations are no part of it. */
export interface Spending {
  readonly limit: Meter;
  readonly quota: number;
  readonly used: number;
  readonly resetAt: number;
}

/** Other counts fall as time passes, so a busy client would cross the same threshold without end. */
export const takesThresholds = ({ algorithm }: Meter): boolean =>
  algorithm === 'calendar-quota' || algorithm === 'fixed-window';

export function checkedPercent(value: unknown): number {
  if (Number.isInteger(value) && (value as number) >= 1 && (value as number) <= MAX_PERCENT) return value as number;
  throw new ArgumentError('thresholds', value, `Use whole percentages from 1 to ${MAX_PERCENT}, such as 80.`);
}

export const inOrder = (percents: readonly number[]): number[] => [...new Set(percents)].sort((a, b) => a - b);

/** The units at which a threshold is reached. */
export const levelOf = (quota: number, percent: number): number => Math.max(1, Math.ceil((quota * percent) / 100));

const MAX_COMPANIONS = 16;
const companions = new WeakMap<Meter, BoundedMap<string, Meter>>();

/** A count for a note about the limit. It lies in the same record, and ends with the same period. */
export function companionOf(limit: Meter, purpose: string): Meter {
  const known = companions.get(limit) ?? new BoundedMap<string, Meter>(MAX_COMPANIONS);
  companions.set(limit, known);
  return known.getOrMake(purpose, () => {
    const options = { ...limit.options, ...(limit.keep !== undefined && { keep: 0 }) };
    return limitFrom({ algorithm: limit.algorithm, name: `sluicegate:${purpose}:${limit.id}`, options });
  });
}

const readers = new WeakMap<Meter, Meter>();

/** For reading the limit's count by the end that is stored with it, whichever calendar it was charged under. */
export function asStored(limit: Meter): Meter {
  const { id, name, quota, windowMs, signature } = limit;
  const make = () =>
    Object.assign(fixedWindow({ name, limit: quota, window: windowMs }), { id, signature: `${signature} stored` });
  if (!readers.has(limit)) readers.set(limit, make() as Meter);
  return readers.get(limit)!;
}

/** Such as `80% and 100%`. */
export const describePercents = (percents: readonly number[]): string =>
  new Intl.ListFormat('en').format(percents.map((percent) => `${percent}%`));
