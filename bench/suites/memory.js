import { runWorker } from '../support/processes.js';
import { interleave } from '../support/rounds.js';
import { rounded, times } from '../support/tables.js';

const HITLIMIT = '@joint-ops/hitlimit';
const FLEXIBLE = 'rate-limiter-flexible';
const EXPRESS = 'express-rate-limit';

const SPEED_ROWS = [
  { work: 'Memory, consumeSync, 10,000 keys', mode: 'sync', targets: { [HITLIMIT]: 0.8, [FLEXIBLE]: 4 } },
  { work: 'Memory, awaited consume, 10,000 keys', mode: 'awaited', targets: { [EXPRESS]: 1.3 } },
];
const SIZE = 'Memory for each of 1,000,000 clients';

export async function* run({ rounds, seconds, wants }) {
  const measure = (peers, count, settings) =>
    interleave(['Sluicegate', ...peers], count, (contender) =>
      runWorker('memory.js', { contender, seconds, ...settings }),
    );

  for (const { work, mode, targets } of SPEED_ROWS.filter(({ work }) => wants(work))) {
    const peers = Object.keys(targets);
    const figures = await measure(peers, rounds, { mode, keyCount: 10_000 });
    const ratio = (peer) => figures.Sluicegate['per second'] / figures[peer]['per second'];
    yield {
      work,
      result: peers.map((peer) => `${times(ratio(peer))} ${peer}`).join('; '),
      target: peers.map((peer) => times(targets[peer])).join('; '),
      met: peers.every((peer) => ratio(peer) >= targets[peer]),
      figures,
    };
  }

  if (!wants(SIZE)) return;
  const figures = await measure([HITLIMIT, EXPRESS, FLEXIBLE], 1, { mode: 'size', keyCount: 1_000_000 });
  const bytes = figures.Sluicegate['bytes a client'];
  yield { work: SIZE, result: `${rounded(bytes)} bytes`, target: '80 bytes', met: bytes <= 80, figures };
}
