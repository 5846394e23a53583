/** The longest that the server is asked to wait for a lock. */
export const MAX_WAIT_MS = 1000;
/** How long the server counts as busy after the last sign of it. */
const BUSY_FOR_MS = 2000;

/**
 * Tells a wait for a lock from an outage, though both are silent. At first the server may wait only a part of the
 * timeout, so it says in time that it is busy. From then on it waits its turn, and deadlines allow for that.
 */
export class LockWaits {
  #busyUntil = 0;
  #fastestMs = Infinity;

  /** What to add to the deadline of a round trip. A fleet that starts at once may find the server busy from the first. */
  get graceMs(): number {
    return this.#fastestMs === Infinity || performance.now() < this.#busyUntil ? MAX_WAIT_MS : 0;
  }

  noteBusy(): void {
    this.#busyUntil = performance.now() + BUSY_FOR_MS;
  }

  /** A late reply is a sign too, and the only one of a queue in PgBouncer. */
  noteReply(tookMs: number, timeoutMs: number): void {
    const usualMs = this.#fastestMs === Infinity ? 0 : this.#fastestMs;
    if (tookMs - usualMs >= briefWaitMs(timeoutMs)) this.noteBusy();
    this.#fastestMs = Math.min(this.#fastestMs, tookMs);
  }
}

export const briefWaitMs = (timeoutMs: number): number => Math.min(Math.ceil(timeoutMs / 4), MAX_WAIT_MS);
