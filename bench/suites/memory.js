import { compare } from '../support/contenders.js';
import { COMMON_LIMITS } from '../support/limits.js';
import { runWorker } from '../support/processes.js';
import { oursUnder, ratiosIn } from '../support/ratios.js';
import { rounded } from '../support/tables.js';

const HITLIMIT = '@joint-ops/hitlimit';
const FLEXIBLE = 'rate-limiter-flexible';
const EXPRESS = 'express-rate-limit';

const SPEED_ROWS = [
  { work: 'Memory, consumeSync', mode: 'sync', peers: [HITLIMIT] },
  { work: 'Memory, awaited consume', mode: 'awaited', peers: [EXPRESS, FLEXIBLE] },
];
const SIZE = 'Memory for each of 1,000,000 clients';

export async function* run({ wants, chosen, ...timing }) {
  for (const { work, mode, peers } of SPEED_ROWS.filter(({ work }) => wants(work))) {
    const names = chosen([...COMMON_LIMITS.map(oursUnder), ...peers]);
    const figures = await compare('memory.js', names, (contender) => ({ contender, mode, keyCount: 10_000 }), timing);
    yield { work, ratios: ratiosIn(figures), figures };
  }

  if (!wants(SIZE)) return;
  const figures = {};
  for (const contender of chosen([oursUnder('token bucket'), HITLIMIT, EXPRESS, FLEXIBLE])) {
    figures[contender] = await runWorker('memory.js', { contender, mode: 'size', keyCount: 1_000_000 });
  }
  const result = Object.entries(figures).map(([name, own]) => `${name}: ${rounded(own['bytes a client'])} bytes`);
  yield { work: SIZE, result, figures };
}
