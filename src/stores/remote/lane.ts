import { afterThisTurn } from '../../common/timers.js';
import type { StoreError } from '../../model/outcome.js';
import { type Call, CallBatch, Ping, type Transport } from './batch.js';
import { Breaker } from './breaker.js';
import type { Health } from './health.js';
import { hasPausedSince, noteUse } from './pauses.js';
import { SendQueue } from './send-queue.js';
import { Stagger } from './stagger.js';
import { Widening } from './widening.js';

const TICK_MS = 10;
/** A first connection, with its name lookup and handshakes, may take longer than a call. */
const FIRST_CONNECTION_MS = 1000;
/** However patient the calls are, a dead connection is replaced within seconds. */
const MAX_PROBE_TIMEOUT_MS = 2000;

const isUpkeep = ({ calls }: CallBatch): boolean => calls.every(({ charges }) => charges[0]!.policy.scope === '');

/** The way to one server, or to one Cluster slot: it batches calls, keeps their deadlines, and fails fast. */
export class Lane {
  readonly #transport: Transport;
  readonly #health: Health;
  readonly #breaker: Breaker;
  readonly #widening = new Widening();
  readonly #stagger: Stagger | undefined;
  readonly #queue: SendQueue;
  // Not a Set, whose discarded tables would keep finished batches alive past young garbage collections.
  readonly #inFlight: CallBatch[] = [];
  #probeBatch: CallBatch | undefined;
  /** The ping that tries the connection after a pause. Calls wait for it. */
  #trial: CallBatch | undefined;
  #usedAt = 0;
  #isFlushDue = false;
  #ticker: NodeJS.Timeout | undefined;
  #lastTickAt = 0;
  #listenedMs = 0;
  /** A probe is as patient as the most patient limiter, so that a hasty one cannot keep the breaker open. */
  #probeTimeoutMs = 0;
  #onIdle: (() => void) | undefined;

  constructor(transport: Transport, health: Health) {
    this.#transport = transport;
    this.#health = health;
    this.#queue = new SendQueue(health);
    this.#stagger = transport.isPipelined && !transport.waitsToFill ? new Stagger(this.#inFlight) : undefined;
    this.#breaker = new Breaker(health, () => this.#probe());
    this.#noteUse();
  }

