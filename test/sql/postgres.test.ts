import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import pg from 'pg';
import { afterAll, beforeAll, expect, it, onTestFinished, vi } from 'vitest';
import { consumeAll, fixedWindow, slidingLog, tokenBucket } from '../../src/index.js';
import { postgresStore } from '../../src/stores/postgres/index.js';
import { checkStore } from '../../src/testing/index.js';
import { forTest, PATIENT, watched } from '../remote/fixtures.js';
import { useFleet } from '../remote/fleet.js';
import { admitted, atOnce, inTurn } from '../stores/contract/calls.js';
import { storeContract } from '../stores/contract.js';
import { PASSWORD, queryAt, startPgBouncer, startPostgres, urlAt } from '../support/postgres.js';
import { eventually, ROOT, scratchFolder } from '../support/processes.js';
import { describeWith } from '../support/programs.js';
import { expectExactRace } from './shared.js';

/** The rows under no limiter's name are the engine's own. */
const IS_COUNT = "key NOT LIKE 'sluicegate::%'";

describeWith(['postgres', 'pgbouncer'], 'the PostgreSQL store', () => {
  let postgres;
  let bouncer;
  let sharedPool;
  beforeAll(async () => {
    postgres = await startPostgres();
    bouncer = await startPgBouncer(postgres.port);
    sharedPool = new pg.Pool({ connectionString: postgres.url });
  });
  afterAll(async () => {
    await sharedPool.end();
    await Promise.all([bouncer.stop(), postgres.stop()]);
  });
  const fleet = useFleet(4);

  const open = (options = {}) => forTest(postgresStore({ url: postgres.url, ...options }));
  const keysIn = async (table) =>
    (await postgres.query(`SELECT key FROM ${table} WHERE ${IS_COUNT} ORDER BY key`)).map(({ key }) => key);
  function poolFor(settings) {
    const pool = new pg.Pool({ connectionString: postgres.url, ...settings });
    onTestFinished(() => pool.end());
    return pool;
  }

  storeContract('PostgreSQL', (options) => postgresStore({ pool: sharedPool, ...options }), { numRuns: 6 });

  it('passes checkStore behind PgBouncer', () =>
    checkStore((options) => postgresStore({ url: bouncer.url, ...options })));

  it("passes checkStore as the manual's own store", async () => {
    const [, sample] = /```ts\n(import type \{ Pool.*?)```/s.exec(
      readFileSync(join(ROOT, 'docs/guides/custom-store.md'), 'utf8'),
    );
    const file = join(scratchFolder(), 'my-store.ts');
    writeFileSync(file, sample.replace('sluicegate/store', join(ROOT, 'src/stores/records/index.ts')));
    const { myStore } = await import(file);
    await postgres.query(/CREATE TABLE.*/.exec(sample)[0]);
    await checkStore((options) => myStore(sharedPool, options));
    const store = forTest(myStore(sharedPool));
    const { limiter, used } = watched(store, PATIENT);
    await limiter.consume('a');
    await store.clear();
    expect(await used('a')).toBe(0);
  });

  it('is exact for four processes that start at once on an empty database', async () => {
    await expectExactRace(fleet, { url: postgres.url, table: 'raced' });
    await expectExactRace(fleet, { url: bouncer.url, table: 'raced_through_pgbouncer' });
  });

  it('does not deadlock over keys in opposite orders, new or not', async () => {
    const rivals = [open(), open(), open(), open()].map((store) => watched(store, { ...PATIENT, capacity: 30 }));
    const race = ({ limiter }, i) =>
      inTurn(60, (round) => {
        const keys = Array.from({ length: 20 }, (_, key) => `order-${Math.floor(round / 10)}-${key}`);
        return consumeAll((i % 2 ? keys : keys.reverse()).map((key) => ({ limiter, key })));
      });
    const logged = postgres.output().length;
    expect(admitted((await Promise.all(rivals.map(race))).flat())).toBe(6 * 30);
    expect(postgres.output().slice(logged)).not.toMatch(/deadlock|lock timeout/);
  });

  it('serves a batch in one transaction, and keeps no row for a key that it only read', async () => {
    const { limiter } = watched(open({ table: 'public.batched' }), PATIENT);
    await limiter.peek('unseen');
    await Promise.all([
      limiter.peek('peeked'),
      limiter.consume('refused', 101),
      atOnce(100, (i) => limiter.consume(`${i}`)),
    ]);
    const counts = `SELECT count(*)::int AS rows, count(DISTINCT xmin::text)::int AS transactions FROM batched WHERE ${IS_COUNT}`;
    expect(await postgres.query(counts)).toEqual([{ rows: 100, transactions: 1 }]);
  });

  it('decides a lone call in one round trip, and in more only if another instance has changed its key', async () => {
    const statements = [];
    const pool = poolFor({ max: 1 }).on('connect', (client) => {
      const query = client.query.bind(client);
      client.query = (text) => {
        if (text.includes('lone')) statements.push(text);
        return query(text);
      };
    });
    const [ours, rival] = [forTest(postgresStore({ pool })), open()].map((store) => watched(store, PATIENT).limiter);
    // A process that has been held up reads first, so a busy machine may need another go.
    await eventually(async () => {
      const key = `lone${Math.random()}`;
      const trips = async (call) => {
        statements.length = 0;
        return [(await call()).remaining, statements.length, statements.some((text) => text.includes('BEGIN'))];
      };
      await Promise.all([ours, rival].map((limiter) => limiter.peek('warm')));
      const seen = [await trips(() => ours.consume(key)), await trips(() => ours.consume(key))];
      await rival.consume(key);
      seen.push(await trips(() => ours.consume(key)));
      await rival.reset(key);
      seen.push(await trips(() => ours.consume(key)));
      expect(seen).toEqual([
        [99, 1, false],
        [98, 1, false],
        [96, 3, false],
        [99, 3, false],
      ]);
      return true;
    });
  });

  it.each(['directly', 'through PgBouncer'])('counts on once a connection is well used, %s', async (way) => {
    const { limiter, events } = watched(
      open({ url: (way === 'directly' ? postgres : bouncer).url, prefix: way }),
      PATIENT,
    );
    const round = async (i) => {
      const decisions = [await limiter.consume(`new${i}`), await limiter.consume('a'), await limiter.peek('a')];
      decisions.push(...(await Promise.all(['b', 'c'].map((key) => limiter.consume(key)))));
      return decisions.map(({ remaining }) => remaining);
    };
    expect(await inTurn(40, round)).toEqual(Array.from({ length: 40 }, (_, i) => [99, ...Array(4).fill(99 - i)]));
    const leftovers =
      "SELECT name FROM pg_prepared_statements UNION SELECT name FROM pg_settings WHERE name IN ('lock_timeout', 'enable_seqscan') AND source = 'session'";
    expect([events, await queryAt(bouncer.url, leftovers)]).toEqual([[], []]);
  });

  it('swaps a batch whole or not at all', async () => {
    const [ours, rival] = [open(), open()].map((store) => watched(store, PATIENT).limiter);
    const batch = async () => (await atOnce(3, (i) => ours.consume(`whole${i}`))).map(({ remaining }) => remaining);
    await inTurn(2, batch);
    await rival.consume('whole1');
    expect([await batch(), await batch()]).toEqual([
      [97, 96, 97],
      [96, 95, 96],
    ]);
  });

  it('stores format 1 under the prefix, the name and the key', async () => {
    const limit = fixedWindow({ limit: 5, window: '1s' });
    const now = Date.UTC(2100, 0) + 250;
    await watched(open({ table: 'layout', clock: () => now }), { ...PATIENT, limits: limit }).limiter.consume("o'é 1");
    const [{ key, value, expires_at }] = await postgres.query(`SELECT * FROM layout WHERE ${IS_COUNT}`);
    expect([key, Number(expires_at), value.length, value[0]]).toEqual([
      'sluicegate:api:o%27%C3%A9%201',
      now + 750,
      53,
      1,
    ]);
    expect([1, 9, 21, 29].map((at) => value.readDoubleLE(at))).toEqual([limit.id, now + 750, now, 1]);
  });

  it("goes by the database's clock", async () => {
    const { limiter } = watched(open(), { ...PATIENT, limits: slidingLog({ limit: 1, window: '1m' }) });
    await limiter.consume('skewed');
    vi.spyOn(Date, 'now').mockReturnValue(Date.now() + 3_600_000);
    onTestFinished(() => void vi.restoreAllMocks());
    expect(await limiter.consume('skewed')).toMatchObject({ allowed: false, source: 'store' });
  });

  it('takes any key, and any debt, in a database that is not UTF-8', async () => {
    await postgres.query("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0");
    const limits = tokenBucket({ capacity: 1, refill: '1/300d' });
    const { limiter } = watched(open({ url: urlAt(postgres.port, 'latin') }), { ...PATIENT, limits });
    for (const key of ['客户', `"}'::text[]); --`, 'NULL', '\\', '\0', '\ud800', '😀'.repeat(64)]) {
      await limiter.settle(await limiter.consume(key), 1e12);
      expect(await limiter.peek(key)).toMatchObject({ source: 'store', remaining: 0 });
    }
  });

  it('gives the SQL for a missing table, and works once that has been run', async () => {
    const { limiter, used } = watched(open({ table: 'migrated', createTable: false }), PATIENT);
    const error = await limiter.reset('a').catch((error) => error);
    const [problem, sql] = error.message.split('. Create the table with: ');
    expect(problem).toBe(`postgres://127.0.0.1:${postgres.port}: relation "migrated" does not exist`);
    await postgres.query(sql);
    expect(await used('a')).toBe(0);
  });

  it('needs no right to create a table that exists', async () => {
    await postgres.query(`CREATE ROLE humble LOGIN PASSWORD '${PASSWORD}'; REVOKE CREATE ON SCHEMA public FROM PUBLIC`);
    const { limiter, used } = watched(open({ url: postgres.url.replace('app', 'humble'), table: 'granted' }), PATIENT);
    const error = await limiter.reset('a').catch((error) => error);
    expect(error.message).toContain('permission denied');
    await postgres.query(
      `${error.message.split('with: ')[1]} GRANT SELECT, INSERT, UPDATE, DELETE ON granted TO humble`,
    );
    expect(await used('a')).toBe(0);
  });

  it('creates again a table that was dropped', async () => {
    const { limiter } = watched(open({ table: 'dropped' }), PATIENT);
    await limiter.consume('a');
    await postgres.query('DROP TABLE dropped');
    expect(await limiter.consume('a')).toMatchObject({ source: 'store', remaining: 99 });
  });

  it('removes expired rows, and no others', async () => {
    const store = open({ table: 'swept' });
    const brief = watched(store, { ...PATIENT, name: 'brief', limits: '1/s' }).limiter;
    await watched(store, PATIENT).limiter.consume('lasting');
    expect(admitted(await atOnce(1800, (i) => brief.consume(`${i}`)))).toBe(1800);
    await eventually(async () => (await keysIn('swept')).length === 1);
    expect(await keysIn('swept')).toEqual(['sluicegate:api:lasting']);
  });

  it("leaves nothing on a borrowed connection, whatever the pool's settings", async () => {
    const types = { getTypeParser: (type) => (type === pg.types.builtins.TEXT ? String : () => 'mangled') };
    const pool = poolFor({ max: 1, types, options: '-c default_transaction_isolation=serializable' });
    const state = `SELECT pg_backend_pid()::text, (now() = statement_timestamp())::text AS is_outside_transaction,
      (SELECT string_agg(name || setting, ',') FROM pg_settings) AS settings,
      (SELECT count(*)::text FROM pg_prepared_statements) AS prepared,
      (SELECT count(*)::text FROM pg_locks WHERE locktype = 'advisory') AS locks`;
    const before = (await pool.query(state)).rows;
    const store = postgresStore({ pool, table: 'borrowed' });
    const { limiter } = watched(store, { ...PATIENT, capacity: 2 });
    expect((await inTurn(3, () => limiter.consume('a'))).map(({ remaining }) => remaining)).toEqual([1, 0, 0]);
    await store.close();
    expect((await pool.query(state)).rows).toEqual(before);
  });

  it('shows no password', async () => {
    const { limiter } = watched(open({ url: postgres.url.replace(PASSWORD, 'hunter2') }));
    const error = await limiter.reset('a').catch((error) => error);
    expect(error.message).toBe(`postgres://127.0.0.1:${postgres.port}: password authentication failed for user "app"`);
  });
});

