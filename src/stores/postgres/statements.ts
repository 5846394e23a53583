// Each string is one round trip. Several statements can travel together only as plain text, which also suits PgBouncer.
// So values are written into it, but only as digits, hex, and keys that `encodeKey` has made harmless.
import { KEYS_PER_PAGE } from '../sql/listing.js';
import { ROWS_PER_SWEEP } from '../sql/sweeper.js';
import { MAX_WAIT_MS } from './contention.js';
import type { Row } from './last-seen.js';

/** ASCII with no space, quote, backslash or brace, so it is safe in an array's literal and in any database's encoding. */
const encodeKey = (key: string): string => (/^[\w:./-]*$/.test(key) ? key : encodeURI(key).replaceAll("'", '%27'));
export const decodeKey = (key: string): string => (key.includes('%') ? decodeURIComponent(key) : key);

/** Of one item or more. */
const array = (items: readonly (string | number)[], type: string): string => `'{"${items.join('","')}"}'::${type}[]`;
const keyArray = (keys: readonly string[]): string => array(keys.map(encodeKey), 'text');
const epochMs = (time: string): string => `floor(extract(epoch FROM ${time}) * 1000)::bigint`;
const NOW = `${epochMs('clock_timestamp()')}::text AS now`;
const ROW_AS_TEXT = `concat_ws(' ', key, expires_at, encode(value, 'hex'))`;
const bytes = ({ hex }: Row): string => `E'\\\\x${hex}'`;

/** What becomes of one key's row. Undefined means none. */
export interface RowChange {
  readonly key: string;
  readonly before: Row | undefined;
  readonly after: Row | undefined;
}

function columnsOf(changes: readonly RowChange[]): [keys: string, values: string, expiries: string] {
  const keys = changes.map(({ key }) => key);
  const values = changes.map(({ after }) => after!.hex);
  const expiries = changes.map(({ after }) => after!.expiry);
  return [keyArray(keys), array(values, 'text'), array(expiries, 'bigint')];
}

const givenRows = (keys: string, values: string, expiries: string): string =>
  `unnest(${keys}::text[], ${values}::text[], ${expiries}::bigint[]) AS given (key, value, expiry)`;
const update = (table: string, rows: string): string =>
  `UPDATE ${table} stored SET value = decode(given.value, 'hex'), expires_at = expiry FROM ${rows} WHERE stored.key = given.key`;

/** The statements that may be prepared. Each takes literals, or the placeholders for them. */
const FREQUENT = {
  readOne: (table, key) => `SELECT (SELECT ${ROW_AS_TEXT} FROM ${table} WHERE key = ${key}) AS found, ${NOW}`,
  addOne: (table, key, value, expiry, now) =>
    `INSERT INTO ${table} AS stored (key, value, expires_at) VALUES (${key}, ${value}, ${expiry})
      ON CONFLICT (key) DO UPDATE SET value = excluded.value, expires_at = excluded.expires_at
      WHERE stored.expires_at <= ${now} RETURNING ${NOW}`,
  swapOne: (table, key, value, expiry, seen) =>
    `UPDATE ${table} SET value = ${value}, expires_at = ${expiry} WHERE key = ${key} AND value = ${seen} RETURNING ${NOW}`,
  swapAll: (table, keys, values, expiries, seen) =>
    `WITH swapped AS (
      ${update(table, givenRows(keys, values, expiries))} AND cardinality(${keys}::text[]) = (
        SELECT count(*) FROM (
          SELECT FROM unnest(${keys}::text[], ${seen}::text[]) AS seen (key, value) JOIN ${table} held USING (key)
          WHERE held.value = decode(seen.value, 'hex') FOR UPDATE OF held SKIP LOCKED
        ) unchanged
      ) RETURNING 1
    ) SELECT ${NOW} FROM swapped LIMIT 1`,
} satisfies Record<string, (table: string, ...values: string[]) => string>;

// A table that was small when it was last analysed would be read whole, and a bitmap scan's rows would need sorting.
const BY_INDEX = `SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off;
  SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off;`;
// The server ends the transaction of a frozen process, and stops waiting on behalf of one that has given up.
const begin = (waitMs: number): string => `BEGIN ISOLATION LEVEL READ COMMITTED;
  SET LOCAL idle_in_transaction_session_timeout = 1000; SET LOCAL lock_timeout = ${waitMs}; ${BY_INDEX}`;
const BEGIN = begin(MAX_WAIT_MS);
const loneRow = (waitMs: number): string => `SET LOCAL lock_timeout = ${waitMs}; SET LOCAL enable_seqscan = off; `;

/** The SQL for one table. Results are text, whatever type parsers the user's pool has. */
export class Statements {
  readonly schema: string;
  readonly #table: string;

  constructor(table: string) {
    const parts = table.split('.');
    this.#table = parts.map((part) => `"${part}"`).join('.');
    this.schema =
      `CREATE TABLE IF NOT EXISTS ${this.#table} ` +
      '(key text COLLATE "C" PRIMARY KEY, value bytea NOT NULL, expires_at bigint NOT NULL) WITH (fillfactor = 70); ' +
      `CREATE INDEX IF NOT EXISTS "${parts.at(-1)}_expires_at" ON ${this.#table} (expires_at);`;
  }

