import type { Charge, Operation } from '../../model/charge.js';
import { type OnOutcome, type Outcome, StoreError } from '../../model/outcome.js';
import { Policy } from '../../model/policy.js';

/** An operation on its way to a server. */
export class Call {
  readonly timeoutMs: number;
  /** Set once the call may have run. It adds to a failure the means to find out. */
  witness: { failureOf(call: Call, error: StoreError): StoreError } | undefined;
  #reply: OnOutcome | undefined;

  constructor(
    readonly operation: Operation,
    readonly charges: readonly Charge[],
    reply: OnOutcome,
    /** What the injected clock said, if there is one. */
    readonly time?: number,
  ) {
    let timeoutMs = Infinity;
    for (let i = 0; i < charges.length; i++) timeoutMs = Math.min(timeoutMs, charges[i]!.policy.timeoutMs);
    this.timeoutMs = timeoutMs;
    this.#reply = reply;
  }

  /** A call that has its answer, even a timeout, must not be sent or sent again. */
  get isAnswered(): boolean {
    return this.#reply === undefined;
  }

  /** Only the first answer counts. */
  answer(outcome: Outcome): void {
    const reply = this.#reply;
    this.#reply = undefined;
    const mayHaveRun = this.witness && outcome instanceof StoreError && !outcome.overloaded;
    reply?.(mayHaveRun ? this.witness!.failureOf(this, outcome) : outcome);
  }
}

/** Asks only whether a server works, on a key of no limiter. */
export class Ping extends Call {
  constructor(operation: 'block' | 'reset', timeoutMs: number | undefined, reply: OnOutcome) {
    super(operation, [{ policy: new Policy({ scope: '', limits: [], timeoutMs }), key: 'probe', cost: 1 }], reply);
  }
}

/** Calls that travel together, and are decided in order at one time. */
export class CallBatch {
  readonly calls: Call[] = [];
  /** In the transport's own measure. */
  work = 0;
  /** How many of the calls are pings or heartbeats, which no user made. */
  pings = 0;
  shortestTimeoutMs = Infinity;
  /** A probe tests a server that has failed, and carries no user's call. */
  isProbe = false;
  /** How long the server has been silent. */
  waitedMs = 0;
  /** How long the batch has been in flight. */
  ageMs = 0;
  /** Commands that a client library holds, and must not send once a call has timed out. */
  readonly withdrawable: { withdraw(): void }[] = [];

  /**
   * @param time What the injected clock said, if there is one.
   * @param queuedAt By its lane's count of the time spent listening.
   */
  constructor(
    readonly time: number | undefined,
    readonly queuedAt: number,
  ) {}

  /** For a transport that needs several round trips. The next reply may take `graceMs` longer than the timeout. */
  restartDeadline(graceMs = 0): void {
    this.waitedMs = Math.min(this.waitedMs, -graceMs);
  }

  add(call: Call, work: number): void {
    this.calls.push(call);
    this.work += work;
    if (call.charges[0]!.policy.scope === '') this.pings++;
    this.shortestTimeoutMs = Math.min(this.shortestTimeoutMs, call.timeoutMs);
  }

  /** Takes out the calls whose timeout is no longer than `waitedMs`, and returns them. */
  removeCallsPast(waitedMs: number): Call[] {
    const calls = this.calls.splice(0);
    this.pings = 0;
    this.shortestTimeoutMs = Infinity;
    for (const call of calls) if (call.timeoutMs > waitedMs) this.add(call, 0);
    return calls.filter((call) => call.timeoutMs <= waitedMs);
  }
}

/** A connection, as a lane minds it. */
export interface Link {
  /** Nothing is sent unless this is `ready`. `starting` means that the first attempt to connect is under way. */
  readonly state: 'starting' | 'ready' | 'down';
  /** Why the link is not ready, if known. */
  readonly lastError: Error | undefined;
  /** Called over and over while something waits for a link that is not ready. */
  connect(): void;
  /** The connection is open but silent: a new one, or a new map of the servers, may help. */
  reconnect(): void;
  /**
   * A ping after a pause has failed: replaces the connection, if it is lost or `isSilent`, by one to the same server.
   * A link that has no such method looks after its own idle connections, and gets no ping.
   */
  renew?(isSilent: boolean): void;
}

/** The part of a remote store that has a server decide batches. */
export interface Transport {
  readonly link: Link;
  readonly maxBatchWork: number;
  readonly maxBatchesInFlight: number;
  /** Whether the server decides batches in the order sent, so that any number may be on their way to it. */
  readonly isPipelined?: boolean;
  /** Whether a part-filled batch waits for the one in flight. Waiting pays where calls are spread over many lanes. */
  readonly waitsToFill?: boolean;
  workOf(call: Call): number;
  /** Answers every call, or rejects if the server failed. What may have been applied is never sent again. */
  send(batch: CallBatch): Promise<void>;
  /** The next batch may reach another server than the last did. */
  noteDisconnection?(): void;
}
