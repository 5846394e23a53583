import { DefinedBackend } from '../records/backend.js';
import { loadDriver } from '../sql/driver.js';
import type { Store } from '../store.js';
import { Connections } from './connections.js';
import { checkPostgresOptions, type PostgresPool, type PostgresStoreOptions } from './options.js';
import { PostgresTable } from './table.js';

export type { PostgresPool, PostgresStoreOptions } from './options.js';

type OwnPool = PostgresPool & { end(): Promise<void> };

/** Shares counts between processes through a PostgreSQL table, with one transaction for each batch of calls. */
export function postgresStore(options: PostgresStoreOptions): Store {
  const name = checkPostgresOptions(options);
  const { url, pool, table: tableName = 'sluicegate', createTable = true, prefix, clock } = options;
  const ownPool = pool ? undefined : openPool(url!);
  const table = new PostgresTable(new Connections(pool ?? ownPool!), tableName, createTable);
  return new DefinedBackend('postgres', {
    name,
    prefix,
    clock,
    open: (signal) => table.open(signal),
    transact: (keys, decide, signal) => table.transact(keys, decide, signal),
    list: (start) => table.list(start),
    async close() {
      table.close();
      await ownPool?.end();
    },
  });
}

function openPool(url: string): OwnPool {
  const { Pool } = loadDriver<{ Pool: new (settings: object) => OwnPool }>('pg');
  return new Pool({
    connectionString: url,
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
