// One contender's run against PostgreSQL or SQLite.
import Database from 'better-sqlite3';
import pg from 'pg';
import { RateLimiterPostgres, RateLimiterSQLite } from 'rate-limiter-flexible';
import { createLimiter } from 'sluicegate';
import { postgresStore } from 'sluicegate/postgres';
import { sqliteStore } from 'sluicegate/sqlite';
import { serveRounds } from '../support/contenders.js';
import { withCpu } from '../support/cpu.js';
import { checkCharges, DAY_SECONDS, LIMITS, QUOTA, regainedUnder, sumOver, usedBy } from '../support/limits.js';
import { applyLoad, callEach, clientKeys } from '../support/load.js';

const { contender, place, storePids, keyCount, inFlight, perSecond, instances = 1 } = JSON.parse(process.argv[2]);
const [library, variant] = contender.split(', ');

/** Those of Sluicegate's own file. */
const SAME_SETTINGS = `PRAGMA page_size = 1024; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
  PRAGMA wal_autocheckpoint = 10000`;

const CONTENDERS = {
  Sluicegate() {
    const store = place.url ? postgresStore(place) : sqliteStore(place);
    const limits = LIMITS[variant](QUOTA);
    const limiter = createLimiter({ name: 'api', limits, store, onStoreFailure: 'deny', timeoutMs: 10_000 });
    return { call: (key) => limiter.consume(key), held: (keys) => sumOver(keys, (key) => usedBy(limiter, key)) };
  },
  async 'rate-limiter-flexible'() {
    const [Limiter, storeClient] = place.url
      ? [RateLimiterPostgres, new pg.Pool({ connectionString: place.url })]
      : [RateLimiterSQLite, new Database(place.file)];
    if (place.file) storeClient.exec(SAME_SETTINGS);
    const storeType = place.url ? 'pool' : 'better-sqlite3';
    const options = { storeClient, storeType, tableName: place.table, points: QUOTA, duration: DAY_SECONDS };
    const limiter = await new Promise((resolve, reject) => {
      const made = new Limiter(options, (error) => queueMicrotask(() => (error ? reject(error) : resolve(made))));
    });
    const total = `SELECT sum(points) AS points FROM ${limiter.tableName}`;
    return {
      call: (key) => limiter.consume(key),
      afterFilling: () => variant && storeClient.exec('PRAGMA journal_mode = DELETE; PRAGMA synchronous = FULL'),
      held: async () =>
        Number((place.url ? (await storeClient.query(total)).rows[0] : storeClient.prepare(total).get()).points),
    };
  },
};

const keys = clientKeys(keyCount);
// Instances share only the database, and take calls in turn, as behind a balancer.
const fleet = [];
while (fleet.length < instances) fleet.push(await CONTENDERS[library]());
const { afterFilling, held } = fleet[0];
let turn = 0;
const call = (key) => fleet[turn++ % instances].call(key);
await callEach(call, keys);
afterFilling?.();
let charged = keyCount;

serveRounds(
  async (seconds) => {
    const { calls, figures } = await withCpu({ storePids }, () =>
      applyLoad(call, { keys, inFlight, perSecond, seconds }),
    );
    charged += calls;
    return figures;
  },
  async () => checkCharges(contender, charged, await held(keys), regainedUnder(variant, keyCount, charged)),
);
