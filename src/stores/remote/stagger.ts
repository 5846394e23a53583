import type { CallBatch } from './batch.js';

/** So few calls take less time to decide than a sleeping server takes to wake. They go in quarters, which keep it awake. */
const FEW_CALLS = 16;
/** The load is judged afresh after this many batches, so that one burst changes nothing. */
const BATCHES_PER_REVIEW = 16;

/**
 * Callers that all come back together would leave this process and the server idle in turn. So under a lasting load, a
 * batch leaves as soon as it has a half or a quarter of the calls that are usually under way.
 */
export class Stagger {
  readonly #inFlight: readonly CallBatch[];
  #usualCalls = 0;
  #batchSize = Infinity;
  #mostUnderWay = 0;
  #batches = 0;

  /** @param inFlight The lane's own list. */
  constructor(inFlight: readonly CallBatch[]) {
    this.#inFlight = inFlight;
  }

  isDue({ calls }: CallBatch): boolean {
    // Calls beyond the usual load are a burst, and stay together.
    return calls.length === this.#batchSize && this.#callsInFlight() < this.#usualCalls;
  }

  /** @param queued The calls that stay behind. */
  noteSent(queued: number): void {
    this.#mostUnderWay = Math.max(this.#mostUnderWay, this.#callsInFlight() + queued);
    if (++this.#batches < BATCHES_PER_REVIEW) return;
    this.#usualCalls = this.#mostUnderWay;
    this.#batchSize = Math.ceil(this.#usualCalls / (this.#usualCalls > FEW_CALLS ? 2 : 4));
    this.#batches = this.#mostUnderWay = 0;
  }

  /** For a lane that has gone quiet. */
  reset(): void {
    this.#batchSize = Infinity;
    this.#batches = this.#mostUnderWay = 0;
  }

  // Callers hear of a reply, and may call again, before the lane does.
  #callsInFlight(): number {
    let count = 0;
    for (const { calls } of this.#inFlight) if (!calls[0]!.isAnswered) count += calls.length;
    return count;
  }
}
