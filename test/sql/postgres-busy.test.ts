import pg from 'pg';
import { afterAll, beforeAll, expect, it, onTestFinished, vi } from 'vitest';
import { emptyState } from '../../src/algorithms/limit.js';
import { slidingLog } from '../../src/index.js';
import { StoredRecord } from '../../src/model/stored-record.js';
import { postgresStore } from '../../src/stores/postgres/index.js';
import { PostgresTable } from '../../src/stores/postgres/table.js';
import { forTest, PATIENT, watched } from '../remote/fixtures.js';
import { sum, useFleet } from '../remote/fleet.js';
import { startRelay } from '../remote/relay.js';
import { admitted, atOnce, inTurn } from '../stores/contract/calls.js';
import { PASSWORD, startPgBouncer, startPostgres, urlAt } from '../support/postgres.js';
import { eventually } from '../support/processes.js';
import { describeWith } from '../support/programs.js';

/** Longer than a busy machine holds the server up, and shorter than a call waits for a lock. */
const STEADY = { timeoutMs: 1000 };

/** A record, in hex, of so many calls at different times. */
function logOf(limit, calls) {
  const state = emptyState();
  for (let i = 0; i < calls; i++) limit.charge(state, Date.now() - 60_000 + i, 1);
  const record = new StoredRecord(undefined);
  record.write(limit.id, state, 9e12);
  return Buffer.from(record.encode(Date.now()).bytes).toString('hex');
}

describeWith(['postgres', 'pgbouncer'], 'a busy PostgreSQL is not down', () => {
  let postgres;
  beforeAll(async () => {
    postgres = await startPostgres();
  });
  afterAll(() => postgres.stop());
  const fleet = useFleet(4);
  const open = (options = {}) => forTest(postgresStore({ url: postgres.url, ...options }));

  it.each(['directly', 'through PgBouncer'])('16 instances on one key, 20 ms away, connected %s', async (way) => {
    const { port } = way === 'directly' ? postgres : forTest(await startPgBouncer(postgres.port, 40));
    const relay = Object.assign(forTest(await startRelay(port)), { delayMs: 20 });
    // A table's first write makes its files, which a cold disk can hold up for longer than the default timeout.
    await watched(open(), PATIENT).limiter.consume('first');
    const logins = vi.spyOn(PostgresTable.prototype, 'open');
    onTestFinished(() => logins.mockRestore());
    const instances = Array.from({ length: 16 }, () => watched(open({ url: urlAt(relay.port), prefix: way })));
    // Sixteen logins at once can take a small machine longer than a call waits for its first connection.
    await eventually(() => logins.mock.settledResults.filter(({ type }) => type === 'fulfilled').length === 16);
    const decisions = await Promise.all(
      instances.map(({ limiter }) => atOnce(10, () => inTurn(4, () => limiter.consume('hot')))),
    );
    expect(instances.flatMap(({ events }) => events.filter(({ error }) => !error?.overloaded))).toEqual([]);
    expect(admitted(decisions.flat(2))).toBe(100);
  });

  it('4 processes on a sliding log of 30,000, with 1,000 left', async () => {
    const limit = { limit: 30_000, window: '1h' };
    await watched(open(), PATIENT).limiter.peek('key');
    await postgres.query(
      `INSERT INTO sluicegate VALUES ('sluicegate:race:key', '\\x${logOf(slidingLog(limit), 29_000)}', 9e12)`,
    );
    const race = { options: { url: postgres.url }, limit, calls: 60, callers: 8, cost: 10, ...STEADY };
    const results = await fleet.ask('race', () => race);
    expect(sum(results.map(({ fallback }) => fallback))).toBe(0);
    expect(sum(results.map(({ allowed }) => allowed))).toBeLessThanOrEqual(100);
  });

  const ROW_LOCK = "SELECT FROM locked WHERE key = 'sluicegate:api:a' FOR UPDATE";
  it.each([
    ['the row', 0, ROW_LOCK],
    ['the row', 70, ROW_LOCK],
    ['the table', 0, 'LOCK TABLE locked'],
    ['the table', 70, 'LOCK TABLE locked'],
  ])(
    'refuses calls while another program locks %s, and charges none later (after %i reads)',
    async (_, reads, lock) => {
      const early = watched(open({ table: 'locked' }), STEADY);
      await early.limiter.reset('a');
      await inTurn(reads, () => early.limiter.peek('a'));
      await early.limiter.consume('a');
      const client = new pg.Client(postgres.url);
      await client.connect();
      await client.query(`BEGIN; ${lock}`);

      const late = watched(open({ table: 'locked' }), STEADY);
      const spread = ({ limiter }) =>
        atOnce(8, (i) => new Promise((resolve) => setTimeout(() => resolve(limiter.consume('a')), 40 * i)));
      const decisions = (await Promise.all([early, late].map(spread))).flat();
      expect(decisions.map(({ reason }) => reason)).toEqual(Array(16).fill('overloaded'));
      expect((await postgres.query("SELECT FROM pg_stat_activity WHERE wait_event = 'relation'")).length).toBeLessThan(
        6,
      );
      await client.end();
      expect([await early.used('a'), early.changes(), late.changes()]).toEqual([1, [], []]);
      expect(early.events[0].error.message).toMatch(/: it is busy: canceling statement/);
    },
  );

  it('waits for its one connection when the server has room for no more', async () => {
    await postgres.query(
      `CREATE ROLE lone LOGIN PASSWORD '${PASSWORD}' CONNECTION LIMIT 1; CREATE SCHEMA AUTHORIZATION lone`,
    );
    const { limiter, events } = watched(
      open({ url: postgres.url.replace('app', 'lone'), table: 'lone.counts' }),
      STEADY,
    );
    const decisions = await atOnce(600, (i) => limiter.consume(`${i}`));
    expect([new Set(decisions.map(({ source }) => source)), events]).toEqual([new Set(['store']), []]);
  });
});
