/** With this many batches under way, the server works on one while this process reads a reply and fills the next. */
const PARTS = 4;
/** Fewer calls than this are not worth a second round trip. */
const MIN_CALLS = 4;
/** The load is judged afresh after this many batches, so that one burst changes nothing. */
const BATCHES_PER_REVIEW = 16;

/**
 * Callers that all come back together would leave this process and the server idle in turn. So under a lasting load, a
 * batch leaves as soon as it has its part of the calls that are under way.
 */
export class Stagger {
  #batchSize = Infinity;
  #callsUnderWay = 0;
  #mostUnderWay = 0;
  #batches = 0;

  isDue(calls: number): boolean {
    return calls === this.#batchSize;
  }

  /** @param queued The calls that stay behind. */
  noteSent(calls: number, queued: number): void {
    this.#callsUnderWay += calls;
    this.#mostUnderWay = Math.max(this.#mostUnderWay, this.#callsUnderWay + queued);
    if (++this.#batches < BATCHES_PER_REVIEW) return;
    this.#batchSize = this.#mostUnderWay < MIN_CALLS ? Infinity : Math.ceil(this.#mostUnderWay / PARTS);
    this.#batches = this.#mostUnderWay = 0;
  }

  noteLanded(calls: number): void {
    this.#callsUnderWay -= calls;
  }

  /** For a lane that has gone quiet. */
  reset(): void {
    this.#batchSize = Infinity;
    this.#batches = this.#mostUnderWay = 0;
  }
}
