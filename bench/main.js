// npm run bench -- [SUITE...] [--quick] [--rounds N] [--seconds N] [--warm-up N]
//                  [--only TEXT] [--contenders PATTERN] [--json FILE]
//
// --quick runs the library's suites in fewer rounds. --only picks rows by their name, and --contenders
// picks who runs in them. compare.js shows how well two runs agree.
//
// Each file in suites/ exports `async function* run(settings)`, which yields rows:
//   { work, figures: { [contender]: { [heading]: number } }, ratios: from `ratioOf`, result: any more, as texts }
import { readdirSync, writeFileSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { IS_PINNED, moveToOtherCore } from './support/cores.js';
import { figuresTable, summaryTable } from './support/tables.js';

const ALL_SUITES = readdirSync(new URL('suites', import.meta.url)).map((file) => file.replace('.js', ''));
const FULL = { suites: ALL_SUITES, rounds: 11, seconds: 0.2, warmUpSeconds: 2 };
const QUICK = { suites: ['memory', 'redis'], rounds: 3, seconds: 0.2, warmUpSeconds: 1.5 };

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    quick: { type: 'boolean', default: false },
    rounds: { type: 'string' },
    seconds: { type: 'string' },
    'warm-up': { type: 'string' },
    only: { type: 'string', default: '' },
    contenders: { type: 'string', default: '' },
    json: { type: 'string' },
  },
});
const defaults = values.quick ? QUICK : FULL;
const settings = {
  rounds: Number(values.rounds ?? defaults.rounds),
  seconds: Number(values.seconds ?? defaults.seconds),
  warmUpSeconds: Number(values['warm-up'] ?? defaults.warmUpSeconds),
  wants: (work) => work.toLowerCase().includes(values.only.toLowerCase()),
  chosen: (contenders) => contenders.filter((name) => new RegExp(values.contenders, 'i').test(name)),
};

const unknown = positionals.find((name) => !ALL_SUITES.includes(name));
if (unknown) throw new Error(`There is no suite "${unknown}". Choose from: ${ALL_SUITES.join(', ')}.`);

console.log(`Node ${process.version}, ${availableParallelism()} cores of ${cpus()[0].model}.`);
console.log(`Medians of ${settings.rounds} interleaved rounds of ${settings.seconds} s.`);
console.log(IS_PINNED ? 'Each side is pinned to a core.' : 'Nothing is pinned, for want of taskset or a second core.');
moveToOtherCore();

const rows = [];
for (const suite of positionals.length > 0 ? positionals : defaults.suites) {
  const { run } = await import(`./suites/${suite}.js`);
  for await (const row of run(settings)) {
    rows.push({ suite, ...row });
    if (values.json) writeFileSync(values.json, `${JSON.stringify(rows, null, 2)}\n`);
    console.log(`\n### ${row.work}\n\n${figuresTable(row.figures)}`);
  }
}
if (rows.length === 0) throw new Error(`No row has "${values.only}" in its name.`);
console.log(`\n## Summary\n\n${summaryTable(rows)}\n\nMeasured in ${Math.round(process.uptime())} s.`);
