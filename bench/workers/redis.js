// One contender's run against Redis.
import { Redis } from 'ioredis';
import { RedisStore } from 'rate-limit-redis';
import { RateLimiterRedis } from 'rate-limiter-flexible';
import { createLimiter, tokenBucket } from 'sluicegate';
import { redisStore } from 'sluicegate/redis';
import { serveRounds } from '../support/contenders.js';
import { withCpu } from '../support/cpu.js';
import { checkCharges, DAY_SECONDS, LIMITS, QUOTA, regainedUnder, sumOver, usedBy } from '../support/limits.js';
import { applyLoad, callEach, clientKeys } from '../support/load.js';

const { contender, url, storePids, keyCount, inFlight, perSecond, lease, isFlood } = JSON.parse(process.argv[2]);
const [library, variant] = contender.split(', ');
const limit = isFlood ? 1 : QUOTA;
const windowSeconds = isFlood ? 60 : DAY_SECONDS;
const peerClient = () => new Redis(url, { enableAutoPipelining: variant === 'auto-pipelining' });

const CONTENDERS = {
  Sluicegate() {
    const limits = isFlood ? tokenBucket({ capacity: 1, refill: '1/min' }) : LIMITS[variant](limit);
    const options = { name: 'api', limits, onStoreFailure: 'deny', timeoutMs: 10_000 };
    const store = redisStore({ url });
    const limiter = createLimiter({ ...options, store, lease });
    return {
      call: (key) => limiter.consume(key),
      async held(keys) {
        await store.close();
        const reader = createLimiter({ ...options, store: redisStore({ url }) });
        return sumOver(keys, (key) => usedBy(reader, key));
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
    lookups: field('keyspace_hits') + field('keyspace_misses'),
    scripts: Number(/cmdstat_evalsha:calls=(\d+)/.exec(info)?.[1] ?? 0),
  };
}

const keys = clientKeys(keyCount);
const { call, held } = await CONTENDERS[library]();
await callEach(call, keys);
let charged = keyCount;

async function round(seconds) {
  const { calls, figures } = await withCpu({ storePids }, () =>
    applyLoad(call, { keys, inFlight, perSecond, seconds }),
  );
  if (!isFlood) charged += calls;
  return figures;
}

/** A refusal is remembered for longer than a round lasts, so the lookups of a flood are counted in a run of their own. */
async function lookupsInFlood() {
  const seconds = 2;
  // A peer's script looks up one key. Ours looks up each key of its batch once.
  const counter = library === 'Sluicegate' ? 'lookups' : 'scripts';
  await round(0.1);
  const before = await redisFigures();
  await round(seconds);
  const after = await redisFigures();
  return { 'lookups a client a second': (after[counter] - before[counter]) / keyCount / seconds };
}

/** Leases lapse while the others have their rounds. They are won again first, and measured over a lease's whole life. */
async function roundOnLeases(seconds) {
  await round(0.3);
  return round(Math.max(seconds, 1));
}

serveRounds(lease && library === 'Sluicegate' ? roundOnLeases : round, async () => {
  const lookups = isFlood && (await lookupsInFlood());
  checkCharges(contender, charged, await held(keys), isFlood ? 0 : regainedUnder(variant, keyCount, charged));
  const sample = (await admin.keys('*')).slice(0, 100);
  const bytes = await sumOver(sample, (key) => admin.memory('USAGE', key));
  return { ...lookups, 'Redis bytes a client': bytes / sample.length };
});
