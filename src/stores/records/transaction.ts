import type { EngineDecision } from '../../model/decision.js';
import { PartialFailure, type StoreError } from '../../model/outcome.js';
import type { Call, CallBatch } from '../remote/batch.js';
import type { Decide } from './definition.js';
import { decideWrites, type KeyedCall } from './whole-records.js';

// A class, since after a burst V8 would make a literal in the old generation, where it keeps all that it names alive.
export class QueuedCall implements KeyedCall {
  /** The transaction that held all the call's keys when it came. */
  follows: Transaction | undefined;
  /** How often a transaction has decided the call. */
  tries = 0;

  /** @param done Called when the call's transaction ends, with why that failed if it did. */
  constructor(
    readonly call: Call,
    readonly batch: CallBatch,
    readonly keys: readonly string[],
    readonly done: (call: Call, failure?: { cause: unknown }) => void,
  ) {}
}

/** How a built-in store says that it is at work, so that a wait is not taken for an outage. */
export interface Progress {
  /** The shortest among the calls. */
  readonly timeoutMs: number;
  /** A deadline is for one round trip. The next reply may take `graceMs` longer, as when it waits for a lock. */
  restartDeadlines(graceMs?: number): void;
  /** The store is well, has written nothing, and will be asked again. Calls that have waited too long are refused. */
  noteBusy(reason: string): void;
}

/** Passes a transaction's progress on to the calls that wait behind it. */
export interface ProgressListener {
  noteProgress(graceMs: number): void;
  noteBusy(transaction: Transaction, reason: string): void;
}

export const isWanted = ({ call }: QueuedCall): boolean => !call.isAnswered;

/** One read of some records, the calls that are decided on them, and the write that follows. */
export class Transaction implements Progress {
  /** Calls that came after the start, and need no other key. They join once the store has answered a read. */
  followers: QueuedCall[] = [];
  /** Made only for a store that takes a signal. */
  aborter: { abort(): void } | undefined;
  stage: 'filling' | 'running' | 'over' = 'filling';
  /** The latest result of `decide`. */
  decided: { calls: readonly QueuedCall[]; decisions: (EngineDecision | undefined)[] } | undefined;

  /** @param keys Each once. */
  constructor(
    readonly calls: QueuedCall[],
    readonly keys: string[],
    readonly queue: ProgressListener,
  ) {}

  get timeoutMs(): number {
    return this.calls.reduce((least, { call }) => Math.min(least, call.timeoutMs), Infinity);
  }

  readonly decide: Decide = (values, now) => {
    this.decided = undefined;
    if (this.stage === 'over') this.followers = [];
    for (const follower of this.followers) if (isWanted(follower)) this.calls.push(follower);
    if (this.followers.length > 0) this.followers = [];
    // A call that has timed out was decided elsewhere, and must not be charged here too.
    const calls = this.calls.every(isWanted) ? this.calls : this.calls.filter(isWanted);
    for (const queued of calls) {
      queued.tries++;
      queued.call.witness = this;
    }
    const { decisions, writes } = decideWrites(calls, this.keys, values, now);
    this.decided = { calls, decisions };
    return writes;
  };

  /** The write that admits the call may have been made. */
  failureOf(call: Call, error: StoreError): StoreError {
    const decided = this.decided?.decisions[this.decided.calls.findIndex((queued) => queued.call === call)];
    if (call.operation !== 'consume' || !decided?.allowed) return error;
    return new PartialFailure(error, [], [{ charges: call.charges, decided }]);
  }

  restartDeadlines(graceMs = 0): void {
    for (const { batch } of this.calls) batch.restartDeadline(graceMs);
    this.queue.noteProgress(graceMs);
  }

  noteBusy(reason: string): void {
    this.restartDeadlines();
    this.queue.noteBusy(this, reason);
  }

  /** After a write that was not made: gives up on the calls that have had `tries` tries. */
  refuse(error: StoreError, tries = 1): void {
    for (const queued of this.calls) if (queued.tries >= tries) queued.call.answer(error);
  }
}
