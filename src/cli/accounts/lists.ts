// Lists across clients, as tables, CSV and JSON. Only JSON keeps money in millionths.
import type { ListedPeriod } from '../../accounts/listing.js';
import { firstDayOf } from '../../accounts/periods.js';
import { amountInWords } from '../../accounts/support/consequences.js';
import type { UsageRow } from '../../accounts/usage.js';
import { formatAmount, type Unit } from '../../common/amounts.js';
import { counted, moment } from '../../common/text.js';
import { type ProgressLine, progressLine, type Terminal } from '../../reports/progress.js';
import type { BlockedClient } from '../../rules/public-types.js';
import { jsonLines, tableLines, textCell } from './formats.js';

export const usageProgress = (terminal: Terminal, now?: () => number): ProgressLine<number> =>
  progressLine(terminal, (keys) => `Reading the store: ${counted(keys, 'key')}`, now);

const iso = (time: number): string => new Date(time).toISOString();
const plain = (amount: number, unit: Unit): string => formatAmount(amount, unit === 'money' ? unit : 'requests');
const namedUnit = (unit: Unit): Unit | undefined => (unit === 'requests' ? undefined : unit);

export const timeCell = (time: number | undefined): string => (time === undefined ? 'never' : moment(iso(time)));

export const asJson = (rows: readonly UsageRow[]): Iterable<string> =>
  jsonLines(
    rows.map(({ rule, key, name, used, limit, resetAt, unit, credit, isPlanAssumed }) => ({
      ...{ rule, key, name, used, limit, resetAt, unit: namedUnit(unit) },
      ...{ credit: credit || undefined, isPlanAssumed: isPlanAssumed || undefined },
    })),
  );

/** A limit that is only assumed is given as unknown, so that no bill is worked out from it. */
export function* asCsv(rows: readonly UsageRow[]): Generator<string> {
  yield 'rule,key,name,used,limit,resetAt,unit';
  for (const { rule, key, name, used, limit, resetAt, unit, isPlanAssumed } of rows) {
    const amounts = [plain(used, unit), isPlanAssumed ? 'unknown' : plain(limit, unit)];
    yield [...[rule, key, name].map(textCell), ...amounts, iso(resetAt), unit].join();
  }
}

export function asTable(rows: readonly UsageRow[], currency?: string): Iterable<string> {
  if (rows.length === 0) return ['Nothing is in use.'];
  const hasCredit = rows.some(({ credit }) => credit > 0);
  const headings = ['Rule', 'Key', 'Name', 'Used', 'Limit', 'Share', ...(hasCredit ? ['Credit'] : []), 'Resets (UTC)'];
  return tableLines(headings, 3, rows, ({ rule, key, name, used, limit, credit, resetAt, unit, isPlanAssumed }) => {
    const doubt = isPlanAssumed ? '?' : '';
    return [
      ...[rule, key, name],
      amountInWords(used, unit, currency),
      amountInWords(limit, unit, currency) + doubt,
      limit === 0 ? '' : `${Math.floor((100 * used) / limit)}%${doubt}`,
      ...(hasCredit ? [amountInWords(credit, unit, currency)] : []),
      timeCell(resetAt),
    ];
  });
}

export const periodsAsJson = (rows: readonly ListedPeriod[]): Iterable<string> =>
  jsonLines(rows.map((row) => ({ ...row, unit: namedUnit(row.unit) })));

export function* periodsAsCsv(rows: readonly ListedPeriod[]): Generator<string> {
  yield 'rule,key,name,start,end,used,limit,fromGrants,overage,unit';
  for (const { rule, key, name, start, end, used, limit, fromGrants, overage, unit, isPlanAssumed } of rows) {
    const byPlan = (amount: number): string => (isPlanAssumed ? 'unknown' : plain(amount, unit));
    const amounts = [plain(used, unit), byPlan(limit), plain(fromGrants, unit), byPlan(overage)];
    yield [...[rule, key, name].map(textCell), iso(start), iso(end), ...amounts, unit].join();
  }
}

export function periodsAsTable(rows: readonly Omit<ListedPeriod, 'client'>[], currency?: string): Iterable<string> {
  if (rows.length === 0) return ['No calendar quota was used in that period.'];
  return tableLines(['Rule', 'Key', 'Name', 'From', 'Used', 'Limit', 'From grants', 'Overage'], 4, rows, (row) => {
    const inWords = (amount: number): string => amountInWords(amount, row.unit, currency);
    const doubt = row.isPlanAssumed ? '?' : '';
    return [
      ...[row.rule, row.key, row.name, firstDayOf(row)],
      ...[inWords(row.used), inWords(row.limit) + doubt, inWords(row.fromGrants), inWords(row.overage) + doubt],
    ];
  });
}

export function blocksAsTable(rows: readonly BlockedClient[]): Iterable<string> {
  if (rows.length === 0) return ['Nobody is blocked or banned.'];
  const headings = ['Rule', 'Key', 'Cause', 'Until (UTC)'];
  return tableLines(headings, 4, rows, ({ rule, key, cause, until }) => [rule, key, cause, timeCell(until)]);
}
