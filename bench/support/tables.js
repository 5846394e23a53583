export const rounded = (value) => value.toLocaleString('en-US', { maximumSignificantDigits: 3 });

/** A ratio, such as "3.21×". */
export const times = (ratio) => `${rounded(ratio)}×`;

export function markdown(headings, rows) {
  const widths = headings.map((heading, i) => Math.max(3, heading.length, ...rows.map((row) => row[i].length)));
  const line = (cells) => `| ${cells.map((cell, i) => cell.padEnd(widths[i])).join(' | ')} |`;
  return [headings, widths.map((width) => '-'.repeat(width)), ...rows].map(line).join('\n');
}

export function figuresTable(figures) {
  const headings = [...new Set(Object.values(figures).flatMap(Object.keys))];
  const cells = (own) => headings.map((heading) => (own[heading] === undefined ? '' : rounded(own[heading])));
  return markdown(
    ['', ...headings],
    Object.entries(figures).map(([name, own]) => [name, ...cells(own)]),
  );
}

const describe = ({ name, other, heading, value, low, high }) =>
  `${name}, ${heading}: ${times(value)} ${other} (${rounded(low)} to ${rounded(high)})`;

export function summaryTable(rows) {
  const cells = ({ work, ratios = [], result = [] }) =>
    [...ratios.map(describe), ...[result].flat()].map((text, i) => [i === 0 ? work : '', text]);
  return markdown(['Work', 'Result, with the middle half of the rounds'], rows.flatMap(cells));
}
