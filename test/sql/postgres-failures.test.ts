import { once } from 'node:events';
import { createServer } from 'node:net';
import pg from 'pg';
import { afterAll, beforeAll, expect, it, onTestFinished } from 'vitest';
import { postgresStore } from '../../src/stores/postgres/index.js';
import { forTest, PATIENT, watched } from '../remote/fixtures.js';
import { useFleet } from '../remote/fleet.js';
import { startRelay } from '../remote/relay.js';
import { inTurn } from '../stores/contract/calls.js';
import { startPgBouncer, startPostgres, urlAt } from '../support/postgres.js';
import { eventually } from '../support/processes.js';
import { describeWith } from '../support/programs.js';
import { startLockHolder } from './shared.js';

describeWith(['postgres', 'pgbouncer'], 'the PostgreSQL store, when things fail', () => {
  let postgres;
  beforeAll(async () => {
    postgres = await startPostgres();
  });
  afterAll(() => postgres.stop());
  const fleet = useFleet(2);

  const open = (options = {}) => forTest(postgresStore({ url: postgres.url, ...options }));

  it.each(['directly', 'through PgBouncer'])('frees the key of a process that froze, connected %s', async (way) => {
    const { url } = way === 'directly' ? postgres : forTest(await startPgBouncer(postgres.port));
    const holder = await startLockHolder({ url, prefix: way });
    const { limiter, used } = watched(open({ prefix: way }), { timeoutMs: 5000 });
    expect(await limiter.consume('held')).toMatchObject({ source: 'store', remaining: 98 });

    // The server has rolled its transaction back and said so, which makes it safe to try again.
    // If our signal stopped it first, it has yet to stop itself, so one SIGCONT may not do.
    const waking = setInterval(() => holder.child.kill('SIGCONT'), 20);
    onTestFinished(() => clearInterval(waking));
    expect([await holder.exited, holder.output(), await used('held')]).toEqual([0, 'holding\nstore 97\n', 3]);
  });

  it('frees the key of a process that was killed, and drops its half-made charge', async () => {
    await (await startLockHolder({ url: postgres.url, prefix: 'killed:' })).stop('SIGKILL');
    const { limiter } = watched(open({ prefix: 'killed:' }), PATIENT);
    expect(await limiter.consume('held')).toMatchObject({ source: 'store', remaining: 98 });
  });

  it('charges once when the reply to a commit is lost', async () => {
    const relay = forTest(await startRelay(postgres.port));
    const { limiter, used } = watched(open({ url: urlAt(relay.port) }), PATIENT);
    await limiter.consume('lost');
    Object.assign(relay, {
      repliesToCut: 1,
      isTarget: (_, request) => request.includes('api:lost') && request.includes('SET value'),
    });
    expect((await limiter.consume('lost')).source).toBe('fallback');
    expect(await used('lost')).toBe(2);
  });

  it('outlives a server that shuts down in the packet that ends a login', async () => {
    const message = (type, body) => `${type}\0\0\0${String.fromCharCode(body.length + 4)}${body}`;
    const reply = message('R', '\0\0\0\0') + message('Z', 'I') + message('E', 'SFATAL\0C57P01\0Mshutting down\0\0');
    const server = createServer((socket) => socket.on('error', () => {}).once('data', () => socket.end(reply)));
    await once(forTest(server).listen(0, '127.0.0.1'), 'listening');
    const { limiter } = watched(open({ url: urlAt(server.address().port) }));
    await expect(limiter.reset('a')).rejects.toThrow('shutting down');
  });

  it('replaces connections that have gone silent', async () => {
    const relay = forTest(await startRelay(postgres.port));
    await fleet.start({ url: urlAt(relay.port) });
    relay.silence();
    // No call need fall back: a sweep, a heartbeat or the trial after a pause may be what finds the silence.
    await eventually(() => relay.silent === 0);
    await fleet.untilRecovered();
    await fleet.finish();
  });

  it('falls back when a write meets silence, and charges it once on a new connection', async () => {
    const relay = forTest(await startRelay(postgres.port));
    const pool = new pg.Pool({ connectionString: urlAt(relay.port), max: 1 });
    onTestFinished(() => pool.end());
    const { limiter, used } = watched(forTest(postgresStore({ pool })), { timeoutMs: 1000 });
    await limiter.consume('unheard');
    relay.silenceAt('api:unheard', 'SET value');
    expect((await limiter.consume('unheard')).source).toBe('fallback');
    expect([await used('unheard'), relay.silent]).toEqual([2, 0]);
  });

  it("falls back while the user's pool is exhausted, and writes those calls back once", async () => {
    const pool = new pg.Pool({ connectionString: postgres.url, max: 1 });
    onTestFinished(() => pool.end());
    const { limiter, used, changes } = watched(forTest(postgresStore({ pool })), { timeoutMs: 50 });
    await eventually(async () => (await used('starved')) === 0);
    const client = await pool.connect();
    expect((await inTurn(5, () => limiter.consume('starved'))).map(({ source }) => source)).toEqual(
      Array(5).fill('fallback'),
    );
    expect(changes().at(-1)).toBe('store-down');
    client.release();
    expect(await used('starved')).toBe(5);
  });

  it.each([
    ['is restarted', 'SIGINT'],
    ['crashes', 'SIGQUIT'],
  ])('loses no count and charges none twice when the server %s under load', async (_, signal) => {
    await fleet.start({ url: postgres.url });
    await postgres.stop(signal);
    await fleet.untilDown();
    await postgres.start();
    await fleet.untilRecovered();
    await fleet.finish();
  });

  it('falls back while the server is frozen', async () => {
    await fleet.start({ url: postgres.url });
    const thaw = await postgres.freeze();
    await fleet.untilDown().finally(thaw);
    await fleet.untilRecovered();
    await fleet.finish();
  });

  it("starts while the server is down, and outlives a restart with the user's idle pool", async () => {
    const pool = new pg.Pool({ connectionString: postgres.url });
    onTestFinished(() => pool.end());
    await postgres.stop();
    const { limiter, used, events } = watched(forTest(postgresStore({ pool })));
    expect((await limiter.consume('early')).source).toBe('fallback');
    expect(events[0].error.message).toMatch(/^PostgreSQL: connect ECONNREFUSED/);
    await postgres.start();
    expect(await used('early')).toBe(1);
    await postgres.stop('SIGINT');
    await postgres.start();
    expect(await used('early')).toBe(1);
  });
});
