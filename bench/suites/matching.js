import { runWorker } from '../support/processes.js';
import { interleave } from '../support/rounds.js';
import { rounded, times } from '../support/tables.js';

const MOST_GROWTH = 2;
const ROWS = [
  {
    work: 'Cost of a request, from 10 to 1,000 rules',
    sizes: { '10 rules': { ruleCount: 10 }, '100 rules': { ruleCount: 100 }, '1,000 rules': { ruleCount: 1000 } },
  },
  {
    work: 'Cost of a request, from 100 to 100,000 API keys',
    sizes: { '100 keys': { keyCount: 100 }, '100,000 keys': { keyCount: 100_000 } },
  },
];

export async function* run({ rounds, seconds, wants }) {
  for (const { work, sizes } of ROWS.filter(({ work }) => wants(work))) {
    const figures = await interleave(Object.keys(sizes), rounds, (size) =>
      runWorker('matching.js', { seconds, ...sizes[size] }),
    );
    const costs = Object.values(figures).map((own) => own['µs a request']);
    const growth = costs.at(-1) / costs[0];
    yield {
      work,
      result: `${times(growth)} (${costs.map(rounded).join(', ')} µs)`,
      target: `at most ${times(MOST_GROWTH)}`,
      met: growth <= MOST_GROWTH,
      figures,
    };
  }
}
