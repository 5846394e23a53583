import { onTestFinished } from 'vitest';
import { createLimiter, tokenBucket } from '../../src/index.js';
import { memcachedStore } from '../../src/stores/memcached/index.js';
import { redisStore } from '../../src/stores/redis/index.js';
import { startMemcached } from '../support/memcached.js';
import { eventually } from '../support/processes.js';
import { startRedis } from '../support/redis.js';

export const SERVERS = [
  { name: 'Redis', program: 'redis-server', scheme: 'redis', startServer: startRedis, open: redisStore },
  { name: 'Memcached', program: 'memcached', scheme: 'memcached', startServer: startMemcached, open: memcachedStore },
];

/** Stops a server or closes a store when the test ends. */
export function forTest(thing) {
  onTestFinished(() => (thing.stop ? thing.stop() : thing.close()));
  return thing;
}

/** So long that only a real failure ends a call, however busy the machine. */
export const PATIENT = { timeoutMs: 20_000 };

/** A limiter under which nothing comes back during a test, with the events that it has heard. */
export function watched(store, { capacity = 100, ...options } = {}) {
  const events = [];
  const limits = tokenBucket({ capacity, refill: '1/h' });
  const limiter = createLimiter({ name: 'api', limits, store, onEvent: (event) => events.push(event), ...options });
  return {
    limiter,
    events,
    changes: () => events.map(({ type }) => type).filter((type) => type !== 'store-error'),
    /** What the store holds against the key, once it answers. */
    async used(key) {
      const decision = await eventually(async () => {
        const peeked = await limiter.peek(key);
        return peeked.source === 'store' && peeked;
      });
      return capacity - decision.remaining;
    },
  };
}
