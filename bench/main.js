// npm run bench -- [SUITE...] [--rounds N] [--seconds N] [--only TEXT] [--json FILE]
//
// Each file in suites/ exports `async function* run(settings)`, which yields rows:
//   { work, result, target?, met?, figures: { [contender]: { [heading]: number } } }
import { readdirSync, writeFileSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { figuresTable, summaryTable } from './support/tables.js';

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    rounds: { type: 'string', default: '5' },
    seconds: { type: 'string', default: '1' },
    only: { type: 'string', default: '' },
    json: { type: 'string' },
  },
});
const settings = {
  rounds: Number(values.rounds),
  seconds: Number(values.seconds),
  wants: (work) => work.toLowerCase().includes(values.only.toLowerCase()),
};

const suites = readdirSync(new URL('suites', import.meta.url)).map((file) => file.replace('.js', ''));
const unknown = positionals.find((name) => !suites.includes(name));
if (unknown) throw new Error(`There is no suite "${unknown}". Choose from: ${suites.join(', ')}.`);

console.log(`Node ${process.version}, ${availableParallelism()} cores of ${cpus()[0].model}.`);
console.log(`Medians of ${settings.rounds} interleaved rounds of ${settings.seconds} s, or more and longer over HTTP.`);

const rows = [];
for (const suite of positionals.length > 0 ? positionals : suites) {
  const { run } = await import(`./suites/${suite}.js`);
  for await (const row of run(settings)) {
    rows.push({ suite, ...row });
    if (values.json) writeFileSync(values.json, `${JSON.stringify(rows, null, 2)}\n`);
    console.log(`\n### ${row.work}: ${row.result}\n\n${figuresTable(row.figures)}`);
  }
}
console.log(`\n## Summary\n\n${summaryTable(rows)}`);
