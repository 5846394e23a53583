import { withDeadline } from '../../common/deadline.js';
import { throttle } from '../../common/timers.js';
import type { Charge } from '../../model/charge.js';
import type { Batch, Call, Transport } from '../remote/batch.js';
import type { Health } from '../remote/health.js';
import type { Decide, StoreDefinition } from './definition.js';
import { decideWrites, keysUnder } from './records.js';
import { type QueuedCall, type Transaction, TransactionQueue } from './transaction-queue.js';
import { answerAll, workOf } from './whole-records.js';

const OPEN_TIMEOUT_MS = 5000;
const OPEN_EVERY_MS = 100;

/** Decides batches through a definition's `transact`. */
export class TransactTransport implements Transport {
  readonly maxBatchWork: number;
  readonly maxBatchesInFlight = 4;
  readonly waitsToFill = false;
  readonly workOf = workOf;
  state: Transport['state'];
  lastError: Error | undefined;
  readonly #definition: StoreDefinition;
  readonly #keyOf: (charge: Charge) => string;
  readonly #health: Health;
  readonly #queue: TransactionQueue;
  #opening: Promise<void> | undefined;
  readonly #mayOpen = throttle(OPEN_EVERY_MS);

  constructor(definition: StoreDefinition, prefix: string, health: Health, batchSize: number) {
    this.maxBatchWork = batchSize;
    this.#definition = definition;
    this.#keyOf = keysUnder(prefix);
    this.#health = health;
    this.#queue = new TransactionQueue(definition.maxKeys ?? Infinity, (transaction) => this.#run(transaction));
    this.state = definition.open ? 'starting' : 'ready';
  }

  connect(): void {
    if (this.#mayOpen()) this.open().catch(() => {});
  }

  /** The definition looks after its own connections. */
  reconnect(): void {}

  async open(): Promise<void> {
    if (this.state === 'ready') return;
    this.#opening ??= this.#tryToOpen().finally(() => (this.#opening = undefined));
    await this.#opening;
  }

  close(): void {
    this.#queue.abandonAll();
  }

  async send(batch: Batch): Promise<void> {
    // The lane withdraws just before it answers the calls that are overdue.
    batch.withdrawable.push({ withdraw: () => queueMicrotask(() => this.#queue.abandonUnwanted()) });
    const failures = await this.#enqueue(batch);
    if (failures.size === batch.calls.length) throw failures.get(batch.calls[0]!);
    for (const [call, cause] of failures) call.answer(this.#health.callFailure(cause));
  }

  async #tryToOpen(): Promise<void> {
    try {
      await withDeadline(OPEN_TIMEOUT_MS, (signal) => this.#definition.open!(signal));
      this.state = 'ready';
    } catch (error) {
      this.state = 'down';
      this.lastError = error as Error;
      throw error;
    }
  }

  /** Resolves when every call's transaction has ended, with the cause for each call whose transaction failed. */
  #enqueue(batch: Batch): Promise<Map<Call, unknown>> {
    return new Promise((resolve) => {
      const failures = new Map<Call, unknown>();
      let left = batch.calls.length;
      const done: QueuedCall['done'] = (call, failure) => {
        if (failure) failures.set(call, failure.cause);
        if (--left === 0) resolve(failures);
      };
      const queued = batch.calls.map((call): QueuedCall => {
        const { operation, charges } = call;
        return { call, batch, operation, charges, time: batch.time, keys: charges.map(this.#keyOf), done };
      });
      this.#queue.add(queued);
    });
  }

  async #run(transaction: Transaction): Promise<() => void> {
    const keys = transaction.keys.sort();
    let answerCalls: (() => void) | undefined;
    const decide: Decide = (records, now) => {
      answerCalls = undefined;
      // A call that has timed out was decided elsewhere, and must not be charged here too.
      const waiting = transaction.calls.filter(({ call }) => !call.isAnswered);
      const { decisions, writes } = decideWrites(waiting, keys, records, now);
      answerCalls = () => answerAll(waiting, decisions, this.#health);
      return writes;
    };
    await this.#definition.transact([...keys], decide, transaction.aborter.signal);
    if (!answerCalls)
      throw new Error('transact ended without a decision. It must call decide(records) before it resolves.');
    return answerCalls;
  }
}
