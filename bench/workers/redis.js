// One contender's run against Redis.
import { Redis } from 'ioredis';
import { RedisStore } from 'rate-limit-redis';
import { RateLimiterRedis } from 'rate-limiter-flexible';
import { createLimiter, tokenBucket } from 'sluicegate';
import { redisStore } from 'sluicegate/redis';
import { checkCharges, DAY_SECONDS, LIMITS, ROOMY, refilledBy, sumOver } from '../support/limits.js';
import { clientKeys, drive, WARM_UP_SECONDS } from '../support/load.js';

const { contender, url, algorithm, keyCount, inFlight, seconds, lease, isFlood } = JSON.parse(process.argv[2]);
const [library, variant] = contender.split(', ');
const limit = isFlood ? 1 : ROOMY;
const windowSeconds = isFlood ? 60 : DAY_SECONDS;
const peerClient = () => new Redis(url, { enableAutoPipelining: variant === 'auto-pipelining' });

const CONTENDERS = {
  Sluicegate() {
    const limits = isFlood ? tokenBucket({ capacity: 1, refill: '1/min' }) : LIMITS[algorithm](limit);
    const options = { name: 'api', limits, onStoreFailure: 'deny', timeoutMs: 10_000 };
    const store = redisStore({ url });
    const limiter = createLimiter({ ...options, store, lease });
    return {
      call: (key) => limiter.consume(key),
      async held(keys) {
        await store.close();
        const reader = createLimiter({ ...options, store: redisStore({ url }) });
        return sumOver(keys, async (key) => limit - (await reader.peek(key)).remaining);
      },
    };
  },
  'rate-limiter-flexible'() {
    const inMemoryBlock = isFlood ? { inMemoryBlockOnConsumed: limit } : {};
    const limiter = new RateLimiterRedis({
      storeClient: peerClient(),
      points: limit,
      duration: windowSeconds,
      ...inMemoryBlock,
    });
    return {
      // It rejects to refuse.
      call: isFlood ? (key) => limiter.consume(key).catch((refusal) => refusal) : (key) => limiter.consume(key),
      held: (keys) => sumOver(keys, async (key) => Math.min(limit, (await limiter.get(key))?.consumedPoints ?? 0)),
    };
  },
  async 'rate-limit-redis'() {
    const client = peerClient();
    // `call` bypasses auto-pipelining, and the named methods do not.
    const store = new RedisStore({ sendCommand: (command, ...args) => client[command.toLowerCase()](...args) });
    await store.init({ windowMs: windowSeconds * 1000 });
    return {
      call: (key) => store.increment(key),
      held: (keys) => sumOver(keys, async (key) => Math.min(limit, (await store.get(key)).totalHits || 0)),
    };
  },
};

const admin = new Redis(url);
async function redisFigures() {
  const info = await admin.info('everything');
  const field = (name) => Number(new RegExp(`^${name}:([\\d.]+)`, 'm').exec(info)[1]);
  return {
    cpuUs: 1e6 * (field('used_cpu_sys') + field('used_cpu_user')),
    lookups: field('keyspace_hits') + field('keyspace_misses'),
    scripts: Number(/cmdstat_evalsha:calls=(\d+)/.exec(info)?.[1] ?? 0),
  };
}

await admin.flushall();
const keys = clientKeys(keyCount);
const { call, held } = await CONTENDERS[library]();
const warmUp = await drive(call, { keys, inFlight, seconds: WARM_UP_SECONDS });
const before = await redisFigures();
const { calls, figures } = await drive(call, { keys, inFlight, seconds });
const after = await redisFigures();

figures['Redis CPU µs'] = (after.cpuUs - before.cpuUs) / calls;
if (isFlood) {
  // A peer's script looks up one key. Ours looks up each key of its batch once.
  const counter = library === 'Sluicegate' ? 'lookups' : 'scripts';
  figures['lookups a client a second'] = (after[counter] - before[counter]) / keyCount / seconds;
}
checkCharges(
  contender,
  isFlood ? keyCount : warmUp.calls + calls,
  await held(keys),
  isFlood ? 0 : refilledBy(keyCount),
);
const sample = (await admin.keys('*')).slice(0, 100);
figures['Redis bytes a client'] = (await sumOver(sample, (key) => admin.memory('USAGE', key))) / sample.length;
console.log(JSON.stringify(figures));
process.exit();
