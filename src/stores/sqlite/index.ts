import { resolve } from 'node:path';
import { type BuiltInDefinition, DefinedBackend } from '../records/backend.js';
import type { Store } from '../store.js';
import { borrowedConnection, ownConnection } from './connection.js';
import { checkSqliteOptions, IN_MEMORY, type SqliteStoreOptions } from './options.js';
import { SqliteTable } from './table.js';

export type { SqliteDatabase, SqliteStoreOptions } from './options.js';

/** Nothing runs beside a transaction, so only the event loop's pause bounds it. */
const BATCH_SIZE = 256;

/** Shares counts between the processes of one machine through an SQLite file, and keeps them over a restart. */
export function sqliteStore(options: SqliteStoreOptions): Store {
  checkSqliteOptions(options);
  const { database, prefix, clock } = options;
  const file = options.file === IN_MEMORY ? IN_MEMORY : resolve(options.file ?? '');
  const table = new SqliteTable(database ? borrowedConnection(database) : ownConnection(file), (problem) =>
    store.report(problem),
  );
  const definition: BuiltInDefinition = {
    name: database ? 'SQLite' : `sqlite:${file}`,
    prefix,
    clock,
    open: () => table.open(),
    transact: (keys, decide, signal, progress) => table.transact(keys, decide, signal, progress),
    list: (start) => table.list(start),
    close: () => table.close(),
  };
  const store: DefinedBackend = new DefinedBackend('sqlite', definition, { maxBatchWork: BATCH_SIZE });
  return store;
}
