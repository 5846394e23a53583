import { afterThisTurn } from '../../common/timers.js';
import { StoreError } from '../../model/outcome.js';
import { type Call, CallBatch, Ping, type Transport } from './batch.js';
import { Breaker } from './breaker.js';
import type { Health } from './health.js';
import { hasPausedSince, noteUse } from './pauses.js';
import { Widening } from './widening.js';

const MAX_QUEUED_CALLS = 500_000;
const OVERLOADED = new StoreError(`Over ${MAX_QUEUED_CALLS} calls are waiting for the store.`, { overloaded: true });

/** A queue that holds this much of the traffic is reported. */
const BACKLOG_MS = 1000;
const MAX_QUEUE_MS = 5000;

/** After this many turns in a row with one batch of at least that size in flight, such a batch is sent as two. */
const LOCKSTEP_TURNS = 8;
const MIN_CALLS_TO_SPLIT = 4;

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
  #queue: CallBatch[] = [];
  // Not a Set, whose discarded tables would keep finished batches alive past young garbage collections.
  readonly #inFlight: CallBatch[] = [];
  #probeBatch: CallBatch | undefined;
  /** The ping that tries the connection after a pause. Calls wait for it. */
  #trial: CallBatch | undefined;
  #usedAt = 0;
  #isFlushDue = false;
  #lockstepTurns = 0;
  #ticker: NodeJS.Timeout | undefined;
  #lastTickAt = 0;
  #listenedMs = 0;
  /** A probe is as patient as the most patient limiter, so that a hasty one cannot keep the breaker open. */
  #probeTimeoutMs = 0;
  #onIdle: (() => void) | undefined;

  constructor(transport: Transport, health: Health) {
    this.#transport = transport;
    this.#health = health;
    this.#breaker = new Breaker(health, () => this.#probe());
    this.#noteUse();
  }

  submit(call: Call): void {
    const refusal = this.#breaker.failure ?? (this.#health.queued >= MAX_QUEUED_CALLS ? OVERLOADED : undefined);
    if (refusal) {
      call.answer(refusal);
      return;
    }
    const { maxBatchWork } = this.#transport;
    let batch = this.#queue[this.#queue.length - 1];
    if (!batch || batch.work >= maxBatchWork || batch.time !== call.time) {
      batch = new CallBatch(call.time, this.#listenedMs);
      this.#queue.push(batch);
    }
    batch.add(call, this.#transport.workOf(call));
    this.#health.queued++;
    // A full batch leaves at once, so that the server works on it while this process fills the next.
    if (batch.work >= maxBatchWork) this.#flush();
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

  // Callers that all come back together would leave this process and the server idle in turn.
  #breakLockstep(): void {
    const { isPipelined, waitsToFill, maxBatchWork } = this.#transport;
    const batch = this.#queue[0]!;
    if (!isPipelined || waitsToFill || batch.calls.length < MIN_CALLS_TO_SPLIT || batch.work >= maxBatchWork) return;
    if (++this.#lockstepTurns > LOCKSTEP_TURNS) this.#queue = batch.halves();
  }

  get #hasRoom(): boolean {
    const { maxBatchesInFlight } = this.#transport;
    return maxBatchesInFlight > 0 && this.#inFlight.length < maxBatchesInFlight + this.#widening.extraBatches;
  }

  // A burst waits here, where no deadline runs, and not in the server's socket.
  #flush(isTick = false): void {
    const { maxBatchWork, waitsToFill } = this.#transport;
    if (this.#queue.length > 0 && this.#awaitsTrial()) return;
    if (this.#inFlight.length === 0 && this.#queue.length === 1) this.#breakLockstep();
    while (this.#queue.length > 0 && this.#hasRoom && this.#transport.link.state === 'ready') {
      // A part-filled batch waits a tick at most, so that a frozen server costs a call one timeout and not two.
      const isFilling = this.#queue.length === 1 && this.#queue[0]!.work < maxBatchWork;
      if (waitsToFill && isFilling && this.#inFlight.length > 0 && !isTick) break;
      const batch = this.#queue.shift()!;
      this.#health.queued -= batch.calls.length;
      this.#send(batch);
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
    // A freeze may have caught the engine's own batch in flight. The ping follows it.
    if (this.#inFlight.length > 0) return true;
    this.#trial = this.#pingBatch('reset', this.#queue[0]!.shortestTimeoutMs);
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
    if (index >= 0) this.#inFlight.splice(index, 1);
    if (batch === this.#trial) {
      this.#trial = undefined;
      this.#noteUse();
    }
    return index >= 0;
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
    if (this.#breaker.failure) this.#dropQueue(this.#breaker.failure);
  }

  /** A server that says that it is busy is up. */
  #noteBusy(error: StoreError): void {
    this.#breaker.close();
    this.#health.callFailed(error);
  }

  #dropQueue(error: StoreError): void {
    for (const { calls } of this.#queue.splice(0)) this.#drop(calls, error);
  }

  #drop(calls: readonly Call[], error: StoreError): void {
    this.#health.queued -= calls.length;
    for (const call of calls) call.answer(error);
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
    this.#lockstepTurns = 0;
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
    else this.#boundQueue();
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

  #boundQueue(): void {
    const queue = this.#queue;
    if (queue.length === 0) return;
    const queuedMs = (batch: CallBatch): number => this.#listenedMs - batch.queuedAt;
    const longestMs = queuedMs(queue[0]!);
    const isOverdue = (batch: CallBatch): boolean => queuedMs(batch) >= Math.max(MAX_QUEUE_MS, batch.shortestTimeoutMs);
    const overdue = longestMs < MAX_QUEUE_MS ? [] : queue.filter(isOverdue);
    // One burst is no sign of trouble, however long it takes to clear.
    if (overdue.length === 0 && longestMs - queuedMs(queue.at(-1)!) < BACKLOG_MS) return;
    const message = `it is not keeping up. Calls have waited ${Math.round(longestMs)} ms to be sent.`;
    const error = new StoreError(`${this.#health.name}: ${message}`, { overloaded: true });
    const dropped = overdue.flatMap((batch) => batch.removeCallsPast(queuedMs(batch)));
    if (dropped.length > 0) {
      this.#queue = queue.filter(({ calls }) => calls.length > 0);
      this.#widening.measureAgain();
    }
    this.#health.callFailed(error);
    this.#drop(dropped, error);
  }

  #connect(): void {
    this.#noteUse();
    this.#transport.noteDisconnection?.();
    this.#transport.link.connect();
  }

  #awaitConnection(listenedMs: number): void {
    this.#connect();
    const oldest = this.#queue[0]!;
    const { state, lastError } = this.#transport.link;
    oldest.waitedMs += listenedMs;
    if (oldest.waitedMs < Math.max(oldest.shortestTimeoutMs, state === 'starting' ? FIRST_CONNECTION_MS : 0)) return;
    const error = this.#health.failure(lastError ?? 'not connected');
    this.#probeTimeoutMs = Math.max(this.#probeTimeoutMs, oldest.shortestTimeoutMs);
    this.#breaker.open(error);
    this.#dropQueue(error);
  }
}
