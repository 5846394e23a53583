import { compare } from '../support/contenders.js';
import { BOTH_CORES } from '../support/cores.js';
import { scratchFolder } from '../support/processes.js';
import { oursUnder, ratiosIn } from '../support/ratios.js';

const CONTENDERS = [oursUnder('token bucket'), 'rate-limiter-flexible'];
const LOADS = [
  { name: 'one worker calls, one call at a time', callers: 1, inFlight: 1 },
  { name: 'each calls, one call at a time', callers: 4, inFlight: 1 },
  { name: 'each calls, 64 in flight in all', callers: 4, inFlight: 16 },
];

export async function* run({ wants, chosen, ...timing }) {
  // Four processes on two cores take longer to be compiled.
  const warmUpSeconds = 2.5 * timing.warmUpSeconds;
  for (const { name, ...load } of LOADS) {
    const work = `Four cluster workers, ${name}`;
    if (!wants(work)) continue;
    const settingsOf = (contender) => ({ ...load, contender, folder: scratchFolder() });
    const figures = await compare('cluster.js', chosen(CONTENDERS), settingsOf, {
      ...timing,
      warmUpSeconds,
      where: BOTH_CORES,
    });
    yield { work, ratios: ratiosIn(figures), figures };
  }
}
