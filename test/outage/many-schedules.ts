// npm run simulate -- [how many schedules] [the first seed]
import { simulateAll } from './simulation.js';

const STEP = 10_000;
const [count = 1_000_000, firstSeed = 1] = process.argv.slice(2).map(Number);
const percent = (part, whole) => `${((100 * part) / whole).toFixed(1)}%`;
const sum = (counts) => Object.values<number>(counts).reduce((total, count) => total + count);
// The engine's errors are many, and their stacks are never read.
Error.stackTraceLimit = 0;

let summary;
for (let done = 0; done < count; done += STEP) {
  summary = await simulateAll(firstSeed + done, Math.min(STEP, count - done), summary);
  const { schedules, wrong, knowable, countedTwice, worst, overshoots, overOneLimit, falseRefusals, fitting } = summary;
  console.log(
    `${schedules} schedules, ${wrong} wrong (${knowable} had to be exact, ${countedTwice} had a call counted twice).`,
    `Overshoot: mean ${percent(overshoots, schedules)}, worst ${percent(worst.overshoot, 1)}, a whole limit in ${overOneLimit}.`,
    `False refusals: ${percent(sum(falseRefusals), sum(fitting))},`,
    Object.keys(fitting)
      .map((client) => `${client} ${percent(falseRefusals[client], fitting[client])}`)
      .join(', '),
  );
  console.log([`The worst was ${worst.story}`, ...summary.examples].join('\n'));
}
process.exitCode = summary.wrong > 0 ? 1 : 0;
