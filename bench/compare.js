// node bench/compare.js first.json second.json: how far each ratio moved between two runs of `npm run bench -- --json`.
import { readFileSync } from 'node:fs';
import { markdown, times } from './support/tables.js';

const TOLERANCE = 0.1;

function ratiosInFile(file) {
  const rows = JSON.parse(readFileSync(file, 'utf8'));
  // The fastest peer may be another one in the next run, so ratios are told apart by their place.
  return rows.flatMap(({ work, ratios = [] }) => ratios.map((ratio, place) => ({ work, place, ...ratio })));
}

const [first, second] = process.argv.slice(2).map(ratiosInFile);
const pairs = first.flatMap((one) => {
  const again = second.find(({ work, place }) => work === one.work && place === one.place);
  return again ? [{ ...one, again: again.value, change: again.value / one.value - 1 }] : [];
});
const isApart = ({ change }) => Math.abs(change) > TOLERANCE;
const cells = (pair) => [
  pair.work,
  `${pair.name}, ${pair.heading}`,
  times(pair.value),
  times(pair.again),
  `${Math.round(100 * pair.change)}%${isApart(pair) ? ' !' : ''}`,
];
console.log(markdown(['Work', 'Ratio', 'First', 'Second', 'Change'], pairs.map(cells)));
console.log(`\n${pairs.filter(isApart).length} of ${pairs.length} ratios moved by more than a tenth.`);
