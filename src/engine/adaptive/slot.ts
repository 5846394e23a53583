import type { Attempt, Ending } from '../../algorithms/adaptive/controller.js';
import type { Slot } from '../../model/slot.js';
import type { Pool } from './pool.js';

/** A call's slot under an adaptive limit. It tells the controller how long the server took to answer. */
export class AdaptiveSlot implements Slot {
  readonly scope: string;
  readonly #now: () => number;
  readonly #onRoom: () => void;
  /** Undefined once it is released. */
  #pool: Pool | undefined;
  /** Undefined once the timing has stopped. */
  #attempt: Attempt | undefined;

  constructor(pool: Pool, now: () => number, onRoom: () => void) {
    this.scope = pool.scope;
    this.#pool = pool;
    this.#now = now;
    this.#onRoom = onRoom;
    this.#attempt = pool.controller.start(now());
    pool.held++;
  }

  restartTiming(): void {
    if (this.#attempt) this.#attempt.startedAt = this.#now();
  }

  stopTiming(ending: Ending): void {
    if (!this.#attempt) return;
    this.#pool!.controller.end(this.#attempt, ending, this.#now());
    this.#attempt = undefined;
    this.#onRoom();
  }

  /** A call whose timing has not been stopped says nothing of the server. */
  release(): void {
    if (!this.#pool) return;
    this.#pool.held--;
    if (this.#attempt) this.stopTiming('unused');
    else this.#onRoom();
    this.#pool = undefined;
  }

  // The slot is in this process, which may never hear of the call's end.
  handOver(): void {
    this.release();
  }
}
