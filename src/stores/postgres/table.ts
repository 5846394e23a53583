import { setTimeout as pause } from 'node:timers/promises';
import type { StopSignal } from '../records/aborter.js';
import type { Decide } from '../records/definition.js';
import type { Progress } from '../records/transaction.js';
import { keysInPages } from '../sql/listing.js';
import { Sweeper, SweepRefusal, type Swept } from '../sql/sweeper.js';
import type { Connections } from './connections.js';
import { LockWaits, MAX_WAIT_MS } from './contention.js';
import { codeOf, INSUFFICIENT_PRIVILEGE, isBusy, isConnectionLost, READ_ONLY, UNDEFINED_TABLE } from './errors.js';
import type { Loan } from './loan.js';
import { Preparer } from './plans.js';
import { Statements } from './statements.js';
import { decodeKey } from './values.js';
import { RowWriter } from './writer.js';

/** A server with no room for a connection says so at once. */
const BUSY_PAUSE_MS = 10;

export interface TableSettings {
  readonly name: string;
  readonly mayCreate: boolean;
  readonly mayPrepare: boolean;
  report(problem: string): void;
}

/** The records in one PostgreSQL table. */
export class PostgresTable {
  readonly #connections: Connections;
  readonly #sql: Statements;
  readonly #mayCreate: boolean;
  readonly #sweeper: Sweeper;
  readonly #contention = new LockWaits();
  readonly #writer: RowWriter;

  constructor(connections: Connections, { name, mayCreate, mayPrepare, report }: TableSettings) {
    this.#connections = connections;
    this.#sql = new Statements(name);
    this.#mayCreate = mayCreate;
    this.#writer = new RowWriter(this.#sql, this.#contention, mayPrepare ? new Preparer() : undefined);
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

  transact(keys: string[], decide: Decide, signal: StopSignal, progress: Progress | undefined): Promise<void> {
    const timeoutMs = progress?.timeoutMs ?? Infinity;
    return this.#whenFree(signal, progress, async (loan) => {
      for (; ; signal.throwIfAborted()) {
        const attempt = await this.#writer.attempt(loan, keys, decide, timeoutMs);
        if (attempt === 'written') this.#sweeper.noteWrite();
        if (attempt !== 'raced') return;
        progress?.noteBusy('other processes keep adding the same keys');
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
    signal: StopSignal,
    progress: Progress | undefined,
    work: (loan: Loan) => Promise<Result>,
  ): Promise<Result> {
    for (; ; signal.throwIfAborted()) {
      try {
        return await this.#withTable(signal, progress, work);
      } catch (error) {
        if (!isBusy(error)) throw error;
        this.#contention.noteBusy();
        progress?.noteBusy((error as Error).message);
      }
      await pause(Math.random() * BUSY_PAUSE_MS);
    }
  }

  async #withTable<Result>(
    signal: StopSignal,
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
