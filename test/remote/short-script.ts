// Makes one call, closes the store, and prints what still keeps the process alive.
import { setTimeout as pause } from 'node:timers/promises';
import { createLimiter } from '../../src/index.js';
import { memcachedStore } from '../../src/stores/memcached/index.js';
import { redisStore } from '../../src/stores/redis/index.js';

const options = JSON.parse(process.argv[2]);
const store = (options.url?.startsWith('memcached') ? memcachedStore : redisStore)(options);
const limiter = createLimiter({
  name: 'api',
  limits: '5/min',
  store,
  timeoutMs: Number(process.argv[3]),
  onEvent() {},
});
const { source } = await limiter.consume('a');
await store.close();
// Sockets take a few turns of the event loop to go.
for (let turn = 0; turn < 10; turn++) await pause(10);
const holding = process.getActiveResourcesInfo().filter((kind) => /TCP|Timeout|Connect/.test(kind));
console.log(JSON.stringify({ source, holding }));
