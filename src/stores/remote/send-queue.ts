import { StoreError } from '../../model/outcome.js';
import { type Call, CallBatch } from './batch.js';
import type { Health } from './health.js';

const MAX_QUEUED_CALLS = 500_000;
const OVERLOADED = new StoreError(`Over ${MAX_QUEUED_CALLS} calls are waiting for the store.`, { overloaded: true });

/** A queue that holds this much of the traffic is reported. */
const REPORT_MS = 1000;
const MAX_QUEUE_MS = 5000;

/** A lane's calls that have yet to be sent, in batches. Times are by the lane's count of the time spent listening. */
export class SendQueue {
  readonly #health: Health;
  #batches: CallBatch[] = [];

  constructor(health: Health) {
    this.#health = health;
  }

  /** In batches. */
  get length(): number {
    return this.#batches.length;
  }

  get oldest(): CallBatch | undefined {
    return this.#batches[0];
  }

  /** Set while the store's lanes, between them, can hold no more. */
  get failure(): StoreError | undefined {
    return this.#health.queued >= MAX_QUEUED_CALLS ? OVERLOADED : undefined;
  }

  /** Returns the batch that the call has joined. */
  add(call: Call, work: number, maxBatchWork: number, now: number): CallBatch {
    let batch = this.#batches.at(-1);
    if (!batch || batch.work >= maxBatchWork || batch.time !== call.time) {
      batch = new CallBatch(call.time, now);
      this.#batches.push(batch);
    }
    batch.add(call, work);
    this.#health.queued++;
    return batch;
  }

  takeOldest(): CallBatch {
    const batch = this.#batches.shift()!;
    this.#health.queued -= batch.calls.length;
    return batch;
  }

  dropAll(error: StoreError): void {
    for (const { calls } of this.#batches.splice(0)) this.#drop(calls, error);
  }

  /** Reports a server that is not keeping up, and refuses the calls that have waited too long. Says if there were any. */
  dropOverdue(now: number): boolean {
    const batches = this.#batches;
    if (batches.length === 0) return false;
    const queuedMs = (batch: CallBatch): number => now - batch.queuedAt;
    const longestMs = queuedMs(batches[0]!);
    const isOverdue = (batch: CallBatch): boolean => queuedMs(batch) >= Math.max(MAX_QUEUE_MS, batch.shortestTimeoutMs);
    const overdue = longestMs < MAX_QUEUE_MS ? [] : batches.filter(isOverdue);
    // One burst is no sign of trouble, however long it takes to clear.
    if (overdue.length === 0 && longestMs - queuedMs(batches.at(-1)!) < REPORT_MS) return false;
    const message = `it is not keeping up. Calls have waited ${Math.round(longestMs)} ms to be sent.`;
    const error = new StoreError(`${this.#health.name}: ${message}`, { overloaded: true });
    const dropped = overdue.flatMap((batch) => batch.removeCallsPast(queuedMs(batch)));
    if (dropped.length > 0) this.#batches = batches.filter(({ calls }) => calls.length > 0);
    this.#health.callFailed(error);
    this.#drop(dropped, error);
    return dropped.length > 0;
  }

  #drop(calls: readonly Call[], error: StoreError): void {
    this.#health.queued -= calls.length;
    for (const call of calls) call.answer(error);
  }
}
