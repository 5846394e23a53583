import { formatAmount, inCurrency } from '../../common/amounts.js';
import { count, counted, moment, percentage, roughDuration } from '../../common/text.js';
import { formatDuration } from '../../common/units.js';
import type { AlgorithmReport, LimitReport, ReplayReport, RuleReport } from '../report.js';
import { titleOf } from './sentences.js';

/** What the terminal and the HTML report both show, so that they say the same. */
export interface ReportTable {
  readonly title: string;
  /** What to know before reading the table. */
  readonly caption?: string | undefined;
  /** Why its figures may mislead. */
  readonly warnings?: readonly string[];
  readonly head: readonly string[];
  /** Each row is a name, and then figures. */
  readonly rows: readonly (readonly string[])[];
  /** For a table that ranks: how many rows there would be in all. Only the first few show at once. */
  readonly total?: number;
  /** The meaning of each column that is not plain from its name. */
  readonly legend?: Readonly<Record<string, string>>;
}

export const FIRST_ROWS = 10;

/** Says how to get the rows that are not among the first `shown`. */
export const restOf = ({ total = 0 }: ReportTable, shown: number): string[] =>
  total > shown ? [`${count(total - shown)} more. To list them all, add --top ${total}.`] : [];

export function overview({ rules }: ReplayReport): ReportTable {
  return {
    title: 'Rules',
    head: ['Rule', 'Matched', 'Refused', 'Share', 'Clients', 'Clients refused'],
    rows: rules.map((rule) => [
      titleOf(rule),
      count(rule.matched),
      count(rule.refused),
      percentage(rule.refused, rule.matched),
      count(rule.clients),
      count(rule.clientsRefused),
    ]),
  };
}

/** `doubts` stand under the smallest limits. */
export function tablesOf(rule: RuleReport, doubts: readonly string[] = []): ReportTable[] {
  const comparisons = rule.limits.map((limit) => comparison(limit, rule));
  return [hardestHit(rule), smallestLimits(rule, doubts), ...comparisons].filter(({ rows }) => rows.length > 0);
}

function hardestHit(rule: RuleReport): ReportTable {
  return {
    title: 'Hit hardest',
    total: rule.clientsRefused,
    head: ['Client', 'Matched', 'Refused', 'First refused', 'Last refused'],
    rows: rule.hardestHit.map(({ client, firstRefused, lastRefused, matched, refused }) => [
      client,
      count(matched),
      count(refused),
      moment(firstRefused),
      moment(lastRefused),
    ]),
  };
}

const amount = (units: number, { unit, currency }: LimitReport): string =>
  unit === 'money'
    ? inCurrency(formatAmount(units, unit), currency)
    : unit === 'tokens'
      ? counted(units, 'token')
      : count(units);

/** With no currency, an amount of money would pass for a count. */
const moneyNote = (limits: readonly LimitReport[]): string[] =>
  limits.some(({ unit, currency }) => unit === 'money' && !currency)
    ? ["Amounts are money, in the currency of the rule's prices."]
    : [];

function smallestLimits({ limits }: RuleReport, warnings: readonly string[]): ReportTable {
  return {
    title: 'Smallest limit that leaves a share of clients untouched',
    caption: moneyNote(limits)[0],
    warnings,
    head: ['Limit', 'Clients', 'Now', '99%', '99.9%', 'All'],
    rows: limits.map((limit) => [
      inCurrency(limit.description, limit.currency),
      count(limit.clients),
      ...[limit.quota, limit.smallest.p99, limit.smallest.p999, limit.smallest.all].map((units) =>
        amount(units, limit),
      ),
    ]),
  };
}

const COMPARISON_LEGEND = {
  Looser: 'requests that it admitted and the sliding log, which is exact, refused.',
  Stricter: 'requests that it refused and the sliding log admitted.',
  Differs: 'those two together, as a share of all requests.',
  'Worst burst': "the most that one client got through in any stretch of the window's length.",
};

function comparison(limit: LimitReport, rule: RuleReport): ReportTable {
  const { comparison = [], description, quota, currency, windowMs } = limit;
  const isBucket = comparison.some(({ isOwn, algorithm }) => isOwn && algorithm === 'token-bucket');
  const window = isBucket
    ? `${roughDuration(windowMs)}, the time that the bucket takes to fill`
    : formatDuration(windowMs);
  return {
    title: `Algorithms compared for ${inCurrency(description, currency)}`,
    caption:
      `Each allows ${amount(quota, limit)} in ${window}. Each takes this limit alone, with no other limit, rule, ban, ` +
      `delay or reservation, so its figures can differ from the rule's ${count(rule.refused)} refused.`,
    head: ['Algorithm', 'Refused', 'Clients refused', 'Looser', 'Stricter', 'Differs', 'Worst burst'],
    rows: comparison.map((score) => [
      algorithmOf(score),
      ...[score.refused, score.clientsRefused, score.looser, score.stricter].map(count),
      percentage(score.looser + score.stricter, score.requests),
      amount(score.worstBurst, limit),
    ]),
    legend: COMPARISON_LEGEND,
  };
}

function algorithmOf({ algorithm, segments, isOwn }: AlgorithmReport): string {
  const name = segments ? `${algorithm}, ${segments} segments` : algorithm;
  return isOwn ? `${name} (this rule)` : name;
}
