import { compare } from '../support/contenders.js';
import { runWorker, startRedis } from '../support/processes.js';
import { ratioOf } from '../support/ratios.js';
import { interleave } from '../support/rounds.js';
import { rounded } from '../support/tables.js';

const LOG_LIMITS = { 'limit 100': 100, 'limit 100,000': 100_000 };
const CHURN = 'Longest stall, with 1,000,000 keys in churn';
const HOLD = 'Time that a batch holds Redis';
const ALGORITHMS = ['token bucket', 'fixed window', 'sliding window', 'sliding window, 60 segments', 'sliding log'];

export async function* run({ wants, ...timing }) {
  const redis = await startRedis();
  // One run each, since a run is itself thousands of samples.
  const measure = (names, settingsOf) =>
    interleave(names, 1, (name) => runWorker('growth.js', { seconds: 5 * timing.seconds, ...settingsOf(name) }));

  for (const [store, url] of [['memory'], ['Redis', redis.url]]) {
    const work = `Sliding log on ${store}, limit 100,000 against 100`;
    if (!wants(work)) continue;
    const settingsOf = (name) => ({ url, limit: LOG_LIMITS[name] });
    const figures = await compare('sliding-log.js', Object.keys(LOG_LIMITS), settingsOf, timing);
    yield { work, ratios: ratioOf(figures, 'limit 100,000', 'limit 100'), figures };
  }

  if (wants(CHURN)) {
    const figures = await measure(['Sluicegate', 'one plain Map'], (contender) => ({ task: 'churn', contender }));
    const longest = figures.Sluicegate['longest turn ms'];
    yield { work: CHURN, result: `${rounded(longest)} ms`, figures };
  }

  if (wants(HOLD)) {
    const figures = await measure(ALGORITHMS, (algorithm) => ({ task: 'hold', url: redis.url, algorithm }));
    const worst = Math.max(...Object.values(figures).map((own) => own['p99 ms']));
    yield { work: HOLD, result: `${rounded(worst)} ms at p99, for the slowest algorithm`, figures };
  }
  await redis.stop();
}
