// Each statement here is one round trip. Several statements can travel together only as plain text, which also suits PgBouncer.
import { KEYS_PER_PAGE } from '../sql/listing.js';
import { ROWS_PER_SWEEP } from '../sql/sweeper.js';
import { MAX_WAIT_MS } from './contention.js';
import type { Row } from './last-seen.js';
import type { NamedStatement } from './loan.js';
import { LITERALS, PARAMETERS, type ValueEncoding } from './values.js';

const epochMs = (time: string): string => `floor(date_part('epoch', ${time}) * 1000)::bigint`;
const NOW = `${epochMs('clock_timestamp()')}::text AS now`;
const ROW_AS_TEXT = `concat_ws(' ', key, expires_at, encode(value, 'hex'))`;

/** What becomes of one key's row. Undefined means none. */
export interface RowChange {
  readonly key: string;
  readonly before: Row | undefined;
  readonly after: Row | undefined;
}

/** How a frequent statement travels: by name on a connection that is ready for that, or else whole. */
export interface Delivery {
  /** The longest that the server may wait for a lock. */
  readonly waitMs: number;
  readonly isNamed: boolean;
}

/** The keys, the records to write, and their expiries. */
function columnsOf<Value>(changes: readonly RowChange[], as: ValueEncoding<Value>): Value[] {
  return [
    as.keys(changes.map(({ key }) => key)),
    as.records(changes.map(({ before, after }) => (after === before ? undefined : after?.record))),
    as.integers(changes.map(({ after }) => after?.expiry ?? 0)),
  ];
}

function givenRows(changes: readonly RowChange[]): string {
  const [keys, values, expiries] = columnsOf(changes, LITERALS);
  return `unnest(${keys}::text[], ${values}::bytea[], ${expiries}::bigint[]) AS given (key, value, expiry)`;
}

const encodingFor = ({ isNamed }: Delivery): ValueEncoding<string | Buffer> => (isNamed ? PARAMETERS : LITERALS);

const insertInto = (table: string): string => `INSERT INTO ${table} AS stored (key, value, expires_at)`;
const OR_REPLACE = 'ON CONFLICT (key) DO UPDATE SET value = excluded.value, expires_at = excluded.expires_at';

/** The statements that may be named. Each takes literals, or the placeholders for them. */
const FREQUENT = {
  readOne: (table, key) => `SELECT (SELECT ${ROW_AS_TEXT} FROM ${table} WHERE key = ${key}) AS found, ${NOW}`,
  readAll: (table, keys) =>
    `SELECT string_agg(${ROW_AS_TEXT}, ' ') AS found, ${NOW} FROM ${table} WHERE key = ANY (${keys}::text[])`,
  addOne: (table, key, value, expiry, now) =>
    `${insertInto(table)} VALUES (${key}, ${value}, ${expiry})
      ${OR_REPLACE} WHERE stored.expires_at <= ${now} RETURNING ${NOW}`,
  swapOne: (table, key, value, expiry, seen) =>
    `UPDATE ${table} SET value = ${value}, expires_at = ${expiry}
      WHERE key = ${key} AND value = ${seen} RETURNING ${NOW}`,
  // No join with the table, not even to update it: a plan that was made while it was small would go on reading it whole.
  swapAll: (table, keys, values, expiries, seen) =>
    `WITH checked AS (
      SELECT key, value, expiry, EXISTS (
        SELECT FROM ${table} held WHERE held.key = given.key AND held.value = seen FOR UPDATE SKIP LOCKED
      ) AS is_held
      FROM unnest(${keys}::text[], ${values}::bytea[], ${expiries}::bigint[], ${seen}::bytea[])
        AS given (key, value, expiry, seen)
    ), unchanged AS (
      SELECT FROM checked HAVING every(is_held)
    ), replaced AS (
      ${insertInto(table)} SELECT key, value, expiry FROM checked, unchanged WHERE value IS NOT NULL ${OR_REPLACE}
    ) SELECT ${NOW} FROM unchanged`,
} satisfies Record<string, (table: string, ...values: string[]) => string>;

type FrequentName = keyof typeof FREQUENT;

// A table that was small when it was last analysed would be read whole, and a bitmap scan's rows would need sorting.
const BY_INDEX = `SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off;
  SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off;`;
