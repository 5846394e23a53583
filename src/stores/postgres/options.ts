import { ArgumentError, optionalFunction } from '../../common/arguments.js';
import { checkedPrefix } from '../records/keys.js';
import { checkStoreOptions, redacted } from '../remote/options.js';
import type { Clock } from '../store.js';

/** What the store uses of a `pg.Pool`. */
export interface PostgresPool {
  readonly totalCount: number;
  readonly idleCount?: number;
  readonly waitingCount?: number;
  connect(callback: (error: Error | undefined, client: PostgresClient | undefined) => void): void;
  on(event: 'error', listener: (error: Error) => void): unknown;
  off?(event: 'error', listener: (error: Error) => void): unknown;
  listenerCount(event: 'error'): number;
}

export interface PostgresClient {
  readonly processID?: number | null;
  query(text: string): Promise<unknown>;
  release(destroy?: boolean): void;
  on(event: 'error', listener: (error: Error) => void): unknown;
  off(event: 'error', listener: (error: Error) => void): unknown;
}

export interface PostgresStoreOptions {
  /** `postgres://user:password@host:5432/database`, with any settings that `pg` takes after a `?`. `sslmode` is psql's. */
  url?: string | undefined;
  /** In place of `url`: your own `pg.Pool`. The store never ends it. */
  pool?: PostgresPool | undefined;
  /** A name, or `schema.name`. Default: `'sluicegate'`. */
  table?: string | undefined;
  /** Whether to create the table if it is missing. Default: true. */
  createTable?: boolean | undefined;
  /** Goes before every key. Default: `'sluicegate:'`. */
  prefix?: string | undefined;
  /** Returns epoch milliseconds, for tests and replay. Default: the database's clock. */
  clock?: Clock | undefined;
}

/** A name leaves room for its index's suffix within PostgreSQL's 63 bytes. */
const TABLE = /^([\w-]{1,63}\.)?[\w-]{1,52}$/;
/** An @ after the host means that part of a password would be taken for the host. */
const POSTGRES_URL = /^postgres(?:ql)?:\/\/(?:[^/?#]*@)?((?:\[[\da-f:]+\]|[\w.%-]*)(?::\d{1,5})?)(?:[/?][^@#]*)?$/i;

/** Throws at a wrong option. Returns the server as messages call it, with no password in it. */
export function checkPostgresOptions(options: PostgresStoreOptions): string {
  checkStoreOptions('postgresStore', options, ['url', 'pool', 'table', 'createTable', 'prefix', 'clock']);
  const { url, pool, table, createTable = true } = options;
  checkedPrefix(options.prefix);
  optionalFunction('clock', options.clock);
  if (table !== undefined && !(typeof table === 'string' && TABLE.test(table))) {
    throw new ArgumentError('table', table, 'Write name or schema.name. A name is up to 52 letters, digits, _ or -.');
  }
  if (typeof createTable !== 'boolean') throw new ArgumentError('createTable', createTable, 'Use true or false.');
  if (pool === undefined) return `postgres://${hostOf(url)}`;
  if (url !== undefined) throw new ArgumentError('url', redacted(url), 'Give either url or pool.');
  if (typeof pool?.totalCount !== 'number') {
    throw new ArgumentError('pool', redacted(pool), 'Pass a pg.Pool, and not a single client. For a URL, use `url`.');
  }
  return 'PostgreSQL';
}

function hostOf(url: unknown): string {
  const host = typeof url === 'string' ? POSTGRES_URL.exec(url)?.[1] : undefined;
  if (host !== undefined) return host;
  const escaping = 'In a password or a setting, write % / ? # and @ as %25 %2F %3F %23 and %40.';
  throw new ArgumentError('url', redacted(url), `Write postgres://user:password@host:5432/database. ${escaping}`);
}
