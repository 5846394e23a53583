import { execFileSync } from 'node:child_process';
import { chmodSync, chownSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import pg from 'pg';
import { afterAll, beforeAll, expect, it, onTestFinished, vi } from 'vitest';
import { postgresStore } from '../../src/stores/postgres/index.js';
import { forTest, PATIENT, watched } from '../remote/fixtures.js';
import { RECOVERY_MS } from '../remote/fleet.js';
import { startRelay } from '../remote/relay.js';
import { atOnce } from '../stores/contract/calls.js';
import { PASSWORD, startPgBouncer, startPostgres, urlAt } from '../support/postgres.js';
import { eventually } from '../support/processes.js';
import { describeWith, findProgram } from '../support/programs.js';

describeWith(['postgres', 'pgbouncer', 'openssl'], 'reaching PostgreSQL', () => {
  let postgres;
  let certificate;
  beforeAll(async () => {
    postgres = await startPostgres();
    const key = join(postgres.data, 'server.key');
    certificate = join(postgres.data, 'server.crt');
    const files = [
      '-newkey',
      'ec',
      '-pkeyopt',
      'ec_paramgen_curve:P-256',
      '-nodes',
      '-keyout',
      key,
      '-out',
      certificate,
    ];
    execFileSync(findProgram('openssl'), ['req', '-x509', '-subj', '/CN=elsewhere', ...files], { stdio: 'ignore' });
    const { uid, gid } = statSync(postgres.data);
    chownSync(key, uid, gid);
    chmodSync(key, 0o600);
  });
  afterAll(() => postgres.stop());

  const problemAt = (settings) =>
    watched(forTest(postgresStore({ url: `${postgres.url}?${settings}` })), { timeoutMs: 1000 })
      .limiter.reset('a')
      .then(
        () => 'none',
        ({ message }) => message,
      );

  it('reads sslmode as psql does, and gives the remedy for each TLS error', async () => {
    expect(await problemAt('sslmode=require')).toMatch(/does not support SSL connections\. .*sslmode=disable/);
    await postgres.query('ALTER SYSTEM SET ssl = on');
    const rules = join(postgres.data, 'pg_hba.conf');
    writeFileSync(rules, `hostnossl all other all reject\n${readFileSync(rules)}`);
    await postgres.query('SELECT pg_reload_conf()');
    await eventually(async () => (await postgres.query('SHOW ssl'))[0].ssl === 'on');

    const ca = `sslrootcert=${certificate}`;
    for (const settings of ['sslmode=require', 'sslmode=prefer', `sslmode=require&${ca}`, `sslmode=verify-ca&${ca}`]) {
      expect([settings, await problemAt(settings)]).toEqual([settings, 'none']);
    }
    expect(await problemAt('sslmode=verify-full')).toMatch(/self-signed certificate.*sslrootcert=FILE/);
    expect(await problemAt(`sslmode=verify-full&${ca}`)).toMatch(/Use a host name that the certificate has/);
    expect(await problemAt('user=other')).toMatch(/no encryption\. Add sslmode=require/);

    vi.stubEnv('PGSSLMODE', 'require');
    onTestFinished(() => void vi.unstubAllEnvs());
    expect(await problemAt('')).toBe('none');
  });

  it('says that a role may not delete expired rows', async () => {
    await watched(forTest(postgresStore({ url: postgres.url })), PATIENT).limiter.consume('a');
    await postgres.query(
      `CREATE ROLE keeper LOGIN PASSWORD '${PASSWORD}'; GRANT SELECT, INSERT, UPDATE ON sluicegate TO keeper`,
    );
    const { limiter, events } = watched(
      forTest(postgresStore({ url: postgres.url.replace('app', 'keeper') })),
      PATIENT,
    );
    expect((await limiter.consume('a')).source).toBe('store');
    const { type, error } = await eventually(() => events[0]);
    expect([type, error.message.replace(/^\S+ /, '')]).toEqual([
      'store-error',
      'expired rows cannot be deleted: permission denied for table sluicegate. Run: GRANT DELETE ON "sluicegate" TO <role>',
    ]);
  });

  it.each(['its own pool', "the user's pool", 'PgBouncer'])(
    'leaves a standby after a failover, with %s',
    async (way) => {
      const standby = forTest(await postgres.startStandby());
      // The address still leads to the old primary, which has come back as a standby.
      const address = forTest(await startRelay(standby.port));
      const { url } = way === 'PgBouncer' ? forTest(await startPgBouncer(address.port)) : { url: urlAt(address.port) };
      const pool = way === "the user's pool" ? new pg.Pool({ connectionString: url }) : undefined;
      onTestFinished(() => pool?.end());
      const { limiter, events, changes } = watched(forTest(postgresStore(pool ? { pool } : { url })), {
        name: 'moved',
        timeoutMs: 1000,
      });
      await eventually(async () => (await limiter.peek(way)) && changes().includes('store-down'));
      expect(events.at(-1).error.message).toContain('read-only transaction');
      if (pool) await atOnce(10, () => pool.query('SELECT pg_sleep(0.05)'));

      address.targetPort = postgres.port;
      await eventually(() => changes().at(-1) === 'store-up', RECOVERY_MS);
      const decisions = await atOnce(600, (i) => limiter.consume(`${way}${i}`));
      expect(new Set(decisions.map(({ source, remaining }) => `${source} ${remaining}`))).toEqual(
        new Set(['store 99']),
      );
    },
  );
});