  grantDelete(): string {
    return `GRANT DELETE ON ${this.#table} TO <role>`;
  }

  /** IF NOT EXISTS alone fails when two processes run it at once. */
  create(): string {
    return `${BEGIN} SELECT pg_advisory_xact_lock(hashtext('sluicegate: create table')); ${this.schema} COMMIT`;
  }

  /** Returns what `lockAndRead` does, for one key and with no lock. */
  read(key: string, waitMs: number, isPrepared: boolean): string {
    return loneRow(waitMs) + this.#run('readOne', [`'${encodeKey(key)}'`], isPrepared);
  }

  /**
   * Locks the rows that exist, in one fixed order. Returns the key, expiry and value of each, all in one text with
   * spaces between, and the time at which every lock was held.
   */
  lockAndRead(keys: readonly string[], waitMs: number): string {
    // A lock timeout starts again each time that a row changes hands.
    return `${begin(waitMs)} SET LOCAL statement_timeout = ${waitMs};
      SELECT string_agg(${ROW_AS_TEXT}, ' ') AS found,
        ${NOW}
      FROM (SELECT * FROM ${this.#table} WHERE key = ANY (${keyArray(keys)}) ORDER BY key FOR UPDATE) locked`;
  }

  /**
   * Returns how many rows it added, which is too few if another process was first. An insert waits only for those that
   * are inserting in the same order or have finished inserting, so it cannot deadlock.
   */
  insert(changes: readonly RowChange[]): string {
    return `WITH added AS (
        INSERT INTO ${this.#table} (key, value, expires_at)
          SELECT key, decode(value, 'hex'), expiry FROM ${givenRows(...columnsOf(changes))} ORDER BY key COLLATE "C"
          ON CONFLICT DO NOTHING RETURNING 1
      ) SELECT count(*)::text AS added FROM added`;
  }

  /** Updates and deletes rows that are locked. */
  changeAndCommit(changes: readonly RowChange[]): string {
    const updates = changes.filter(({ before, after }) => before && after);
    const deletions = changes.filter(({ after }) => !after).map(({ key }) => key);
    const deletion = deletions.length > 0 ? `DELETE FROM ${this.#table} WHERE key = ANY (${keyArray(deletions)});` : '';
    return `${updates.length > 0 ? `${update(this.#table, givenRows(...columnsOf(updates)))};` : ''} ${deletion} COMMIT`;
  }

  /**
   * Makes all the changes if every row is still as it was, and then returns the time. Only a lone row may be new, or
   * replace one that has expired.
   */
  swap(changes: readonly RowChange[], now: number, waitMs: number, isPrepared: boolean): string {
    if (changes.length > 1) {
      const seen = array(
        changes.map(({ before }) => before!.hex),
        'text',
      );
      return `SET LOCAL lock_timeout = ${waitMs}; ${BY_INDEX} ${this.#run('swapAll', [...columnsOf(changes), seen], isPrepared)}`;
    }
    const { key, before, after } = changes[0]!;
    const row = [`'${encodeKey(key)}'`, bytes(after!), `${after!.expiry}`];
    return (
      loneRow(waitMs) +
      (before
        ? this.#run('swapOne', [...row, bytes(before)], isPrepared)
        : this.#run('addOne', [...row, `${now}`], isPrepared))
    );
  }

  prepare(waitMs: number): string {
    const statements = Object.entries(FREQUENT).map(
      ([name, text]) => `PREPARE ${name} AS ${text(this.#table, '$1', '$2', '$3', '$4')}`,
    );
    return `SET LOCAL lock_timeout = ${waitMs}; ${statements.join('; ')}`;
  }

  /** A sweep skips locked rows, so it never waits for a call. */
  sweep(): string {
    const now = epochMs('now()');
    return `${BEGIN}
      WITH deleted AS (
        DELETE FROM ${this.#table} WHERE key = ANY (ARRAY (
          SELECT key FROM ${this.#table} WHERE expires_at <= ${now}
          ORDER BY expires_at LIMIT ${ROWS_PER_SWEEP} FOR UPDATE SKIP LOCKED
        )) RETURNING 1
      ) SELECT count(*)::text AS deleted FROM deleted;
      SELECT (min(expires_at) - ${now})::text AS next FROM ${this.#table};
      COMMIT`;
  }

  page(from: string): string {
    return `${BEGIN}
      SELECT key FROM ${this.#table} WHERE key >= '${encodeKey(from)}' ORDER BY key LIMIT ${KEYS_PER_PAGE};
      COMMIT`;
  }

  #run(name: keyof typeof FREQUENT, values: readonly string[], isPrepared: boolean): string {
    const text: (table: string, ...values: string[]) => string = FREQUENT[name];
    return isPrepared ? `EXECUTE ${name} (${values.join(', ')})` : text(this.#table, ...values);
  }
}
