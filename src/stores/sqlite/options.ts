import { ArgumentError, checkOptions, optionalFunction } from '../../common/arguments.js';
import { checkedPrefix } from '../records/keys.js';
import type { Clock } from '../store.js';

/** What the store uses of a database from `better-sqlite3` or `node:sqlite`. */
export interface SqliteDatabase {
  exec(sql: string): unknown;
  prepare(sql: string): SqliteStatement;
}

type SqliteValue = string | number | Uint8Array;

export interface SqliteStatement {
  get(...values: SqliteValue[]): unknown;
  all(...values: SqliteValue[]): unknown[];
  run(...values: SqliteValue[]): { changes: number | bigint };
}

export interface SqliteStoreOptions {
  /** The database's path, on a local disk. It is created if it is missing. */
  file?: string | undefined;
  /** In place of `file`: an open database from `better-sqlite3` or `node:sqlite`. The store never closes it. */
  database?: SqliteDatabase | undefined;
  /** Goes before every key. Default: `'sluicegate:'`. */
  prefix?: string | undefined;
  /** Returns epoch milliseconds, for tests and replay. Default: this machine's clock. */
  clock?: Clock | undefined;
}

/** SQLite's name for a database with no file. */
export const IN_MEMORY = ':memory:';

export function checkSqliteOptions(options: SqliteStoreOptions): void {
  checkOptions('sqliteStore', options, ['file', 'database', 'prefix', 'clock']);
  const { file, database } = options;
  checkedPrefix(options.prefix);
  optionalFunction('clock', options.clock);
  if (database === undefined) {
    if (typeof file === 'string' && file.trim() !== '') return;
    throw new ArgumentError('file', file, "Give the database's path, such as counts.db.");
  }
  if (file !== undefined) throw new ArgumentError('file', file, 'Give either file or database.');
  // The sqlite3 package has the same methods, but with callbacks.
  if (typeof database?.prepare !== 'function' || typeof database.exec !== 'function' || 'parallelize' in database) {
    throw new ArgumentError(
      'database',
      database,
      'Pass a database of better-sqlite3 or node:sqlite. For a path, use `file`.',
    );
  }
}
