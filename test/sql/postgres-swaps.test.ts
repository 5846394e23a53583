import fc from 'fast-check';
import pg from 'pg';
import { afterAll, beforeAll, expect, it, onTestFinished, vi } from 'vitest';
import { consumeAll, memoryStore, slidingLog, tokenBucket } from '../../src/index.js';
import { postgresStore } from '../../src/stores/postgres/index.js';
import { forTest, PATIENT, watched } from '../remote/fixtures.js';
import { atOnce, inTurn } from '../stores/contract/calls.js';
import { startPostgres } from '../support/postgres.js';
import { eventually } from '../support/processes.js';
import { describeWith } from '../support/programs.js';

describeWith(['postgres'], 'PostgreSQL, on connections that name their statements', () => {
  let postgres;
  beforeAll(async () => {
    postgres = await startPostgres();
  });
  afterAll(() => postgres.stop());

  /** Gives a function that lists the statements sent so far that mention `text`. */
  function spyOnStatements() {
    const { mock } = vi.spyOn(pg.Client.prototype, 'query');
    onTestFinished(() => void vi.restoreAllMocks());
    const mentions = (sent, text) => (sent.values ?? [sent]).some((value) => value.includes(text));
    return (text) => mock.calls.map(([sent]) => sent).filter((sent) => mentions(sent, text));
  }

  async function wellUsed(options = {}) {
    const { limiter } = watched(forTest(postgresStore({ url: postgres.url, ...options })), PATIENT);
    await inTurn(70, () => limiter.peek('warm'));
    return limiter;
  }

  const remainingOf = async (limiter, keys) =>
    (await Promise.all(keys.map((key) => limiter.consume(key)))).map(({ remaining }) => remaining);

  it('decides batches from two instances as the memory store does', async () => {
    const sent = spyOnStatements();
    const clock = () => Date.UTC(2100, 0);
    const instances = [await wellUsed({ clock, table: 'twins' }), await wellUsed({ clock, table: 'twins' })];
    const model = watched(memoryStore({ clock })).limiter;
    const calls = {
      consume: (limiter, key, _, cost) => limiter.consume(key, cost),
      both: (limiter, key, other, cost) => consumeAll([key, `${other}'`].map((key) => ({ limiter, key, cost }))),
      peek: (limiter, key) => limiter.peek(key),
    };
    const key = fc.constantFrom('a', 'b', 'c', 'NULL', 'd,"e"', '客户');
    const call = fc.tuple(fc.constantFrom('consume', ...Object.keys(calls)), key, key, fc.integer({ min: 1, max: 30 }));
    const batch = fc.tuple(fc.constantFrom(0, 0, 0, 1), fc.array(call, { minLength: 1, maxLength: 5 }));
    let run = 0;
    const property = fc.asyncProperty(fc.array(batch, { minLength: 8, maxLength: 16 }), async (batches) => {
      run++;
      for (const [instance, batch] of batches) {
        const decide = async (limiter) =>
          (await Promise.all(batch.map(([name, a, b, cost]) => calls[name](limiter, run + a, run + b, cost)))).map(
            ({ allowed }) => allowed,
          );
        expect(await decide(instances[instance])).toEqual(await decide(model));
      }
      const keys = batches.flatMap(([, batch]) => batch.flatMap(([, a, b]) => [run + a, `${run}${b}'`]));
      const left = async (limiter) => (await atOnce(keys.length, (i) => limiter.peek(keys[i]))).map((d) => d.remaining);
      expect(await left(instances[0])).toEqual(await left(model));
    });
    await fc.assert(property, { seed: 1, numRuns: 40 });
    const names = sent('sluicegate:api:').map(({ name }) => name);
    expect(names).toEqual(expect.arrayContaining(['readOne', 'readAll', 'addOne', 'swapOne', 'swapAll']));
  });

  it('decides a batch of keys that it has seen in one round trip', async () => {
    const sent = spyOnStatements();
    const limiter = await wellUsed();
    // A process that has been held up reads first, so a busy machine may need another go.
    await eventually(async () => {
      const keys = [`one${Math.random()}`, `two${Math.random()}`];
      await remainingOf(limiter, keys);
      const before = sent(keys[0]).length;
      expect(await remainingOf(limiter, keys)).toEqual([98, 98]);
      expect(sent(keys[0]).slice(before)).toMatchObject([{ name: 'swapAll' }]);
      return true;
    });
  });

  it('writes none of a batch if another instance has added, or removed, one of its rows', async () => {
    const [ours, rival] = [await wellUsed(), await wellUsed()];
    await ours.consume('kept');
    await rival.consume('added');
    expect(await remainingOf(ours, ['kept', 'added', 'unseen'])).toEqual([98, 98, 99]);
    await postgres.query("DELETE FROM sluicegate WHERE key = 'sluicegate:api:unseen'");
    expect(await remainingOf(ours, ['kept', 'added', 'unseen'])).toEqual([97, 97, 99]);
  });

  it('leaves no key in the server’s log when another instance adds it at the same moment', async () => {
    const limiter = await wellUsed();
    await limiter.consume('first', 10);
    const rival = new pg.Client(postgres.url);
    await rival.connect();
    onTestFinished(() => rival.end());
    await rival.query(`BEGIN; INSERT INTO sluicegate
      SELECT 'sluicegate:api:second', value, expires_at FROM sluicegate WHERE key = 'sluicegate:api:first'`);
    const remaining = remainingOf(limiter, ['first', 'other', 'second']);
    const waiters = "SELECT FROM pg_stat_activity WHERE wait_event = 'transactionid'";
    await eventually(async () => (await postgres.query(waiters)).length > 0);
    await rival.query('COMMIT');
    expect(await remaining).toEqual([89, 99, 89]);
    expect(postgres.output()).not.toContain('duplicate key');
  });

  it('keeps a record that never expires, and one that is too long to remember', async () => {
    const store = forTest(postgresStore({ url: postgres.url, table: 'extremes' }));
    let now = Date.UTC(2100, 0);
    const logged = forTest(postgresStore({ url: postgres.url, table: 'extremes', clock: () => now++ }));
    const debtor = watched(store, { ...PATIENT, limits: tokenBucket({ capacity: 1, refill: '1/300d' }) }).limiter;
    await inTurn(70, () => debtor.peek('warm'));
    const decisions = await atOnce(2, (i) => debtor.consume(`debt${i}`));
    await Promise.all(decisions.map((decision) => debtor.settle(decision, 1e12)));
    const expiries = await postgres.query("SELECT expires_at > 1e14 AS is_far FROM extremes WHERE key LIKE '%debt_'");
    expect(expiries).toEqual([{ is_far: true }, { is_far: true }]);

    const log = watched(logged, { ...PATIENT, limits: slidingLog({ limit: 200, window: '1h' }) }).limiter;
    expect(await inTurn(200, () => remainingOf(log, ['x', 'y']))).toEqual(
      Array.from({ length: 200 }, (_, i) => [199 - i, 199 - i]),
    );
  });

  it('creates again a table that was dropped', async () => {
    const limiter = await wellUsed({ table: 'dropped' });
    await remainingOf(limiter, ['a', 'b']);
    await postgres.query('DROP TABLE dropped');
    expect(await remainingOf(limiter, ['c', 'd'])).toEqual([99, 99]);
    expect(await remainingOf(limiter, ['c', 'd'])).toEqual([98, 98]);
  });
});
