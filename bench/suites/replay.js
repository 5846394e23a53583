import { runWorker } from '../support/processes.js';
import { interleave } from '../support/rounds.js';
import { rounded } from '../support/tables.js';

const TARGET = 200_000;
const RUNS = {
  combined: {},
  'combined, 5,000 clients': { clients: 5000 },
  'combined, --compare': { compare: true },
  gateway: { format: 'gateway' },
  Caddy: { format: 'caddy' },
};
const ROWS = [
  { work: 'Replay, 1 million lines', lines: 1e6, runs: Object.keys(RUNS) },
  { work: 'Replay, 10 million lines', lines: 1e7, runs: ['combined'] },
];

export async function* run({ rounds, wants }) {
  for (const { work, lines, runs } of ROWS.filter(({ work }) => wants(work))) {
    const figures = await interleave(runs, lines > 1e6 ? 1 : Math.min(rounds, 3), (name) =>
      runWorker('replay.js', { lines, ...RUNS[name] }),
    );
    const { 'lines a second': speed, 'peak MB': memory } = figures.combined;
    yield {
      work,
      result: `${rounded(speed)} lines a second, ${rounded(memory)} MB at most`,
      target: `${rounded(TARGET)} lines a second`,
      met: speed >= TARGET,
      figures,
    };
  }
}
