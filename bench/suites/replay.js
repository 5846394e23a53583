import { execFileSync } from 'node:child_process';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { builtRelease, RELEASE } from '../../scripts/release.js';
import { BOTH_CORES } from '../support/cores.js';
import { ROOT, runWorker, scratchFile, scratchFolder } from '../support/processes.js';
import { ratioOf } from '../support/ratios.js';
import { interleave } from '../support/rounds.js';
import { rounded } from '../support/tables.js';

const RULES = `
rules:
  - name: api
    match: { path: /api/** }
    limits: [100/min]
  - name: login
    match: { path: /login, method: POST }
    by: ip
    limits: [{ algorithm: sliding-log, limit: 5, window: 15m }]
    countStatuses: [401]
`;
const SPEED = 'lines a second';
const [TODAY, RELEASED] = ['Sluicegate', `release ${RELEASE}`];

const LINES_FOR_EACH_SECOND = 1_000_000;

/** The first row is also run on the release, and in several rounds. */
const ROWS = [
  { work: 'Replay, a combined log', contenders: [TODAY, RELEASED], maxRounds: 3 },
  { work: 'Replay, 5,000 clients', clients: 5000 },
  { work: 'Replay, with --compare', compare: true },
  { work: "Replay, the gateway's log", format: 'gateway' },
  { work: "Replay, Caddy's log", format: 'caddy' },
  { work: 'Replay, ten times the lines', length: 10 },
].map((row) => ({ format: 'combined', clients: 50_000, length: 1, contenders: [TODAY], maxRounds: 1, ...row }));

const summarise = (own) => `${rounded(own[SPEED])} lines a second, ${rounded(own['peak MB'])} MB at most`;

export async function* run({ rounds, seconds, wants, chosen }) {
  const rules = scratchFile('rules.yaml', RULES);
  for (const { work, format, clients, compare, length, contenders, maxRounds } of ROWS.filter(({ work }) =>
    wants(work),
  )) {
    if (chosen(contenders).length === 0) continue;
    const lines = Math.round(LINES_FOR_EACH_SECOND * length * seconds);
    const log = join(scratchFolder(), 'access.log.gz');
    execFileSync(process.execPath, ['bench/workers/replay-log.js', log, format, lines, clients], { cwd: ROOT });
    const figures = await interleave(chosen(contenders), Math.min(rounds, maxRounds), (name) =>
      runWorker(
        'replay.js',
        { folder: name === TODAY ? ROOT : builtRelease(), rules, log, lines, compare },
        BOTH_CORES,
      ),
    );
    rmSync(log);
    yield {
      work,
      ratios: ratioOf(figures, TODAY, RELEASED, SPEED),
      result: summarise(Object.values(figures)[0]),
      figures,
    };
  }
}
