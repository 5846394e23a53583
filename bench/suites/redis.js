import { compare } from '../support/contenders.js';
import { COMMON_LIMITS } from '../support/limits.js';
import { startRedis } from '../support/processes.js';
import { oursUnder, ratiosIn, steadyRatiosIn } from '../support/ratios.js';

const PEERS = ['rate-limit-redis', 'rate-limiter-flexible'].flatMap((peer) => [peer, `${peer}, auto-pipelining`]);

const BUCKET_AND_TEXT = COMMON_LIMITS.slice(0, 2);
const USUAL = { keyCount: 10_000, inFlight: 256, limits: COMMON_LIMITS };
const ROWS = [
  { work: 'Redis, one call at a time', inFlight: 1 },
  { work: 'Redis, 8 in flight', inFlight: 8 },
  { work: 'Redis, 256 in flight', limits: [...COMMON_LIMITS, 'fixed window'] },
  { work: 'Redis, one key', keyCount: 1 },
  { work: 'Redis, 100 busy keys, with leases of 1,000', keyCount: 100, lease: 1000, limits: BUCKET_AND_TEXT },
  { work: 'Redis, a flood from 100 refused clients', keyCount: 100, isFlood: true, limits: ['token bucket'] },
  { work: 'Redis, a steady 2,000 a second', perSecond: 2000, limits: BUCKET_AND_TEXT },
  { work: 'Redis, a steady 20,000 a second', perSecond: 20_000, limits: BUCKET_AND_TEXT },
].map((row) => ({ ...USUAL, ...row }));

export async function* run({ wants, chosen, ...timing }) {
  for (const { work, limits, ...load } of ROWS.filter(({ work }) => wants(work))) {
    const redis = await startRedis();
    const names = chosen([...limits.map(oursUnder), ...PEERS]);
    const storePids = [redis.child.pid];
    const settingsOf = (contender, database) => ({ ...load, contender, storePids, url: `${redis.url}/${database}` });
    const figures = await compare('redis.js', names, settingsOf, timing);
    await redis.stop();
    yield { work, ratios: (load.perSecond ? steadyRatiosIn : ratiosIn)(figures), figures };
  }
}
