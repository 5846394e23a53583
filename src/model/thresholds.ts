import type { Meter } from '../algorithms/limit.js';
import type { StampedStatus } from '../algorithms/status.js';
import { ArgumentError } from '../common/arguments.js';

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
  /** Must not throw. */
  onCross(event: ThresholdEvent): void;
}

/** Other counts fall as time passes, so a busy client would cross the same threshold without end. */
export const takesThresholds = ({ algorithm }: Meter): boolean =>
  algorithm === 'calendar-quota' || algorithm === 'fixed-window';

export function checkedPercent(value: unknown): number {
  if (Number.isInteger(value) && (value as number) >= 1 && (value as number) <= MAX_PERCENT) return value as number;
  throw new ArgumentError('thresholds', value, `Use whole percentages from 1 to ${MAX_PERCENT}, such as 80.`);
}

export const inOrder = (percents: readonly number[]): number[] => [...new Set(percents)].sort((a, b) => a - b);

/**
 * Reports the thresholds that `units` more took a count across. The store changes a count atomically, so each
 * threshold lies within the units of exactly one call, in whichever process. Counts kept during an outage are
 * partial, and report nothing.
 */
export function reportCrossings(
  { policy: { thresholds }, key, isLocal }: { policy: { thresholds?: Thresholds }; key: string; isLocal?: boolean },
  limit: Meter,
  status: StampedStatus,
  units: number,
  quota: number = limit.quota,
): void {
  if (!thresholds || isLocal || !takesThresholds(limit)) return;
  const { rule, percents, onCross } = thresholds;
  const { used, resetAt } = status;
  for (const percent of percents) {
    const level = Math.max(1, Math.ceil((quota * percent) / 100));
    if (used < level) return;
    if (used - units < level) {
      onCross({ type: 'threshold', rule, key, name: limit.name, percent, used, limit: quota, resetAt });
    }
  }
}

/** Such as `80% and 100%`. */
export const describePercents = (percents: readonly number[]): string =>
  new Intl.ListFormat('en').format(percents.map((percent) => `${percent}%`));