it.each([
  [{}, 'Invalid url: undefined'],
  ['postgres://app:hunter2@127.0.0.1/shop', 'Pass an object'],
  [{ url: 'mysql://app:hunter2@127.0.0.1/shop' }, 'Write postgres://'],
  [{ url: 'postgres://app:hunter2/x@127.0.0.1/shop' }, '%2F'],
  [{ url: 'postgres://app:x@hunter2/x@127.0.0.1/shop' }, '%40'],
  [{ url: 'postgres://app:12?hunter2@127.0.0.1/shop' }, '%3F'],
  [{ url: 'postgres://app:hunter2' }, 'Write postgres://'],
  [{ url: 'host=127.0.0.1 password=hunter2' }, 'Write postgres://'],
  [{ pool: 'postgres://app:hunter2@127.0.0.1/shop' }, 'For a URL, use `url`'],
  [{ pool: new pg.Client() }, 'Pass a pg.Pool'],
  [{ pool: new pg.Pool(), url: 'postgres://app:hunter2@127.0.0.1/shop' }, 'either url or pool'],
  [{ pool: new pg.Pool(), table: 'a"; --' }, 'Invalid table'],
  [{ pool: new pg.Pool(), createTable: 'no' }, 'Invalid createTable'],
])('refuses wrong options (%#)', (options, message) => {
  expect(() => postgresStore(options)).toThrow(message);
  expect(() => postgresStore(options)).not.toThrow('hunter2');
});
