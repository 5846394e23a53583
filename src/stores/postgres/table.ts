import { setTimeout as pause } from 'node:timers/promises';
import type { Decide, Write } from '../records/definition.js';
import type { Progress } from '../records/transaction.js';
import { expiryFor } from '../sql/expiry.js';
import { keysInPages } from '../sql/listing.js';
import { Sweeper, SweepRefusal, type Swept } from '../sql/sweeper.js';
import type { Connections } from './connections.js';
import { briefWaitMs, Contention, MAX_WAIT_MS } from './contention.js';
import { codeOf, INSUFFICIENT_PRIVILEGE, isBusy, isConnectionLost, READ_ONLY, UNDEFINED_TABLE } from './errors.js';
import type { Loan, TextRow } from './loan.js';
import { decodeKey, Statements } from './statements.js';

/** A server with no room for a connection says so at once. */
const BUSY_PAUSE_MS = 10;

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
  readonly #sweeper: Sweeper;
  readonly #contention = new Contention();

  constructor(connections: Connections, table: string, mayCreate: boolean, report: (problem: string) => void) {
    this.#connections = connections;
    this.#sql = new Statements(table);
    this.#mayCreate = mayCreate;
    this.#sweeper = new Sweeper((signal) => this.#sweep(signal), report);
  }

  /** Only connects, since a statement might wait for a lock. The first sweep or call creates the table. */
  async open(signal: AbortSignal): Promise<void> {
    try {
      await this.#connections.use(signal, undefined, async () => {});
    } catch (error) {
      if (!isBusy(error)) throw error;
    }
    this.#sweeper.sweepNow();
  }

  transact(keys: string[], decide: Decide, signal: AbortSignal, progress: Progress | undefined): Promise<void> {
    const timeoutMs = progress?.timeoutMs ?? Infinity;
    return this.#whenFree(signal, progress, async (loan) => {
      while (!(await this.#attempt(loan, keys, decide, timeoutMs))) {
        progress?.noteBusy('other processes keep adding the same keys');
        signal.throwIfAborted();
      }
    });
  }

  list(prefix: string): AsyncIterable<string> {
    return keysInPages(prefix, async (from, signal) => {
      const [rows] = await this.#whenFree(signal, undefined, (loan) => loan.query(this.#sql.page(from), MAX_WAIT_MS));
      return rows!.map(({ key }) => decodeKey(key!));
    });
  }

  close(): void {
    this.#sweeper.stop();
  }

  /** Returns false if another process made a row for one of the keys meanwhile. The next attempt will lock it. */
  async #attempt(loan: Loan, keys: readonly string[], decide: Decide, timeoutMs: number): Promise<boolean> {
    const result = await this.#lockAndRead(loan, keys, timeoutMs);
    const now = Number(result.now);
    const found = rowsIn(result.found);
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
    const { graceMs } = this.#contention;
    const isInTime = insertions.length === 0 || (await this.#insertAll(loan, insertions, graceMs));
    // A commit would wait for the disk even if it only let go of locks.
    if (isInTime && insertions.length + updates.length + deletions.length > 0) {
      await loan.commit(this.#sql.changeAndCommit(updates, deletions), graceMs);
      this.#sweeper.noteWrite();
    } else await loan.query('ROLLBACK', graceMs);
    return isInTime;
  }

  async #lockAndRead(loan: Loan, keys: readonly string[], timeoutMs: number): Promise<TextRow> {
    const { graceMs } = this.#contention;
    const sentAt = performance.now();
    const [rows] = await loan.query(this.#sql.lockAndRead(keys, graceMs || briefWaitMs(timeoutMs)), graceMs);
    this.#contention.noteReply(performance.now() - sentAt, timeoutMs);
    return rows![0]!;
  }

  async #insertAll(loan: Loan, insertions: readonly Write[], graceMs: number): Promise<boolean> {
    const [count] = await loan.query(this.#sql.insert(insertions), graceMs);
    return Number(count![0]!.added) === insertions.length;
  }

  async #sweep(signal: AbortSignal): Promise<Swept> {
    const [count, earliest] = await this.#withTable(signal, undefined, async (loan) => {
      try {
        return await loan.query(this.#sql.sweep());
      } catch (error) {
        const code = codeOf(error);
        if (isBusy(error) || isConnectionLost(error) || code === READ_ONLY || code === UNDEFINED_TABLE) throw error;
        const remedy = code === INSUFFICIENT_PRIVILEGE ? `. Run: ${this.#sql.grantDelete()}` : '';
        throw new SweepRefusal((error as Error).message + remedy);
      }
    });
    const { next } = earliest![0]!;
    return { deleted: Number(count![0]!.deleted), nextInMs: next ? Number(next) : undefined };
  }

  /** Work is tried again only when nothing can have been written. A lost commit is a failure. */
  async #whenFree<Result>(
    signal: AbortSignal,
    progress: Progress | undefined,
    work: (loan: Loan) => Promise<Result>,
  ): Promise<Result> {
    for (; ; await pause(Math.random() * BUSY_PAUSE_MS, undefined, { signal })) {
      try {
        return await this.#withTable(signal, progress, work);
      } catch (error) {
        if (!isBusy(error)) throw error;
        this.#contention.noteBusy();
        progress?.noteBusy((error as Error).message);
      }
    }
  }

  async #withTable<Result>(
    signal: AbortSignal,
    progress: Progress | undefined,
    work: (loan: Loan) => Promise<Result>,
  ): Promise<Result> {
    try {
      return await this.#connections.use(signal, progress, work);
    } catch (error) {
      if (codeOf(error) !== UNDEFINED_TABLE) throw error;
      if (!this.#mayCreate) throw this.#withSchema(error);
    }
    try {
      await this.#connections.use(signal, progress, (loan) => loan.query(this.#sql.create(), MAX_WAIT_MS));
    } catch (error) {
      throw codeOf(error) === INSUFFICIENT_PRIVILEGE ? this.#withSchema(error) : error;
    }
    return this.#connections.use(signal, progress, work);
  }

  #withSchema(error: unknown): Error {
    return new Error(`${(error as Error).message}. Create the table with: ${this.#sql.schema}`);
  }
}
