import { afterThisTurn } from '../../common/timers.js';
import type { Charge } from '../../model/charge.js';
import { StoreError } from '../../model/outcome.js';
import type { Call, CallBatch, Link, Transport } from '../remote/batch.js';
import type { Health } from '../remote/health.js';
import { isWanted, type ProgressListener, QueuedCall, Transaction } from './transaction.js';
import { outcomeOf, workOf } from './whole-records.js';

// A burst waits here, and not in the database's connection pool with its deadline running.
const MAX_RUNNING_LARGE = 4;
const MAX_RUNNING_SMALL = 64;
/** A transaction is large if it can take a whole batch. */
const LARGE_KEYS = 256;
/** Enough to keep both this process and the database at work. */
const MAX_RUNNING_UNFILLED = 2;
const FILLED_KEYS = 128;
/** How long a call waits for a busy store, unless its timeout is longer. It outlasts a frozen process's lock on PostgreSQL. */
const MAX_BUSY_MS = 1500;
const NO_DECISION = 'transact ended without a decision. It must call decide(records) before it resolves.';

/** How one kind of store runs transactions. */
export interface QueueSettings extends Pick<Transport, 'link' | 'maxBatchWork' | 'maxBatchesInFlight'> {
  readonly maxKeys: number;
  /** Default: few enough for a pool of connections. */
  readonly maxRunning?: number;
  keyOf(charge: Charge): string;
  /** Reads the transaction's keys, calls its `decide`, and writes the result. */
  run(transaction: Transaction): unknown;
}

/**
 * Packs calls into transactions. A key is in one transaction at a time, so its calls keep their order, a process never
 * races with itself, and all the calls that wait for a busy key are decided on its next read.
 */
export class TransactionQueue implements Transport, ProgressListener {
  readonly link: Link;
  readonly maxBatchWork: number;
  readonly maxBatchesInFlight: number;
  readonly workOf = workOf;
  readonly #settings: QueueSettings;
  readonly #health: Health;
  #running = 0;
  #holders = new Map<string, Transaction>();
  #waiting: QueuedCall[] = [];
  #waitingBatches: readonly CallBatch[] = [];
  /** Until when a running transaction may be silent, and so keep others waiting. */
  #graceEndsAt = 0;
  #isStartDue = false;

  constructor(settings: QueueSettings, health: Health) {
    this.link = settings.link;
    this.maxBatchWork = settings.maxBatchWork;
    this.maxBatchesInFlight = settings.maxBatchesInFlight;
    this.#settings = settings;
    this.#health = health;
  }