// The server ends the transaction of a frozen process, and stops waiting on behalf of one that has given up.
const begin = (waitMs: number): string => `BEGIN ISOLATION LEVEL READ COMMITTED;
  SET LOCAL idle_in_transaction_session_timeout = 1000; SET LOCAL lock_timeout = ${waitMs}; ${BY_INDEX}`;
const BEGIN = begin(MAX_WAIT_MS);

/**
 * Sets for good what named statements need, of the settings that the server has, and returns a row for each. It sets
 * none behind a pooler, which makes up the process id that it gives at login.
 */
export const sessionSettings = (processId: number, waitMs: number): string =>
  `SELECT set_config(name, wanted, false) FROM (
    VALUES ('lock_timeout', '${waitMs}'), ('enable_seqscan', 'off'), ('plan_cache_mode', 'force_generic_plan')
  ) AS settings (name, wanted) WHERE pg_backend_pid() = ${processId} AND current_setting(name, true) IS NOT NULL`;

/** The SQL for one table. Results are text, whatever type parsers the user's pool has. */
export class Statements {
  readonly schema: string;
  readonly #table: string;
  readonly #namedTexts: Partial<Record<FrequentName, string>> = {};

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

  /** Returns what `lockAndRead` does, with no lock. */
  read(keys: readonly string[], delivery: Delivery): string | NamedStatement {
    const as = encodingFor(delivery);
    return keys.length > 1
      ? this.#frequent('readAll', [as.keys(keys)], delivery)
      : this.#frequent('readOne', [as.key(keys[0]!)], delivery);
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
      FROM (SELECT * FROM ${this.#table} WHERE key = ANY (${LITERALS.keys(keys)}) ORDER BY key FOR UPDATE) locked`;
  }

  /**
   * Returns how many rows it added, which is too few if another process was first. An insert waits only for those that
   * are inserting in the same order or have finished inserting, so it cannot deadlock.
   */
  insert(changes: readonly RowChange[]): string {
    return `WITH added AS (
        ${insertInto(this.#table)}
          SELECT key, value, expiry FROM ${givenRows(changes)} ORDER BY key COLLATE "C"
          ON CONFLICT DO NOTHING RETURNING 1
      ) SELECT count(*)::text AS added FROM added`;
  }

  /** Updates and deletes rows that are locked. */
  changeAndCommit(changes: readonly RowChange[]): string {
    const updates = changes.filter(({ before, after }) => before && after);
    const deletions = changes.filter(({ after }) => !after).map(({ key }) => key);
    const deletion =
      deletions.length > 0 ? `DELETE FROM ${this.#table} WHERE key = ANY (${LITERALS.keys(deletions)});` : '';
    if (updates.length === 0) return `${deletion} COMMIT`;
    return `UPDATE ${this.#table} stored SET value = given.value, expires_at = expiry
      FROM ${givenRows(updates)} WHERE stored.key = given.key; ${deletion} COMMIT`;
  }

  /**
   * Makes all the changes if every row is still as it was, and then returns the time. It deletes nothing, and of several
   * rows some may stay as they are. Only a lone row may be new, or replace one that has expired by `now`.
   */
  swap(changes: readonly RowChange[], now: number, delivery: Delivery): string | NamedStatement {
    const as = encodingFor(delivery);
    if (changes.length > 1) {
      const seen = as.records(changes.map(({ before }) => before!.record));
      return this.#frequent('swapAll', [...columnsOf(changes, as), seen], delivery);
    }
    const { key, before, after } = changes[0]!;
    const condition = before ? as.record(before.record) : as.integer(now);
    const values = [as.key(key), as.record(after!.record), as.integer(after!.expiry), condition];
    return this.#frequent(before ? 'swapOne' : 'addOne', values, delivery);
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
      SELECT key FROM ${this.#table} WHERE key >= ${LITERALS.key(from)} ORDER BY key LIMIT ${KEYS_PER_PAGE};
      COMMIT`;
  }

  #frequent(name: FrequentName, values: (string | Buffer)[], { waitMs, isNamed }: Delivery): string | NamedStatement {
    const textOf: (table: string, ...values: string[]) => string = FREQUENT[name];
    if (!isNamed) {
      const text = textOf(this.#table, ...values.map(String));
      return `SET LOCAL lock_timeout = ${waitMs}; SET LOCAL enable_seqscan = off; ${text}`;
    }
    this.#namedTexts[name] ??= textOf(this.#table, ...values.map((_, i) => `$${i + 1}`));
    return { name, text: this.#namedTexts[name], values };
  }
}
