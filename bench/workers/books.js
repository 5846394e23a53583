// One build's run under a monthly quota, on keys that each spend from a grant, have an override, or have neither.
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { Redis } from 'ioredis';
import { serveRounds } from '../support/contenders.js';
import { checkCharges, sumOver } from '../support/limits.js';
import { clientKeys } from '../support/load.js';
import { REDIS_CPU, SPEED } from '../support/ratios.js';

const { folder, url, inFlight, has } = JSON.parse(process.argv[2]);
const load = (file) => import(pathToFileURL(join(folder, 'dist/esm', file)));
const { calendarQuota, createLimiter, memoryStore } = await load('index.js');
const store = url ? (await load('stores/redis/index.js')).redisStore({ url }) : memoryStore();
const admin = url && new Redis(url);

// Where there is a grant or an override, no call fits without it.
const PLENTY = 1e9;
const limits = calendarQuota({ limit: has.startsWith('a') ? 0 : PLENTY, per: 'month' });
const limiter = createLimiter({ name: 'api', limits, store, onStoreFailure: 'deny', timeoutMs: 10_000 });
const keys = clientKeys(url ? 2000 : 10_000);
for (const key of keys) {
  if (has === 'a grant') await limiter.grant(key, PLENTY, { id: 'pack' });
  if (has === 'an override') await limiter.override(key, PLENTY);
}

async function redisCpuUs() {
  const info = url ? await admin.info('cpu') : '';
  return [...info.matchAll(/^used_cpu_(?:sys|user):([\d.]+)/gm)].reduce((sum, [, seconds]) => sum + 1e6 * seconds, 0);
}

let charged = 0;
const CALLS = url ? 20_000 : 1_000_000;

async function round() {
  let next = 0;
  async function caller() {
    while (next < CALLS) await limiter.consume(keys[next++ % keys.length]);
  }
  const [cpuBefore, startedAt] = [await redisCpuUs(), performance.now()];
  await Promise.all(Array.from({ length: inFlight ?? 1 }, caller));
  const speed = { [SPEED]: (CALLS * 1000) / (performance.now() - startedAt) };
  charged += CALLS;
  return url ? { ...speed, [REDIS_CPU]: ((await redisCpuUs()) - cpuBefore) / CALLS } : speed;
}

serveRounds(round, async () => {
  checkCharges(folder, charged, await sumOver(keys, async (key) => (await limiter.usage(key))[0].used));
  return url ? { 'bytes in a record': await admin.strlen(`sluicegate:api:${keys[0]}`) } : {};
});
