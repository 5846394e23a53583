import type { Batch, Call } from '../remote/batch.js';
import type { KeyedCall } from './whole-records.js';

// A burst waits here, and not in the database's connection pool with its deadline running.
const MAX_RUNNING_LARGE = 4;
const MAX_RUNNING_SMALL = 64;
/** A transaction is large if it can take a whole batch. */
const LARGE_KEYS = 256;
/** Enough to keep both this process and the database at work. */
const MAX_RUNNING_UNFILLED = 2;
const FILLED_KEYS = 128;

export interface QueuedCall extends KeyedCall {
  readonly call: Call;
  readonly batch: Batch;
  /** Called when its transaction ends, with why that failed if it did. */
  done(call: Call, failure?: { cause: unknown }): void;
}

/** Resolves, once the transaction has committed, to a function that answers its calls. */
type Run = (transaction: Transaction) => Promise<() => void>;

export class Transaction {
  readonly calls: QueuedCall[] = [];
  /** Each once. */
  readonly keys: string[] = [];
  readonly aborter = new AbortController();
  isStarted = false;
}

/**
 * Packs calls into transactions. A key is in one transaction at a time, so its calls keep their order, a process never
 * races with itself, and all that wait for a busy key share its next transaction.
 */
export class TransactionQueue {
  readonly #maxKeys: number;
  readonly #run: Run;
  readonly #running = new Set<Transaction>();
  readonly #holders = new Map<string, Transaction>();
  #waiting: QueuedCall[] = [];

  constructor(maxKeys: number, run: Run) {
    this.#maxKeys = maxKeys;
    this.#run = run;
  }

  add(calls: readonly QueuedCall[]): void {
    this.#waiting.push(...calls);
    this.#startWaiting();
  }

  /** Frees the keys of transactions whose calls have all timed out. They may never end. */
  abandonUnwanted(): void {
    for (const transaction of this.#running) {
      if (transaction.calls.every(({ call }) => call.isAnswered)) this.#abandon(transaction);
    }
    this.#startWaiting();
  }

  abandonAll(): void {
    this.#waiting = [];
    for (const transaction of this.#running) this.#abandon(transaction);
  }

  #maxRunning(): number {
    if (this.#maxKeys < LARGE_KEYS) return MAX_RUNNING_SMALL;
    // Under load, calls that would make a small transaction wait to join the next, since each has a fixed cost.
    const isWorthWaiting = this.#holders.size >= FILLED_KEYS && this.#waiting.length < FILLED_KEYS;
    return isWorthWaiting ? MAX_RUNNING_UNFILLED : MAX_RUNNING_LARGE;
  }

  #startWaiting(): void {
    const maxRunning = this.#maxRunning();
    const fresh: Transaction[] = [];
    const keysAwaited = new Set<string>();
    this.#waiting = this.#waiting.filter((queued) => {
      if (queued.call.isAnswered) queued.done(queued.call);
      else if (queued.keys.some((key) => keysAwaited.has(key)) || !this.#place(queued, fresh, maxRunning)) {
        for (const key of queued.keys) keysAwaited.add(key);
        return true;
      }
      return false;
    });
    for (const transaction of fresh) transaction.isStarted = true;
    for (const transaction of fresh) this.#start(transaction);
  }

  /** Returns false if the call has to wait. */
  #place(queued: QueuedCall, fresh: Transaction[], maxRunning: number): boolean {
    let holder: Transaction | undefined;
    const freeKeys: string[] = [];
    for (const key of queued.keys.length > 1 ? new Set(queued.keys) : queued.keys) {
      const found = this.#holders.get(key);
      if (!found) freeKeys.push(key);
      else if (found.isStarted || (holder && holder !== found)) return false;
      else holder = found;
    }
    let transaction = holder ?? fresh.at(-1);
    if (!transaction || transaction.keys.length + freeKeys.length > this.#maxKeys) {
      if (holder || this.#running.size >= maxRunning) return false;
      transaction = new Transaction();
      fresh.push(transaction);
      this.#running.add(transaction);
    }
    transaction.calls.push(queued);
    for (const key of freeKeys) {
      transaction.keys.push(key);
      this.#holders.set(key, transaction);
    }
    return true;
  }

  #start(transaction: Transaction): void {
    this.#run(transaction).then(
      (answerCalls) => {
        // The store is answering, so the time spent behind other calls is no part of a deadline.
        for (const { batch } of this.#waiting) batch.waitedMs = 0;
        this.#end(transaction);
        answerCalls();
      },
      (cause) => this.#end(transaction, { cause }),
    );
  }

  #end(transaction: Transaction, failure?: { cause: unknown }): void {
    this.#release(transaction, failure);
    // After the lane's next flush. Else the few that waited for these keys would take a transaction to themselves.
    if (this.#waiting.length > 0) setImmediate(() => setImmediate(() => this.#startWaiting()));
  }

  #abandon(transaction: Transaction): void {
    transaction.aborter.abort();
    this.#release(transaction, { cause: 'no reply in time' });
  }

  #release(transaction: Transaction, failure: { cause: unknown } | undefined): void {
    if (!this.#running.delete(transaction)) return;
    for (const key of transaction.keys) this.#holders.delete(key);
    for (const queued of transaction.calls) queued.done(queued.call, failure);
  }
}
