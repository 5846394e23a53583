import { setTimeout as pause } from 'node:timers/promises';
import type { StopSignal } from '../records/aborter.js';
import type { Decide } from '../records/definition.js';
import type { Progress } from '../records/transaction.js';
import { expiryFor } from '../sql/expiry.js';
import { KEYS_PER_PAGE, keysInPages } from '../sql/listing.js';
import { ROWS_PER_SWEEP, Sweeper, SweepRefusal, type Swept } from '../sql/sweeper.js';
import type { SqliteConnection } from './connection.js';
import type { SqliteDatabase, SqliteStatement } from './options.js';

const MAX_PAUSE_MS = 4;
/** Another process has the file, or the user has a transaction open on a borrowed connection. */
const BUSY = /database is locked|locking protocol|within a transaction|connection is busy/;

const SCHEMA = `
  CREATE TABLE IF NOT EXISTS sluicegate (key TEXT PRIMARY KEY NOT NULL, value BLOB NOT NULL, expires_at INTEGER NOT NULL);
  CREATE INDEX IF NOT EXISTS sluicegate_expires_at ON sluicegate (expires_at)`;

const SQL = {
  // One result for all the keys. The driver takes longer to make a row than SQLite takes to find it.
  read: `SELECT json_group_array(json_array(given.key, stored.rowid, expires_at, length(CAST(stored.value AS BLOB)))) AS found,
      group_concat(hex(stored.value), '') AS hex
    FROM json_each(?) given CROSS JOIN sluicegate stored ON stored.key = given.value`,
  insert: 'INSERT INTO sluicegate (key, value, expires_at) VALUES (?, ?, ?)',
  update: 'UPDATE sluicegate SET value = ? WHERE rowid = ?',
  extend: 'UPDATE sluicegate SET value = ?, expires_at = ? WHERE rowid = ?',
  delete: 'DELETE FROM sluicegate WHERE key = ?',
  page: `SELECT key FROM sluicegate WHERE key >= ? ORDER BY key LIMIT ${KEYS_PER_PAGE}`,
  sweep: `DELETE FROM sluicegate WHERE rowid IN (SELECT rowid FROM sluicegate WHERE expires_at <= ? LIMIT ${ROWS_PER_SWEEP})`,
  nextExpiry: 'SELECT min(expires_at) AS next FROM sluicegate',
};

type PreparedStatements = Record<keyof typeof SQL, SqliteStatement>;

/** Synchronous, so a lock is never held while other code runs. */
type Work<Result> = (sql: PreparedStatements, database: SqliteDatabase) => Result;
/** `index` is its key's, among those asked for. */
type FoundRow = [index: number, id: number, expiry: number, length: number];

/** The records in an SQLite database. */
export class SqliteTable {
  readonly #connection: SqliteConnection;
  readonly #sweeper: Sweeper;
  #statements: PreparedStatements | undefined;
  #isClosed = false;

  constructor(connection: SqliteConnection, report: (problem: string) => void) {
    this.#connection = connection;
    this.#sweeper = new Sweeper((signal) => this.#sweep(signal), report);
  }

  /** A locked file counts as open. The calls wait for it, as they would later. */
  open(): void {
    this.#tryOnce(() => {});
    this.#sweeper.sweepNow();
  }

  async transact(keys: string[], decide: Decide, signal: StopSignal, progress: Progress | undefined): Promise<void> {
    const work: Work<void> = (sql, database) => atomically(database, () => readAndWrite(sql, keys, decide));
    await this.#whenFree(signal, work, progress);
    this.#sweeper.noteWrite();
  }

  list(prefix: string): AsyncIterable<string> {
    return keysInPages(prefix, async (from, signal) => {
      const rows = await this.#whenFree(signal, (sql) => sql.page.all(from));
      return (rows as { key: string }[]).map(({ key }) => key);
    });
  }

  close(): void {
    this.#isClosed = true;
    this.#sweeper.stop();
    this.#connection.close();
  }

  #sweep(signal: AbortSignal): Promise<Swept> {
    return this.#whenFree(signal, (sql, database) =>
      atomically(database, () => {
        const now = Date.now();
        const deleted = Number(sql.sweep.run(now).changes);
        const { next } = sql.nextExpiry.get() as { next: number | bigint | null };
        return { deleted, nextInMs: next === null ? undefined : Number(next) - now };
      }),
    ).catch((error) => {
      throw this.#isClosed || signal.aborted ? error : new SweepRefusal(error.message);
    });
  }

  async #whenFree<Result>(signal: StopSignal, work: Work<Result>, progress?: Progress): Promise<Result> {
    for (; !this.#isClosed; signal.throwIfAborted()) {
      const done = this.#tryOnce(work);
      if (done) return done.result;
      progress?.noteBusy('the database is locked');
      await pause(1 + Math.random() * MAX_PAUSE_MS);
    }
    throw new Error('the store is closed');
  }

  /** Undefined if the database is busy. */
  #tryOnce<Result>(work: Work<Result>): { result: Result } | undefined {
    try {
      return this.#connection.use((database) => {
        this.#statements ??= prepare(database);
        return { result: work(this.#statements, database) };
      });
    } catch (error) {
      if (BUSY.test((error as Error).message)) return undefined;
      this.#statements = undefined;
      this.#connection.close();
      throw error;
    }
  }
}

function readAndWrite(sql: PreparedStatements, keys: readonly string[], decide: Decide): void {
  const { found, hex } = sql.read.get(JSON.stringify(keys)) as { found: string; hex: string | null };
  const { buffer, byteOffset } = Buffer.from(hex ?? '', 'hex');
  const rows = new Map<string, FoundRow>();
  const records = new Array<Uint8Array | undefined>(keys.length);
  let at = byteOffset;
  for (const row of JSON.parse(found) as FoundRow[]) {
    const [index, , , length] = row;
    rows.set(keys[index]!, row);
    records[index] = new Uint8Array(buffer, at, length);
    at += length;
  }

  const now = Date.now();
  for (const { key, value, expiresAt } of decide(records, now)) {
    const row = rows.get(key);
    if (!value) sql.delete.run(key);
    else if (!row) sql.insert.run(key, value, expiresAt);
    else {
      const [, id, stored] = row;
      const expiry = expiryFor(expiresAt, stored, now);
      if (expiry === stored) sql.update.run(value, id);
      else sql.extend.run(value, expiry, id);
    }
  }
}

function prepare(database: SqliteDatabase): PreparedStatements {
  atomically(database, () => database.exec(SCHEMA));
  return Object.fromEntries(
    Object.entries(SQL).map(([name, sql]) => [name, database.prepare(sql)]),
  ) as PreparedStatements;
}

function atomically<Result>(database: SqliteDatabase, work: () => Result): Result {
  database.exec('BEGIN IMMEDIATE');
  try {
    const result = work();
    database.exec('COMMIT');
    return result;
  } catch (error) {
    try {
      database.exec('ROLLBACK');
    } catch {
      // After some errors, such as a full disk, SQLite has already rolled back.
    }
    throw error;
  }
}
