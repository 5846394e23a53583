import type { Meter } from '../../algorithms/limit.js';
import { formatAmount } from '../../common/amounts.js';
import { formatDuration } from '../../common/units.js';
import type { Config } from '../../config/config.js';
import {
  describeAction,
  describeBy,
  describeCost,
  describeMatch,
  describeOverride,
  describeStatuses,
} from '../../reports/describe.js';
import type { Range } from '../../request/address.js';
import { type Rule, unitOf } from '../../rules/rule.js';
import type { Tally } from './tally.js';

const SPARK_SECONDS = 30;
const LIST_ENTRIES_SHOWN = 20;

interface Term {
  readonly when?: string;
  readonly limits: string;
}

/** @param rule Undefined for an Envoy descriptor, which is not in the rules file. */
export function summaryOf({ rule: { name, action, shadow }, recent, settled }: Tally, rule: Rule | undefined): object {
  return {
    name,
    action,
    shadow,
    scope: rule ? scopeOf(rule) : 'Envoy descriptor',
    terms: rule ? termsOf(rule, settled) : [],
    totals: recent.totals(),
    spark: recent.lastSeconds(SPARK_SECONDS),
  };
}

export function listsOf({ exempt, blocked }: Config): object {
  const summary = (entries: readonly (Range | string)[]): object => ({
    size: entries.length,
    first: entries.slice(0, LIST_ENTRIES_SHOWN).map(describeEntry),
  });
  return { exempt: summary(exempt), blocked: summary(blocked) };
}

function describeEntry(entry: Range | string): string {
  if (typeof entry === 'string') return entry;
  const { address, prefix } = entry;
  return prefix === (address.includes(':') ? 128 : 32) ? address : `${address}/${prefix}`;
}

function scopeOf({ match, except, by }: Rule): string {
  const spared = except ? `, except ${except.map(describeMatch).join('; ')}` : '';
  return `${describeMatch(match)}${spared} · by ${describeBy(by)}`;
}

const describeLimits = (limits: readonly Meter[]): string =>
  limits.map((limit) => limit.describe()).join(', and ') || 'unlimited';

function termsOf(rule: Rule, settled: number): Term[] {
  const { limits, overrides, cost, metering, countStatuses, action, ban } = rule;
  return [
    { limits: describeLimits(limits) },
    ...overrides
      .slice(0, LIST_ENTRIES_SHOWN)
      .map((each) => ({ when: describeOverride(each), limits: describeLimits(each.limits) })),
    overrides.length > LIST_ENTRIES_SHOWN && {
      when: 'and',
      limits: `${overrides.length - LIST_ENTRIES_SHOWN} more overrides`,
    },
    (metering || cost !== 1) && { when: 'cost', limits: describeCost(rule) },
    metering && { when: 'settled by this process', limits: formatAmount(settled, unitOf(rule)) },
    countStatuses && { when: 'counts only', limits: describeStatuses(countStatuses) },
    action !== 'reject' && { when: 'over the limit', limits: describeAction(rule) },
    ban && {
      when: `${ban.after} refusals within ${formatDuration(ban.withinMs)}`,
      limits: `banned for ${formatDuration(ban.forMs)}`,
    },
  ].filter((term) => !!term);
}
