// One contender's run against a Redis Cluster or Memcached.
import { once } from 'node:events';
import { Cluster } from 'ioredis';
import { RateLimiterRedis } from 'rate-limiter-flexible';
import { createLimiter } from 'sluicegate';
import { memcachedStore } from 'sluicegate/memcached';
import { redisStore } from 'sluicegate/redis';
import { serveRounds } from '../support/contenders.js';
import { withCpu } from '../support/cpu.js';
import { checkCharges, DAY_SECONDS, LIMITS, QUOTA, regainedUnder, sumOver } from '../support/limits.js';
import { clientKeys, drive } from '../support/load.js';

const { contender, urls, storePids, keyCount, inFlight, index } = JSON.parse(process.argv[2]);
const [library, variant] = contender.split(', ');
const isMemcached = urls[0].startsWith('memcached:');
const nodes = urls.map((url) => ({ host: '127.0.0.1', port: Number(new URL(url).port) }));

const CONTENDERS = {
  Sluicegate() {
    const store = isMemcached
      ? memcachedStore({ url: urls[0], prefix: `${process.pid}:` })
      : redisStore({ cluster: urls, shards: variant && Number.parseInt(variant, 10) });
    const limits = LIMITS['token bucket'](QUOTA);
    const limiter = createLimiter({ name: 'api', limits, store, onStoreFailure: 'deny', timeoutMs: 10_000 });
    return { call: (key) => limiter.consume(key), held: async (key) => QUOTA - (await limiter.peek(key)).remaining };
  },
  async 'rate-limiter-flexible'() {
    const storeClient = new Cluster(nodes, { enableAutoPipelining: variant === 'auto-pipelining' });
    await once(storeClient, 'ready');
    const limiter = new RateLimiterRedis({ storeClient, points: QUOTA, duration: DAY_SECONDS });
    return { call: (key) => limiter.consume(key), held: async (key) => (await limiter.get(key))?.consumedPoints ?? 0 };
  },
};

// A cluster has one database, so each contender has keys of its own.
const keys = clientKeys(keyCount, `user${index}`);
const { call, held } = await CONTENDERS[library]();
let charged = 0;

async function round(seconds) {
  const { calls, figures } = await withCpu({ storePids }, () => drive(call, { keys, inFlight, seconds }));
  charged += calls;
  return figures;
}

serveRounds(round, async () => {
  checkCharges(contender, charged, await sumOver(keys, held), regainedUnder('token bucket', keyCount));
});