  async send(batch: CallBatch): Promise<void> {
    // The lane withdraws just before it answers the calls that are overdue.
    batch.withdrawable.push({ withdraw: () => queueMicrotask(() => this.#abandonUnwanted()) });
    const failures = new Map<Call, unknown>();
    await new Promise<void>((resolve) => {
      let left = batch.calls.length;
      const done: QueuedCall['done'] = (call, failure) => {
        if (failure) failures.set(call, failure.cause);
        if (--left === 0) resolve();
      };
      for (const call of batch.calls) {
        const keys = call.charges.map(this.#settings.keyOf);
        this.#waiting.push(new QueuedCall(call, batch, keys, done));
      }
      this.#startWaiting();
    });
    if (failures.size === batch.calls.length) throw failures.get(batch.calls[0]!);
    for (const [call, cause] of failures) call.answer(this.#health.callFailure(cause));
  }

  noteProgress(graceMs: number): void {
    if (graceMs > 0) this.#graceEndsAt = Math.max(this.#graceEndsAt, performance.now() + graceMs);
    for (const batch of this.#waitingBatches) batch.restartDeadline(graceMs);
  }

  noteBusy(transaction: Transaction, reason: string): void {
    if (transaction.stage === 'over') return;
    // A follower that has been decided belongs to a transaction, which may be writing.
    const unwritten = [...transaction.calls, ...this.#waiting.filter(({ tries }) => tries === 0)];
    const overdue = unwritten.filter(
      (queued) => isWanted(queued) && queued.batch.ageMs >= Math.max(MAX_BUSY_MS, queued.call.timeoutMs),
    );
    if (overdue.length === 0) return;
    const error = new StoreError(`${this.#health.name}: it is busy: ${reason}`, { overloaded: true });
    this.#health.callFailed(error);
    for (const { call } of overdue) call.answer(error);
    if (transaction.calls.some(isWanted)) return;
    transaction.aborter?.abort();
    this.#end(transaction);
  }

  close(): void {
    this.#waiting = [];
    for (const transaction of this.#holders.values()) this.#abandon(transaction);
  }

  /** Frees the keys of transactions whose calls have all timed out, since those transactions may never end. */
  #abandonUnwanted(): void {
    for (const transaction of this.#holders.values()) {
      if (!transaction.calls.some(isWanted)) this.#abandon(transaction);
    }
    this.#startWaiting();
  }

  #maxRunning(): number {
    if (this.#settings.maxKeys < LARGE_KEYS) return MAX_RUNNING_SMALL;
    // Under load, calls that would make a small transaction wait to join the next, since each has a fixed cost.
    const isWorthWaiting = this.#holders.size >= FILLED_KEYS && this.#waiting.length < FILLED_KEYS;
    return isWorthWaiting ? MAX_RUNNING_UNFILLED : MAX_RUNNING_LARGE;
  }

  #startWaiting(): void {
    const maxRunning = this.#settings.maxRunning ?? this.#maxRunning();
    const fresh: Transaction[] = [];
    const keysAwaited = new Set<string>();
    const isAwaited = (key: string): boolean => keysAwaited.size > 0 && keysAwaited.has(key);
    const mustWait = (queued: QueuedCall): boolean => {
      // A follower that has been decided has joined its transaction.
      if (queued.tries > 0) return false;
      if (queued.call.isAnswered) {
        queued.done(queued.call);
        return false;
      }
      if (queued.follows?.stage === 'running') return true;
      if (!queued.keys.some(isAwaited) && this.#place(queued, fresh, maxRunning)) {
        return queued.follows !== undefined;
      }
      for (const key of queued.keys) keysAwaited.add(key);
      return true;
    };
    this.#waiting = this.#waiting.filter(mustWait);
    // A batch's calls wait side by side.
    this.#waitingBatches = this.#waiting.map(({ batch }) => batch).filter((batch, i, all) => batch !== all[i - 1]);
    const graceMs = this.#waiting.length > 0 ? this.#graceEndsAt - performance.now() : 0;
    if (graceMs > 0) for (const batch of this.#waitingBatches) batch.restartDeadline(graceMs);
    for (const transaction of fresh) transaction.stage = 'running';
    for (const transaction of fresh) this.#start(transaction);
  }

  /** Puts the call in a fresh transaction, or among a started one's followers. Returns false if neither can take it. */
  #place(queued: QueuedCall, fresh: Transaction[], maxRunning: number): boolean {
    let holder: Transaction | undefined;
    for (const key of queued.keys) {
      const found = this.#holders.get(key);
      if (found && holder && holder !== found) return false;
      holder ??= found;
    }
    const keys = queued.keys.length > 1 ? [...new Set(queued.keys)] : queued.keys;
    const freeKeys = holder ? keys.filter((key) => !this.#holders.has(key)) : keys;
    queued.follows = undefined;
    if (holder?.stage === 'running') {
      if (freeKeys.length > 0) return false;
      queued.follows = holder;
      holder.followers.push(queued);
      return true;
    }
    let transaction = holder ?? fresh[fresh.length - 1];
    if (transaction && transaction.keys.length + freeKeys.length <= this.#settings.maxKeys) {
      transaction.calls.push(queued);
      for (const key of freeKeys) transaction.keys.push(key);
    } else {
      if (holder || this.#running >= maxRunning) return false;
      transaction = new Transaction([queued], freeKeys.slice(), this);
      fresh.push(transaction);
      this.#running++;
    }
    for (const key of freeKeys) this.#holders.set(key, transaction);
    return true;
  }

  async #start(transaction: Transaction): Promise<void> {
    try {
      await this.#settings.run(transaction);
      if (!transaction.decided) throw new Error(NO_DECISION);
    } catch (cause) {
      return this.#end(transaction, { cause });
    }
    // The store is answering, so the time spent behind other calls is no part of a deadline.
    this.noteProgress(0);
    this.#end(transaction);
    const { calls, decisions } = transaction.decided;
    for (let i = 0; i < calls.length; i++) calls[i]!.call.answer(outcomeOf(decisions[i], this.#health));
  }

  #end(transaction: Transaction, failure?: { cause: unknown }): void {
    this.#release(transaction, failure);
    if (this.#waiting.length === 0 || this.#isStartDue) return;
    this.#isStartDue = true;
    // After the lane's next flush. Else the few calls that waited for these keys would take a transaction to themselves.
    const start = (): void => {
      this.#isStartDue = false;
      this.#startWaiting();
    };
    afterThisTurn(() => afterThisTurn(start));
  }

  #abandon(transaction: Transaction): void {
    transaction.aborter?.abort();
    this.#release(transaction, { cause: 'no reply in time' });
  }

  #release(transaction: Transaction, failure: { cause: unknown } | undefined): void {
    if (transaction.stage === 'over') return;
    transaction.stage = 'over';
    this.#running--;
    this.#freeKeys(transaction);
    for (const queued of transaction.calls) queued.done(queued.call, failure);
  }

  // A Map's discarded tables lead to its later ones, so one that lasted would keep every transaction alive past young
  // garbage collections. It is replaced whenever that is about as cheap as deleting from it.
  #freeKeys(transaction: Transaction): void {
    const holders = this.#holders;
    if (holders.size > 2 * transaction.keys.length) {
      for (const key of transaction.keys) holders.delete(key);
      return;
    }
    this.#holders = new Map();
    for (const [key, holder] of holders) if (holder !== transaction) this.#holders.set(key, holder);
  }
}
