import { count, counted, percentage, printable } from '../../common/text.js';
import type { SkippedLines } from '../logs/skipped.js';
import type { ReplayReport, RuleReport } from '../report.js';
import { breakdownOf, doubtsOf, periodOf, summaryOf, titleOf, unreadOf, warningsOf } from './sentences.js';
import { FIRST_ROWS, overview, type ReportTable, restOf, tablesOf } from './tables.js';

const MAX_CELL_LENGTH = 64;

const warning = (text: string): string => `! ${text}`;

export function renderText(report: ReplayReport, top: number = FIRST_ROWS): string {
  const { requests, overLimit, clients, clientsAffected, lines } = report;
  const paragraphs = [
    [
      `Replayed ${counted(requests, 'request')} from ${counted(lines, 'line')}, ${periodOf(report)}.`,
      `${count(overLimit)} (${percentage(overLimit, requests)}) would be refused.`,
      ...breakdownOf(report),
      `${count(clientsAffected)} of ${counted(clients, 'client')} (${percentage(clientsAffected, clients)}) would be affected.`,
      ...unreadOf(report).map(warning),
    ],
    report.rules.length > 0 ? aligned(overview(report)) : ['The file has no rules.'],
    ...report.rules.flatMap((rule) => ruleParagraphs(rule, report, top)),
    skippedLines(report.skipped),
    report.notes.map((note) => `Note: ${note}`),
  ];
  return paragraphs
    .filter((paragraph) => paragraph.length > 0)
    .map((paragraph) => paragraph.map(printable).join('\n'))
    .join('\n\n');
}

export function skippedLines(skipped: readonly SkippedLines[]): string[] {
  return skipped.flatMap(({ count, description, examples }) => [
    `${counted(count, 'line')} not used: ${description}.`,
    ...examples.map(({ file, line, text }) => printable(`  ${file}:${line}: ${text}`)),
  ]);
}

function ruleParagraphs(rule: RuleReport, report: ReplayReport, top: number): string[][] {
  return [
    [`── ${titleOf(rule)} `.padEnd(80, '─'), summaryOf(rule, report), ...warningsOf(rule).map(warning)],
    ...tablesOf(rule, doubtsOf(rule, report)).map((table) => tableLines(table, top)),
  ];
}

function tableLines(table: ReportTable, top: number): string[] {
  const { title, caption, warnings = [], legend = {} } = table;
  const rows = table.total === undefined ? table.rows : table.rows.slice(0, top);
  const meanings = Object.entries(legend).map(([column, meaning]) => `${column}: ${meaning}`);
  const body = [
    ...(caption?.split(/(?<=\.) /) ?? []),
    ...aligned({ ...table, rows }),
    ...restOf(table, rows.length),
    ...meanings,
    ...warnings.map(warning),
  ];
  return [`${title}:`, ...body.map((row) => `  ${row}`)];
}

function aligned({ head, rows }: ReportTable): string[] {
  const cells = [head, ...rows].map((row) => row.map(printable));
  // A long name has a line of its own, so that it pushes no figures off the screen.
  const split = cells.flatMap(([name, ...figures]) =>
    name!.length > MAX_CELL_LENGTH ? [[name!], ['', ...figures]] : [[name!, ...figures]],
  );
  const widths = head.map((_, i) =>
    split.reduce((most, row) => (row.length > 1 ? Math.max(most, row[i]!.length) : most), 0),
  );
  const pad = (cell: string, i: number): string => (i === 0 ? cell.padEnd(widths[i]!) : cell.padStart(widths[i]!));
  return split.map((row) => row.map(pad).join('  '));
}