  submit(call: Call): void {
    const refusal = this.#breaker.failure ?? this.#queue.failure;
    if (refusal) {
      call.answer(refusal);
      return;
    }
    const { maxBatchWork } = this.#transport;
    const batch = this.#queue.add(call, this.#transport.workOf(call), maxBatchWork, this.#listenedMs);
    // A full batch leaves at once, so that the server works on it while this process fills the next.
    if (batch.work >= maxBatchWork || this.#stagger?.isDue(batch)) this.#flush();
    else this.#flushSoon();
  }

  lastChance(): Promise<void> {
    return this.#breaker.lastChance();
  }

  /** Resolves when every call has its answer. */
  async drain(): Promise<void> {
    this.#breaker.retire();
    if (this.#probeBatch) this.#land(this.#probeBatch);
    if (this.#queue.length > 0 || this.#inFlight.length > 0) await new Promise<void>((done) => (this.#onIdle = done));
    this.#stopTicking();
  }

  #flushSoon(): void {
    if (this.#isFlushDue) return;
    this.#isFlushDue = true;
    afterThisTurn(this.#flushDue);
  }

  readonly #flushDue = (): void => {
    this.#isFlushDue = false;
    this.#flush();
  };

  get #hasRoom(): boolean {
    const { maxBatchesInFlight } = this.#transport;
    return maxBatchesInFlight > 0 && this.#inFlight.length < maxBatchesInFlight + this.#widening.extraBatches;
  }

  // A burst waits here, where no deadline runs, and not in the server's socket.
  #flush(isTick = false): void {
    const { maxBatchWork, waitsToFill } = this.#transport;
    if (this.#queue.length > 0 && this.#awaitsTrial()) return;
    while (this.#queue.length > 0 && this.#hasRoom && this.#transport.link.state === 'ready') {
      // A part-filled batch waits a tick at most, so that a frozen server costs a call one timeout and not two.
      const isFilling = this.#queue.length === 1 && this.#queue.oldest!.work < maxBatchWork;
      if (waitsToFill && isFilling && this.#inFlight.length > 0 && !isTick) break;
      this.#send(this.#queue.takeOldest());
    }
    if (this.#queue.length > 0) this.#startTicking();
  }

  #noteUse(): void {
    if (this.#transport.link.renew) this.#usedAt = noteUse();
  }

  // A call that was written to a dead connection cannot be sent again, since it may have run. So a ping goes first.
  #awaitsTrial(): boolean {
    const { link } = this.#transport;
    if (this.#trial) return true;
    if (!link.renew || !this.#inFlight.every(isUpkeep) || !hasPausedSince(this.#usedAt) || link.state !== 'ready')
      return false;
    // A freeze may have caught the engine's own batch in flight. The ping follows it, if the calls can wait that long.
    const timeoutMs = this.#queue.oldest!.shortestTimeoutMs;
    if (this.#inFlight.some((batch) => batch.shortestTimeoutMs <= timeoutMs)) return true;
    this.#trial = this.#pingBatch('reset', timeoutMs);
    this.#send(this.#trial);
    return true;
  }

  #pingBatch(operation: 'block' | 'reset', timeoutMs: number): CallBatch {
    const batch = new CallBatch(undefined, this.#listenedMs);
    batch.add(new Ping(operation, Math.min(timeoutMs, MAX_PROBE_TIMEOUT_MS), () => {}), 1);
    return batch;
  }

  #send(batch: CallBatch): void {
    this.#noteUse();
    const sentAt = performance.now();
    batch.waitedMs = 0;
    this.#probeTimeoutMs = Math.max(this.#probeTimeoutMs, batch.shortestTimeoutMs);
    this.#inFlight.push(batch);
    this.#stagger?.noteSent(this.#health.queued);
    this.#startTicking();
    this.#transport.send(batch).then(
      () => {
        if (!this.#land(batch)) return;
        if (this.#transport.isPipelined) this.#widening.noteReply(batch.waitedMs, this.#queue.length > 1);
        if (batch.isProbe) {
          this.#breaker.close();
        } else {
          this.#breaker.succeeded();
          const size = batch.calls.length - batch.pings;
          if (size > 0) this.#health.observers.batch(size, performance.now() - sentAt);
        }
        this.#flush();
      },
      (cause) => this.#fail(batch, this.#health.failure(cause)),
    );
  }

  /** Returns false if the batch had already ended. */
  #land(batch: CallBatch): boolean {
    const index = this.#inFlight.indexOf(batch);
    if (index < 0) return false;
    this.#inFlight.splice(index, 1);
    if (batch === this.#trial) {
      this.#trial = undefined;
      this.#noteUse();
    }
    return true;
  }

  #fail(batch: CallBatch, error: StoreError): void {
    const isTrial = batch === this.#trial;
    if (!this.#land(batch)) return;
    for (const command of batch.withdrawable) command.withdraw();
    if (isTrial) this.#transport.link.renew!(batch.calls[0]!.isAnswered);
    else if (error.overloaded) this.#noteBusy(error);
    else if (batch.isProbe) this.#breaker.open(error);
    else this.#breaker.failed(error);
    for (const call of batch.calls) call.answer(error);
    if (this.#breaker.failure) this.#queue.dropAll(this.#breaker.failure);
  }

  /** A server that says that it is busy is up. */
  #noteBusy(error: StoreError): void {
    this.#breaker.close();
    this.#health.callFailed(error);
  }

  // A probe writes, since a server that is full or read-only still answers reads.
  #probe(): void {
    // A probe would go down with the connection that the ping is trying, and open the breaker.
    if (this.#trial) return;
    if (this.#probeBatch && this.#inFlight.includes(this.#probeBatch)) return;
    if (this.#transport.link.state !== 'ready') {
      this.#connect();
      return;
    }
    this.#probeBatch = this.#pingBatch('block', this.#probeTimeoutMs);
    this.#probeBatch.isProbe = true;
    this.#send(this.#probeBatch);
  }

  #startTicking(): void {
    if (this.#ticker) return;
    this.#lastTickAt = performance.now();
    this.#ticker = setInterval(() => this.#tick(), TICK_MS);
  }

  #stopTicking(): void {
    clearInterval(this.#ticker);
    this.#ticker = undefined;
    this.#stagger?.reset();
    this.#onIdle?.();
  }

  // Deadlines count only time in which this process was listening. However long the event loop was held,
  // that is one late tick, and the replies that came meanwhile are read before the next.
  #tick(): void {
    const now = performance.now();
    const listenedMs = Math.min(now - this.#lastTickAt, 2 * TICK_MS);
    this.#lastTickAt = now;
    this.#listenedMs += listenedMs;
    for (const batch of [...this.#inFlight]) {
      if (batch.waitedMs >= batch.shortestTimeoutMs) this.#expire(batch);
      batch.waitedMs += listenedMs;
      batch.ageMs += listenedMs;
    }
    if (this.#queue.length > 0 && this.#transport.link.state !== 'ready') this.#awaitConnection(listenedMs);
    else if (this.#queue.dropOverdue(this.#listenedMs)) this.#widening.measureAgain();
    this.#flush(true);
    if (this.#queue.length === 0 && this.#inFlight.length === 0) this.#stopTicking();
  }

  #expire(batch: CallBatch): void {
    const error = this.#health.failure(`no reply within ${batch.shortestTimeoutMs} ms`);
    for (const command of batch.withdrawable) command.withdraw();
    for (const call of batch.calls) if (call.timeoutMs <= batch.waitedMs) call.answer(error);
    if (batch.calls.every((call) => call.isAnswered)) this.#fail(batch, error);
    if (batch.isProbe) this.#transport.link.reconnect();
  }

  #connect(): void {
    this.#noteUse();
    this.#transport.noteDisconnection?.();
    this.#transport.link.connect();
  }

  #awaitConnection(listenedMs: number): void {
    this.#connect();
    const oldest = this.#queue.oldest!;
    const { state, lastError } = this.#transport.link;
    oldest.waitedMs += listenedMs;
    if (oldest.waitedMs < Math.max(oldest.shortestTimeoutMs, state === 'starting' ? FIRST_CONNECTION_MS : 0)) return;
    const error = this.#health.failure(lastError ?? 'not connected');
    this.#probeTimeoutMs = Math.max(this.#probeTimeoutMs, oldest.shortestTimeoutMs);
    this.#breaker.open(error);
    this.#queue.dropAll(error);
  }
}
