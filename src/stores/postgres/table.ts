import type { Decide, Write } from '../records/definition.js';
import { expiryFor } from '../sql/expiry.js';
import { keysInPages } from '../sql/listing.js';
import { Sweeper, type Swept } from '../sql/sweeper.js';
import type { Connections, Query } from './connections.js';
import { decodeKey, Statements } from './statements.js';

const UNDEFINED_TABLE = '42P01';
const INSUFFICIENT_PRIVILEGE = '42501';
/** After a lock timeout, a deadlock with another program, or too long a pause in this process, nothing was written. */
const ROLLED_BACK = ['55P03', '40P01', '25P03'];

const codeOf = (error: unknown): string => String((error as { code?: string }).code);

function rowsIn(text: string | undefined): Map<string, { expiry: number; value: Uint8Array }> {
  const rows = new Map();
  const fields = text?.split(' ') ?? [];
  for (let i = 0; i < fields.length; i += 3) {
    rows.set(decodeKey(fields[i]!), { expiry: Number(fields[i + 1]), value: Buffer.from(fields[i + 2]!, 'hex') });
  }
  return rows;
}

/** The records in one PostgreSQL table. */
export class PostgresTable {
  readonly #connections: Connections;
  readonly #sql: Statements;
  readonly #mayCreate: boolean;
  readonly #sweeper = new Sweeper((signal) => this.#sweep(signal));

  constructor(connections: Connections, table: string, mayCreate: boolean) {
    this.#connections = connections;
    this.#sql = new Statements(table);
    this.#mayCreate = mayCreate;
  }

  async open(signal: AbortSignal): Promise<void> {
    await this.#run(signal, (query) => query(this.#sql.checkColumns()));
    this.#sweeper.sweepNow();
  }

  transact(keys: string[], decide: Decide, signal: AbortSignal): Promise<void> {
    return this.#run(signal, async (query) => {
      while (!(await this.#attempt(query, keys, decide))) signal.throwIfAborted();
    });
  }

  list(prefix: string): AsyncIterable<string> {
    return keysInPages(prefix, async (from, signal) => {
      const [rows] = await this.#run(signal, (query) => query(this.#sql.page(from)));
      return rows!.map(({ key }) => decodeKey(key!));
    });
  }

  close(): void {
    this.#sweeper.stop();
  }

  /** Returns false if another process made a row for one of the keys meanwhile. The next attempt will lock it. */
  async #attempt(query: Query, keys: readonly string[], decide: Decide): Promise<boolean> {
    const [result] = await query(this.#sql.lockAndRead(keys));
    const now = Number(result![0]!.now);
    const found = rowsIn(result![0]!.found);
    const records = keys.map((key) => found.get(key)?.value);
    const insertions: Write[] = [];
    const updates: Write[] = [];
    const deletions: string[] = [];
    for (const { key, value, expiresAt } of decide(records, now)) {
      const row = found.get(key);
      if (row && value) updates.push({ key, value, expiresAt: expiryFor(expiresAt, row.expiry, now) });
      else if (value) insertions.push({ key, value, expiresAt });
      else if (row) deletions.push(key);
    }
    const isInTime = insertions.length === 0 || (await this.#insertAll(query, insertions));
    // A commit would wait for the disk even if it only let go of locks.
    const isCommitted = isInTime && insertions.length + updates.length + deletions.length > 0;
    await query(isCommitted ? this.#sql.changeAndCommit(updates, deletions) : 'ROLLBACK');
    if (isCommitted) this.#sweeper.noteWrite();
    return isInTime;
  }

  async #insertAll(query: Query, insertions: readonly Write[]): Promise<boolean> {
    const [count] = await query(this.#sql.insert(insertions));
    return Number(count![0]!.added) === insertions.length;
  }

  async #sweep(signal: AbortSignal): Promise<Swept> {
    const [count, earliest] = await this.#connections.use(signal, (query) => query(this.#sql.sweep()));
    const { next } = earliest![0]!;
    return { deleted: Number(count![0]!.deleted), nextInMs: next ? Number(next) : undefined };
  }

  /** Work is tried again only when the server says that nothing was written. A lost commit is a failure. */
  async #run<Result>(signal: AbortSignal, work: (query: Query) => Promise<Result>): Promise<Result> {
    for (let hasCreated = false; ; signal.throwIfAborted()) {
      try {
        return await this.#connections.use(signal, work);
      } catch (error) {
        if (ROLLED_BACK.includes(codeOf(error))) continue;
        if (codeOf(error) !== UNDEFINED_TABLE || hasCreated) throw error;
        if (!this.#mayCreate) throw this.#withSchema(error);
        await this.#create(signal);
        hasCreated = true;
      }
    }
  }

  async #create(signal: AbortSignal): Promise<void> {
    try {
      await this.#connections.use(signal, (query) => query(this.#sql.create()));
    } catch (error) {
      throw codeOf(error) === INSUFFICIENT_PRIVILEGE ? this.#withSchema(error) : error;
    }
  }

  #withSchema(error: unknown): Error {
    return new Error(`${(error as Error).message}. Create the table with: ${this.#sql.schema}`);
  }
}
