// One build's run under a monthly quota, on keys that each spend from a grant, have an override, or have neither.
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { Redis } from 'ioredis';
import { serveRounds } from '../support/contenders.js';
import { withCpu } from '../support/cpu.js';
import { checkCharges, sumOver } from '../support/limits.js';
import { clientKeys, drive } from '../support/load.js';

const { folder, url, storePids, inFlight, has } = JSON.parse(process.argv[2]);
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

let charged = 0;

async function round(seconds) {
  const load = () => drive((key) => limiter.consume(key), { keys, inFlight: inFlight ?? 1, seconds });
  const { calls, figures } = await withCpu({ storePids }, load);
  charged += calls;
  return figures;
}

serveRounds(round, async () => {
  checkCharges(folder, charged, await sumOver(keys, async (key) => (await limiter.usage(key))[0].used));
  return url ? { 'bytes in a record': await admin.strlen(`sluicegate:api:${keys[0]}`) } : {};
});
