// Runs where the folder that it is given is a disk of 4 MB, and prints what became of its calls.
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createLimiter, tokenBucket } from '../../src/index.js';
import { sqliteStore } from '../../src/stores/sqlite/index.js';
import { eventually } from '../support/processes.js';

const [file, filler] = ['counts.db', 'filler'].map((name) => join(process.argv[2], name));
const store = sqliteStore({ file });
const limits = tokenBucket({ capacity: 1000, refill: '1/d' });
const limiter = createLimiter({ name: 'api', limits, store, onStoreFailure: 'deny', onEvent() {} });

async function sourcesOf(rounds, stem) {
  const sources = new Set();
  for (let round = 0; round < rounds; round++) {
    const calls = Array.from({ length: 100 }, (_, i) => limiter.consume(`${stem}${(round + 37 * i) % 4000}`));
    for (const { source } of await Promise.all(calls)) sources.add(source);
  }
  return [...sources];
}

await limiter.consume('kept');
const withLittleRoom = await sourcesOf(300, 'a');
try {
  writeFileSync(filler, Buffer.alloc(4 << 20));
} catch {
  // It has taken all the room.
}
const whenFull = (await sourcesOf(100, 'b')).at(-1);
rmSync(filler);
await eventually(async () => (await limiter.peek('kept')).source === 'store', 5000);
const { remaining } = await limiter.consume('kept');
console.log(JSON.stringify({ withLittleRoom, whenFull, afterwards: await sourcesOf(100, 'a'), remaining }));
await store.close();
