// One build's run on clients who use about half of their limit, on the real clock. A round is a fixed amount of work.
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { Redis } from 'ioredis';
import { serveRounds } from '../support/contenders.js';
import { withCpu } from '../support/cpu.js';
import { checkCharges, sumOver, usedBy } from '../support/limits.js';
import { clientKeys } from '../support/load.js';
import { SPEED } from '../support/ratios.js';

const { folder, url, storePids, keyCount, inFlight, limits = '100/min' } = JSON.parse(process.argv[2]);
const load = (file) => import(pathToFileURL(join(folder, 'dist/esm', file)));
const { createLimiter, memoryStore } = await load('index.js');
const store = url ? (await load('stores/redis/index.js')).redisStore({ url }) : memoryStore();
const limiter = createLimiter({ name: 'api', limits, store, onStoreFailure: 'deny', timeoutMs: 10_000 });
const admin = url && new Redis(url);

const keys = clientKeys(keyCount);
/** In order, the keys would be read from the CPU's cache. The step is a prime that divides no count of keys. */
const shuffled = keys.map((_, i) => keys[(i * 7919) % keyCount]);

async function callEachOnce() {
  let next = 0;
  async function caller() {
    while (next < keyCount) await limiter.consume(shuffled[next++]);
  }
  if (url) await Promise.all(Array.from({ length: inFlight }, caller));
  else for (const key of shuffled) globalThis.lastResult = limiter.consumeSync(key);
}

/** Gives the milliseconds that the calls took. A key's calls are in different milliseconds, as a real client's are. */
async function callEach(count) {
  let spentMs = 0;
  for (let i = 0; i < count; i++) {
    await sleep(1);
    const startedAt = performance.now();
    await callEachOnce();
    spentMs += performance.now() - startedAt;
  }
  return spentMs;
}

/** Times each client's 41st to 60th calls. */
async function round() {
  await store.clear();
  await callEach(40);
  const calls = 20 * keyCount;
  const load = async () => ({ calls, figures: { [SPEED]: (calls * 1000) / (await callEach(20)) } });
  return (await withCpu({ storePids }, load)).figures;
}

function bytesInMemory() {
  globalThis.gc();
  globalThis.gc();
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}

serveRounds(round, async () => {
  // Two counters begin to forget when the minute turns.
  const charged = 60 * keyCount;
  checkCharges(folder, charged, await sumOver(keys, (key) => usedBy(limiter, key)), charged / 5);
  await store.clear();
  const before = bytesInMemory();
  const bytes = async () =>
    url ? admin.memory('USAGE', `sluicegate:api:${keys[0]}`) : (bytesInMemory() - before) / keyCount;
  await callEach(5);
  const afterFew = await bytes();
  await callEach(95);
  return { 'bytes after 5 calls': afterFew, 'bytes at the limit': await bytes() };
});
