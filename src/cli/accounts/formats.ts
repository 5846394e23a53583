import { printable } from '../../common/text.js';

const MAX_COLUMN_WIDTH = 64;

export function* jsonLines(rows: readonly object[]): Generator<string> {
  yield '[';
  for (const [i, row] of rows.entries()) yield `  ${printable(JSON.stringify(row))}${i + 1 < rows.length ? ',' : ''}`;
  yield ']';
}

/** A spreadsheet runs a cell that starts like a formula, even in quotes. */
export function textCell(text: string): string {
  const inert = printable(text).replace(/^\s*[-+=@]/, "'$&");
  return /[",;]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}

/** The cells from `firstFigure` on stand to the right. They are made twice, so that no second copy is held. */
export function* tableLines<Row>(
  headings: readonly string[],
  firstFigure: number,
  rows: readonly Row[],
  cellsOf: (row: Row) => string[],
): Generator<string> {
  const widths = headings.map(({ length }) => length);
  for (const row of rows) {
    for (const [i, cell] of cellsOf(row).entries())
      widths[i] = Math.max(widths[i]!, Math.min(printable(cell).length, MAX_COLUMN_WIDTH));
  }
  const aligned = (cells: readonly string[]): string =>
    cells
      .map((cell, i) => (i < firstFigure ? printable(cell).padEnd(widths[i]!) : cell.padStart(widths[i]!)))
      .join('  ')
      .trimEnd();
  yield aligned(headings);
  for (const row of rows) yield aligned(cellsOf(row));
}
