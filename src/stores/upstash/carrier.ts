import { withDeadline } from '../../common/deadline.js';
import type { StoreError } from '../../model/outcome.js';
import { type Call, CallBatch, type Transport } from '../remote/batch.js';
import type { Health } from '../remote/health.js';
import type { Carrier } from '../remote/remote-backend.js';

/** Any request may be the one that has to open a connection. */
const MIN_TIMEOUT_MS = 1000;
/** A new instance also loads its HTTP client and looks up the host, often on a small part of a core. */
const COLD_TIMEOUT_MS = 5000;
/** A round trip costs far more than over a socket, and is billed. Lua can still unpack this many keys. */
const MAX_BATCH_WORK = 4000;
const FAILURES_TO_REST = 3;
const REST_MS = 1000;

/**
 * Takes the calls of one turn to the server. A host may freeze between requests, or forbid them to have I/O in common,
 * so nothing runs in the background: in an outage, one batch each second finds out whether the server is back.
 */
export class TurnCarrier implements Carrier {
  readonly #transport: Transport;
  readonly #health: Health;
  readonly #underWay = new Set<Promise<void>>();
  #queue: CallBatch[] = [];
  #isCold = true;
  #failuresInARow = 0;
  #outage: { error: StoreError; triedAt: number } | undefined;

  constructor(transport: Transport, health: Health) {
    this.#transport = transport;
    this.#health = health;
  }

  submit(call: Call): void {
    let batch = this.#queue.at(-1);
    if (!batch) queueMicrotask(() => this.#flush());
    if (!batch || batch.work >= MAX_BATCH_WORK || batch.time !== call.time) {
      batch = new CallBatch(call.time, 0);
      this.#queue.push(batch);
    }
    batch.add(call, this.#transport.workOf(call));
  }

  async drain(): Promise<void> {
    this.#flush();
    await Promise.all(this.#underWay);
  }

  #flush(): void {
    const sending = this.#sendInOrder(this.#queue.splice(0)).finally(() => this.#underWay.delete(sending));
    this.#underWay.add(sending);
  }

  async #sendInOrder(batches: readonly CallBatch[]): Promise<void> {
    for (const batch of batches) {
      const error = this.#restingFailure() ?? (await this.#send(batch));
      if (error) for (const call of batch.calls) call.answer(error);
    }
  }

  #restingFailure(): StoreError | undefined {
    const outage = this.#outage;
    if (!outage || Math.abs(Date.now() - outage.triedAt) < REST_MS) return outage?.error;
    outage.triedAt = Date.now();
    return undefined;
  }

  async #send(batch: CallBatch): Promise<StoreError | undefined> {
    const timeoutMs = Math.max(batch.shortestTimeoutMs, this.#isCold ? COLD_TIMEOUT_MS : MIN_TIMEOUT_MS);
    const sentAt = performance.now();
    try {
      await withDeadline(timeoutMs, () => this.#transport.send(batch));
    } catch (cause) {
      for (const request of batch.withdrawable) request.withdraw();
      return this.#noteFailure(this.#health.failure(cause));
    } finally {
      this.#isCold = false;
    }
    if (this.#outage) this.#health.laneUp();
    this.#outage = undefined;
    this.#failuresInARow = 0;
    const size = batch.calls.length - batch.pings;
    if (size > 0) this.#health.observers.batch(size, performance.now() - sentAt);
    return undefined;
  }

  #noteFailure(error: StoreError): StoreError {
    if (error.overloaded || ++this.#failuresInARow < FAILURES_TO_REST) {
      this.#health.callFailed(error);
      return error;
    }
    if (!this.#outage) this.#health.laneDown(error);
    this.#outage = { error, triedAt: Date.now() };
    return error;
  }
}
