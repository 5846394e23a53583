/** What each beat leaves of the older figures, so that they follow about the last minute. */
const KEPT_PER_BEAT = 0.97;
/** By then the tally alone is the better measure. */
const SETTLED_BEATS = 12;

/** This instance's part of the calls of all instances on the store. It is 1 until another is heard of. */
export class TrafficShare {
  /** Calls that the others have not been told of. */
  calls = 0;
  /** The units that this instance, and all instances, were seen to charge to the keys that it serves. */
  #ownUnits = 0;
  #allUnits = 0;
  #ownCalls = 0;
  #allCalls = 0;
  #lastTotal = 0;
  #beats = 0;

  // Each measure errs upward: the tally until the others have added to it, and the keys where clients are sticky.
  get value(): number {
    const byCalls = this.#allCalls > 0 ? this.#ownCalls / this.#allCalls : 1;
    return this.#beats < SETTLED_BEATS && this.#allUnits > 0
      ? Math.min(byCalls, this.#ownUnits / this.#allUnits)
      : byCalls;
  }

  noteUnits(own: number, others: number): void {
    if (this.#beats >= SETTLED_BEATS) return;
    this.#ownUnits += own;
    this.#allUnits += own + others;
  }

  /** What to add to the fleet's tally. One more than the calls, so that idle instances have equal shares. */
  take(): number {
    const calls = this.calls + 1;
    this.calls = 0;
    return calls;
  }

  /** The tally stood at `total` once `added` was in it. */
  noteTotal(added: number, total: number): void {
    const all = total - this.#lastTotal;
    // The first total, or the first after a loss, is only where counting starts.
    if (this.#lastTotal > 0 && all >= added) {
      this.#ownCalls = this.#ownCalls * KEPT_PER_BEAT + added;
      this.#allCalls = this.#allCalls * KEPT_PER_BEAT + all;
    }
    this.#lastTotal = total;
    this.#beats++;
  }
}
