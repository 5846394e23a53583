import { DefinedBackend } from '../records/backend.js';
import { loadDriver } from '../sql/driver.js';
import type { Store } from '../store.js';
import { Connections } from './connections.js';
import { checkPostgresOptions, type PostgresPool, type PostgresStoreOptions } from './options.js';
import { PostgresTable } from './table.js';

export type { PostgresPool, PostgresStoreOptions } from './options.js';

type OwnPool = PostgresPool & { end(): Promise<void> };

/** Shares counts between processes through a PostgreSQL table. */
export function postgresStore(options: PostgresStoreOptions): Store {
  const name = checkPostgresOptions(options);
  const { url, pool, table: tableName = 'sluicegate', createTable = true, prefix, clock } = options;
  const ownPool = pool ? undefined : openPool(url!);
  const connections = new Connections(pool ?? ownPool!, () => store.observers.interrupted());
  const table = new PostgresTable(connections, {
    name: tableName,
    mayCreate: createTable,
    mayPrepare: !pool,
    report: (problem) => store.report(problem),
  });
  const store: DefinedBackend = new DefinedBackend('postgres', {
    name,
    prefix,
    clock,
    open: (signal) => table.open(signal),
    transact: (keys, decide, signal, progress) => table.transact(keys, decide, signal, progress),
    list: (start) => table.list(start),
    async close() {
      table.close();
      connections.close();
      await ownPool?.end();
    },
  });
  return store;
}

/** To psql, `require` means to encrypt without verifying, and `verify-ca` not to check the name. To `pg`, both verify all. */
function withPsqlTls(url: string): string {
  const settings = new URLSearchParams(url.split('?')[1]);
  const mode = settings.get('sslmode') ?? (settings.has('ssl') ? undefined : process.env.PGSSLMODE);
  const hasCa = settings.has('sslrootcert');
  const isLaxer = mode === 'require' || mode === 'prefer' || (mode === 'verify-ca' && hasCa);
  if (!isLaxer || settings.has('uselibpqcompat')) return url;
  return `${url}${url.includes('?') ? '&' : '?'}sslmode=${hasCa ? 'verify-ca&uselibpqcompat=true' : 'no-verify'}`;
}

function openPool(url: string): OwnPool {
  const { Pool } = loadDriver<{ Pool: new (settings: object) => OwnPool }>('pg');
  return new Pool({
    connectionString: withPsqlTls(url),
    fallback_application_name: 'sluicegate',
    // One for each transaction under way, and one to sweep.
    max: 5,
    connectionTimeoutMillis: 5000,
    // A new connection can take longer than a call may.
    idleTimeoutMillis: 0,
    keepAlive: true,
    keepAliveInitialDelayMillis: 30_000,
    allowExitOnIdle: true,
  });
}
