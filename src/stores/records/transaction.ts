import type { EngineDecision } from '../../model/decision.js';
import type { StoreError } from '../../model/outcome.js';
import type { Batch, Call } from '../remote/batch.js';
import type { Decide } from './definition.js';
import { decideWrites, type KeyedCall } from './whole-records.js';

export interface QueuedCall extends KeyedCall {
  readonly call: Call;
  readonly batch: Batch;
  /** The transaction that held all the call's keys when it came. */
  follows: Transaction | undefined;
  /** How often a transaction has decided the call. */
  tries: number;
  /** Called when the call's transaction ends, with why that failed if it did. */
  done(call: Call, failure?: { cause: unknown }): void;
}

/** One read of some records, the calls that are decided on them, and the write that follows. */
export class Transaction {
  readonly calls: QueuedCall[] = [];
  /** Calls that came after the start, and need no other key. They join once the store has answered a read. */
  readonly followers: QueuedCall[] = [];
  /** Each once. */
  readonly keys: string[] = [];
  readonly aborter = new AbortController();
  isStarted = false;
  /** The latest result of `decide`. */
  decided: { calls: readonly QueuedCall[]; decisions: (EngineDecision | undefined)[] } | undefined;

  readonly decide: Decide = (values, now) => {
    this.decided = undefined;
    for (const follower of this.followers.splice(0)) if (!follower.call.isAnswered) this.calls.push(follower);
    // A call that has timed out was decided elsewhere, and must not be charged here too.
    const calls = this.calls.filter(({ call }) => !call.isAnswered);
    for (const queued of calls) queued.tries++;
    const { decisions, writes } = decideWrites(calls, this.keys, values, now);
    this.decided = { calls, decisions };
    return writes;
  };

  /** For a store whose deadline is for one round trip, of which a transaction takes several. */
  restartDeadlines(): void {
    for (const { batch } of this.calls) batch.waitedMs = 0;
    for (const { batch } of this.followers) batch.waitedMs = 0;
  }

  /** After a write that was not made: gives up on the calls that have had `tries` tries. */
  refuse(error: StoreError, tries = 1): void {
    for (const queued of this.calls) if (queued.tries >= tries) queued.call.answer(error);
  }
}
