import type { ListedUsage } from '../../accounts/ranking.js';
import { formatAmount, type Unit } from '../../common/amounts.js';
import { counted, moment, printable, withSeparators } from '../../common/text.js';
import { type ProgressLine, progressLine, type Terminal } from '../../reports/progress.js';

const MAX_COLUMN_WIDTH = 64;

export const usageProgress = (terminal: Terminal, now?: () => number): ProgressLine<number> =>
  progressLine(terminal, (keys) => `Reading the store: ${counted(keys, 'key')}`, now);

export function* asJson(rows: readonly ListedUsage[]): Generator<string> {
  yield '[';
  for (const [i, { rule, key, name, used, limit, resetAt, unit }] of rows.entries()) {
    const row = { rule, key, name, used, limit, resetAt, unit: unit === 'requests' ? undefined : unit };
    yield `  ${printable(JSON.stringify(row))}${i + 1 < rows.length ? ',' : ''}`;
  }
  yield ']';
}

/** A spreadsheet runs a cell that starts like a formula, even in quotes. */
function textCell(text: string): string {
  const inert = printable(text).replace(/^\s*[-+=@]/, "'$&");
  return /[",;]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}

export function* asCsv(rows: readonly ListedUsage[]): Generator<string> {
  yield 'rule,key,name,used,limit,resetAt,unit';
  for (const { rule, key, name, used, limit, resetAt, unit } of rows) {
    const amounts = [used, limit].map((amount) => (unit === 'money' ? formatAmount(amount, unit) : amount));
    yield [...[rule, key, name].map(textCell), ...amounts, new Date(resetAt).toISOString(), unit].join();
  }
}

const HEADINGS = ['Rule', 'Key', 'Name', 'Used', 'Limit', 'Share', 'Resets (UTC)'];
const FIRST_FIGURE = 3;

const grouped = (amount: number, unit: Unit): string => withSeparators(formatAmount(amount, unit));

function cellsOf({ rule, key, name, used, limit, resetAt, unit, isPlanAssumed }: ListedUsage): string[] {
  const doubt = isPlanAssumed ? '?' : '';
  return [
    ...[rule, key, name].map(printable),
    grouped(used, unit),
    grouped(limit, unit) + doubt,
    limit === 0 ? '' : `${Math.floor((100 * used) / limit)}%${doubt}`,
    moment(new Date(resetAt).toISOString()),
  ];
}

export function* asTable(rows: readonly ListedUsage[]): Generator<string> {
  if (rows.length === 0) return yield 'Nothing is in use.';
  const widths = HEADINGS.map(({ length }) => length);
  for (const row of rows) {
    for (const [i, { length }] of cellsOf(row).entries()) {
      widths[i] = Math.max(widths[i]!, Math.min(length, MAX_COLUMN_WIDTH));
    }
  }
  const aligned = (cells: readonly string[]): string =>
    cells.map((cell, i) => (i < FIRST_FIGURE ? cell.padEnd(widths[i]!) : cell.padStart(widths[i]!))).join('  ');
  yield aligned(HEADINGS);
  for (const row of rows) yield aligned(cellsOf(row));
}
