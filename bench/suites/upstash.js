// Against a stand-in for Upstash's REST API, in this process, in front of a real Redis.
import { startUpstash } from '../../test/support/upstash.js';
import { compare } from '../support/contenders.js';
import { startRedis } from '../support/processes.js';
import { oursUnder, ratiosIn } from '../support/ratios.js';

const CONTENDERS = [oursUnder('fixed window'), '@upstash/ratelimit'];

export async function* run({ wants, chosen, ...timing }) {
  for (const inFlight of [1, 64]) {
    const work = `Redis over HTTP, ${inFlight} in flight`;
    if (!wants(work)) continue;
    const redis = await startRedis();
    const { access, stop } = await startUpstash(redis.url);
    const figures = await compare(
      'upstash.js',
      chosen(CONTENDERS),
      (contender) => ({ contender, access, inFlight }),
      // `fetch` is a lot of code to compile.
      { ...timing, warmUpSeconds: 2 * timing.warmUpSeconds },
    );
    stop();
    await redis.stop();
    yield { work, ratios: ratiosIn(figures), figures };
  }
}
