import { chownSync, realpathSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import pg from 'pg';
import { eventually, freePort, scratchFolder, start } from './processes.js';
import { findProgram } from './programs.js';

export const PASSWORD = 'swordfish';
const NOBODY = 65_534;

/** Neither PostgreSQL nor PgBouncer will run as root. */
function unprivilegedFolder() {
  const cwd = scratchFolder();
  if (process.getuid() !== 0) return { cwd };
  chownSync(cwd, NOBODY, NOBODY);
  return { cwd, uid: NOBODY, gid: NOBODY };
}

export const urlAt = (port: number, database = 'postgres') =>
  `postgres://app:${PASSWORD}@127.0.0.1:${port}/${database}`;

/** Runs SQL on a connection of its own, and returns the rows. */
export async function queryAt(url: string, text: string) {
  const client = new pg.Client(url).on('error', () => {});
  await client.connect();
  return (await client.query(text).finally(() => client.end())).rows;
}

const program = (name) => join(dirname(realpathSync(findProgram('postgres'))), name);

/** A real PostgreSQL with an empty database, on a free loopback port. `settings` are such as `fsync=off`. */
export async function startPostgres(settings = ['fsync=off']) {
  const as = unprivilegedFolder();
  writeFileSync(join(as.cwd, 'password'), PASSWORD);
  const layout = ['-D', 'data', '-U', 'app', '--pwfile=password', '-A', 'scram-sha-256', '-E', 'UTF8', '--no-locale'];
  const init = start(program('initdb'), [...layout, '--no-sync'], as);
  if ((await init.exited) !== 0) throw new Error(init.output());
  return serve(as, settings);
}

async function serve(as, settings: string[]) {
  const port = await freePort();
  const url = urlAt(port);
  const all = [`port=${port}`, 'listen_addresses=127.0.0.1', 'unix_socket_directories=', ...settings];
  let server;
  const postgres = {
    port,
    url,
    query: (text: string) => queryAt(url, text),
    data: join(as.cwd, 'data'),
    pid: () => server.child.pid,
    output: () => server.output(),
    /** A second server, which follows this one and takes no writes. */
    async startStandby() {
      const folder = unprivilegedFolder();
      const copy = start(program('pg_basebackup'), ['-d', url, '-D', 'data', '-R', '-c', 'fast', '--no-sync'], folder);
      if ((await copy.exited) !== 0) throw new Error(copy.output());
      return serve(folder, settings);
    },
    async start() {
      server = start(program('postgres'), ['-D', 'data', ...all.flatMap((setting) => ['-c', setting])], as);
      await eventually(() => postgres.query('SELECT 1'));
    },
    /** SIGQUIT is as a crash, and SIGINT an orderly stop. */
    stop: (signal: NodeJS.Signals = 'SIGQUIT') => server.stop(signal),
    /** Stops the server and the process of each connection. Returns what lets them go on. */
    async freeze() {
      server.child.kill('SIGSTOP');
      const listing = start('ps', ['-A', '-o', 'ppid=,pid=']);
      await listing.exited;
      const pairs = listing
        .output()
        .trim()
        .split('\n')
        .map((row) => row.trim().split(/\s+/).map(Number));
      const pids = pairs.filter((pair) => pair.includes(server.child.pid)).map(([, pid]) => pid);
      for (const pid of pids) process.kill(pid, 'SIGSTOP');
      return () => pids.map((pid) => process.kill(pid, 'SIGCONT'));
    },
  };
  await postgres.start();
  return postgres;
}

/** A real PgBouncer in transaction mode, by default with fewer connections to the server than a store makes to it. */
export async function startPgBouncer(postgresPort: number, poolSize = 2) {
  const port = await freePort();
  const as = unprivilegedFolder();
  const settings = `[databases]
* = host=127.0.0.1 port=${postgresPort}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = ${port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users.txt
pool_mode = transaction
default_pool_size = ${poolSize}
`;
  writeFileSync(join(as.cwd, 'pgbouncer.ini'), settings);
  writeFileSync(join(as.cwd, 'users.txt'), `"app" "${PASSWORD}"\n`);
  const server = start(findProgram('pgbouncer'), ['pgbouncer.ini'], as);
  await eventually(() => queryAt(urlAt(port), 'SELECT 1'));
  return { ...server, port, url: urlAt(port) };
}
