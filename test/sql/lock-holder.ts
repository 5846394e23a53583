// Charges the key "held" once, then stops itself in the middle of a second charge, with the key locked.
import pg from 'pg';
import { createLimiter, tokenBucket } from '../../src/index.js';
import { postgresStore } from '../../src/stores/postgres/index.js';
import { sqliteStore } from '../../src/stores/sqlite/index.js';

const options = JSON.parse(process.argv[2]);
const store = options.file ? sqliteStore(options) : postgresStore(options);
const limits = tokenBucket({ capacity: 100, refill: '1/h' });
const limiter = createLimiter({ name: 'api', limits, store, timeoutMs: 20_000 });
await limiter.consume('held');

// PostgreSQL's store may first decide on a guess, with no lock.
let isLocked = Boolean(options.file);
const { query } = pg.Client.prototype;
pg.Client.prototype.query = function (statement) {
  isLocked ||= /api:held.* FOR UPDATE\) locked/.test(statement);
  return query.call(this, statement);
};

// The arithmetic runs between the read and the write.
const charge = limits.charge.bind(limits);
limits.charge = (...args) => {
  if (!isLocked) return charge(...args);
  delete limits.charge;
  console.log('holding');
  process.kill(process.pid, 'SIGSTOP');
  return charge(...args);
};
// PostgreSQL's store would take no lock for one key, or for keys that it has seen.
const [{ source, remaining }] = await Promise.all([limiter.consume('held'), limiter.peek('unseen')]);
console.log(source, remaining);
await store.close();
