// One contender's run in memory: `sync` and `awaited` measure speed, and `size` the bytes for each client.
import { memoryStore as hitlimitStore } from '@joint-ops/hitlimit/stores/memory';
import { MemoryStore } from 'express-rate-limit';
import { RateLimiterMemory } from 'rate-limiter-flexible';
import { createLimiter } from 'sluicegate';
import { checkCharges, DAY_SECONDS, LIMITS, ROOMY, refilledBy, sumOver } from '../support/limits.js';
import { clientKeys, drive, WARM_UP_SECONDS } from '../support/load.js';

const { contender, mode, keyCount, seconds } = JSON.parse(process.argv[2]);
const windowMs = DAY_SECONDS * 1000;

const CONTENDERS = {
  Sluicegate() {
    const limiter = createLimiter({ limits: LIMITS['token bucket'](ROOMY) });
    return {
      call: mode === 'awaited' ? (key) => limiter.consume(key) : (key) => limiter.consumeSync(key),
      held: async (key) => ROOMY - (await limiter.peek(key)).remaining,
    };
  },
  '@joint-ops/hitlimit'() {
    const store = hitlimitStore();
    return { call: (key) => store.hit(key, windowMs, ROOMY), held: (key) => store.hit(key, windowMs, ROOMY).count - 1 };
  },
  'express-rate-limit'() {
    const store = new MemoryStore();
    store.init({ windowMs });
    return { call: (key) => store.increment(key), held: async (key) => (await store.get(key)).totalHits };
  },
  'rate-limiter-flexible'() {
    const limiter = new RateLimiterMemory({ points: ROOMY, duration: DAY_SECONDS });
    return { call: (key) => limiter.consume(key), held: async (key) => (await limiter.get(key)).consumedPoints };
  },
};

/** The last result is kept, so that the compiler cannot skip making it. */
function spin(call, { keys, seconds }) {
  const startedAt = performance.now();
  let calls = 0;
  for (; performance.now() - startedAt < seconds * 1000; calls += keys.length) {
    for (let i = 0; i < keys.length; i++) globalThis.lastResult = call(keys[i]);
  }
  return { calls, figures: { 'per second': (calls * 1000) / (performance.now() - startedAt) } };
}

function bytesInUse() {
  globalThis.gc();
  globalThis.gc();
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}

async function measureSize() {
  const before = bytesInUse();
  for (const key of keys) await call(key);
  return { calls: keys.length, figures: { 'bytes a client': (bytesInUse() - before) / keys.length } };
}

async function measureSpeed() {
  const loop = mode === 'sync' && contender !== 'rate-limiter-flexible' ? spin : drive;
  const warmUp = await loop(call, { keys, inFlight: 1, seconds: WARM_UP_SECONDS });
  const { calls, figures } = await loop(call, { keys, inFlight: 1, seconds });
  return { calls: warmUp.calls + calls, figures };
}

const keys = clientKeys(keyCount);
const { call, held } = CONTENDERS[contender]();
const { calls, figures } = await (mode === 'size' ? measureSize() : measureSpeed());
checkCharges(contender, calls, await sumOver(keys, held), refilledBy(keyCount));
console.log(JSON.stringify(figures));
process.exit();
