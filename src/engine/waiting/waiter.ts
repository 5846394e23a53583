import type { Charge } from '../../model/charge.js';
import type { EngineDecision } from '../../model/decision.js';

/** What decides a call's turn among those that wait for one key. */
export interface Sharing {
  /** Whose call it is. Each client that waits gets its weight's part of what frees up, by cost. */
  readonly share?: string | undefined;
  readonly weight?: number | undefined;
  /** A higher one goes first. */
  readonly priority?: number | undefined;
}

let arrivals = 0;

/** One call in a queue. */
export class Waiter {
  readonly arrival: number = arrivals++;
  readonly share: string | undefined;
  readonly priority: number;
  /** How far serving it moves its client on, in the virtual time of fair queueing. */
  readonly stride: number;
  /** Set as it leaves the queue. */
  outcome: { decision: EngineDecision } | { error: unknown } | undefined;
  /** Ends the current `sleep`, if there is one. */
  wake: () => void = () => {};
  /** Its neighbours among its client's calls. */
  older: Waiter | undefined;
  newer: Waiter | undefined;

  constructor(
    readonly charges: readonly Charge[],
    readonly deadline: number,
    readonly maxQueue: number,
    { share, weight = 1, priority = 0 }: Sharing,
    readonly onHeld?: () => void,
  ) {
    this.share = share;
    this.priority = priority;
    this.stride = charges[0]!.cost / weight;
  }

  sleep(): Promise<void> {
    return new Promise((resolve) => (this.wake = resolve));
  }

  /** The waiters of one queue differ in nothing else that a store sees. */
  costsTheSameAs(other: Waiter): boolean {
    return this.charges.every(({ cost }, i) => cost === other.charges[i]!.cost);
  }
}
