// One of several processes that share a store. It does what its parent's messages say.
import { setTimeout as pause } from 'node:timers/promises';
import { createLimiter, slidingLog, tokenBucket } from '../../src/index.js';
import { memcachedStore } from '../../src/stores/memcached/index.js';
import { postgresStore } from '../../src/stores/postgres/index.js';
import { redisStore } from '../../src/stores/redis/index.js';
import { sqliteStore } from '../../src/stores/sqlite/index.js';

const MAX_ROUNDS = 3000;
const STORES = { memcached: memcachedStore, postgres: postgresStore };
const open = (options) => (options.file ? sqliteStore : (STORES[options.url?.split(':')[0]] ?? redisStore))(options);
const bucket = (capacity) => tokenBucket({ capacity, refill: '1/d' });
let load;

/** Every call but those on the hot key has a key of its own, so the store later shows what became of each. */
function startLoad({ options, timeoutMs, hotLimit }) {
  const store = open(options);
  const events = [];
  const onEvent = ({ type }) => (type === 'store-down' || type === 'store-up') && events.push(type);
  const single = createLimiter({ name: 'single', limits: bucket(10), store, timeoutMs, onEvent });
  const hot = createLimiter({ name: 'hot', limits: bucket(hotLimit), store, timeoutMs });
  const tally = { events, store: 0, fallback: 0, storeInARow: 0, hot: { store: 0, fallback: 0 } };
  const calls = [];
  const answers = [];
  let isOver = false;

  async function callOnce() {
    const call = { key: `${process.pid}-${calls.length}`, source: '' };
    calls.push(call);
    call.source = (await single.consume(call.key)).source;
    tally[call.source]++;
    tally.storeInARow = call.source === 'store' ? tally.storeInARow + 1 : 0;
  }
  async function callHot() {
    const { allowed, source } = await hot.consume('hot');
    if (allowed) tally.hot[source]++;
  }
  const running = (async () => {
    for (let round = 0; round < MAX_ROUNDS && !isOver; round++) {
      answers.push(callHot(), ...Array.from({ length: 8 }, callOnce));
      await pause(10);
    }
  })();

  async function finish() {
    isOver = true;
    await running;
    await Promise.all(answers);
    const reader = createLimiter({ name: 'single', limits: bucket(10), store, timeoutMs: 20_000 });
    const peeks = await Promise.all(calls.map(({ key }) => reader.peek(key)));
    await store.close();
    const count = (test) => calls.filter((call, i) => test(call, 10 - peeks[i].remaining)).length;
    return {
      ...tally,
      unread: peeks.filter(({ source }) => source !== 'store').length,
      chargedTwice: count((_, charged) => charged > 1),
      lost: count(({ source }, charged) => source === 'store' && charged === 0),
      unwritten: count(({ source }, charged) => source === 'fallback' && charged === 0),
    };
  }
  return { tally, finish };
}

const COMMANDS = {
  start(settings) {
    load = startLoad(settings);
  },
  tally: () => load.tally,
  finish: () => load.finish(),

  /** Makes `calls` calls on one key, `callers` at a time, and counts the results. */
  async race({ options, limit, calls, callers, cost = 1, timeoutMs = 20_000, skewMs = 0 }) {
    const realNow = Date.now;
    Date.now = () => realNow() + skewMs;
    const store = open(options);
    const limiter = createLimiter({ name: 'race', limits: slidingLog(limit), store, timeoutMs });
    const results = { allowed: 0, limit: 0, overloaded: 0, fallback: 0 };
    let made = 0;
    const caller = async () => {
      while (made++ < calls) {
        const { reason, source } = await limiter.consume('key', cost);
        results[reason ?? (source === 'store' ? 'allowed' : source)]++;
      }
    };
    await Promise.all(Array.from({ length: callers }, caller));
    await store.close();
    Date.now = realNow;
    return results;
  },
};

process.on('message', async ([command, settings]) => process.send({ result: await COMMANDS[command](settings) }));
