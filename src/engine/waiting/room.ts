import { CEILING } from '../../algorithms/exact.js';
import { type Charge, recordId } from '../../model/charge.js';
import { EngineDecision } from '../../model/decision.js';
import { Contention } from './contention.js';
import { type Admitter, Queue } from './queue.js';
import { type Sharing, Waiter } from './waiter.js';

export const DEFAULT_MAX_QUEUE = 10_000;

export interface WaitOptions extends Sharing {
  readonly maxWaitMs: number;
  /** The most calls that may wait for the same keys. */
  readonly maxQueue: number;
  readonly signal?: AbortSignal | undefined;
  /** Marks a rehearsal, and tells it that its charge has a place in the queue. */
  readonly onHeld?: (() => void) | undefined;
}

const MAX_WAITERS = 100_000;

/** Holds calls in one queue for each set of keys and limits, so that none waits behind a limit that is not its own. */
export class WaitingRoom {
  readonly #admitter: Admitter;
  readonly #queues = new Map<string, Queue>();
  readonly #records = new Map<string, Contention>();
  #waiters = 0;

  constructor(admitter: Admitter) {
    this.#admitter = admitter;
  }

  async wait(charges: readonly Charge[], options: WaitOptions): Promise<EngineDecision> {
    const { maxWaitMs, maxQueue, signal, onHeld } = options;
    signal?.throwIfAborted();
    // Rehearsals must leave room for the calls that really wait.
    if (this.#waiters >= (onHeld ? MAX_WAITERS / 2 : MAX_WAITERS))
      return EngineDecision.unanswered(charges, 'overloaded');
    // Finite, so that even the most patient call does not wait for a cost that can never fit.
    const deadline = this.#admitter.now() + Math.min(maxWaitMs, CEILING);
    const waiter = new Waiter(charges, deadline, maxQueue, options, onHeld);
    const id = JSON.stringify(charges.map((charge) => [recordId(charge), charge.policy.signature]));
    const queue = this.#queues.get(id) ?? this.#open(id, charges.map(recordId));
    const leave = (): void => queue.abandon(waiter, signal!.reason);
    signal?.addEventListener('abort', leave);
    this.#waiters++;
    try {
      return await queue.join(waiter);
    } finally {
      signal?.removeEventListener('abort', leave);
    }
  }

  /** Says that this process has given slots or units back to the charges' records. */
  wakeFor(charges: readonly Charge[]): void {
    if (this.#waiters > 0) for (const charge of charges) this.#records.get(recordId(charge))?.release();
  }

  /** The calls that wait, for each limiter or rule that has any. */
  countByScope(): Map<string, number> {
    const counts = new Map<string, number>();
    for (const { front, size } of this.#queues.values()) {
      for (const scope of new Set(front?.charges.map(({ policy }) => policy.scope)))
        counts.set(scope, (counts.get(scope) ?? 0) + size);
    }
    return counts;
  }

  #open(id: string, recordIds: readonly string[]): Queue {
    const records = recordIds.map((each) => {
      const record = this.#records.get(each) ?? new Contention();
      this.#records.set(each, record);
      record.queues++;
      return record;
    });
    const onEmpty = (): void => {
      this.#queues.delete(id);
      for (const [i, record] of records.entries()) if (--record.queues === 0) this.#records.delete(recordIds[i]!);
    };
    const queue = new Queue({ admitter: this.#admitter, records, onLeave: () => this.#waiters--, onEmpty });
    this.#queues.set(id, queue);
    return queue;
  }
}
