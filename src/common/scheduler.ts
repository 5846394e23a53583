import { Heap } from './heap.js';
import { inBackground } from './timers.js';

/** Timers that run by a clock. */
export interface Scheduler {
  /** Returns a function that cancels the timer. One in the background does not keep the process alive. */
  after(delayMs: number, run: () => void, options?: { background: boolean }): () => void;
}

export const realTimers: Scheduler = {
  after(delayMs, run, options) {
    const timer = setTimeout(run, delayMs);
    if (options?.background) inBackground(timer);
    return () => clearTimeout(timer);
  },
};

/** A clock that moves only when it is told to. Timers of one time run in the order in which they were set. */
export class ManualScheduler implements Scheduler {
  now = 0;
  readonly #timers = new Heap<{ at: number; order: number; run: () => void }>(
    (a, b) => a.at - b.at || a.order - b.order,
  );
  #added = 0;

  after(delayMs: number, run: () => void): () => void {
    const timer = this.#timers.add({ at: this.now + delayMs, order: this.#added++, run });
    return () => this.#timers.remove(timer);
  }

  hasTimerBy(time: number): boolean {
    const next = this.#timers.first;
    return next !== undefined && next.at <= time;
  }

  /** Moves the clock to the next timer, and runs it. */
  runNext(): void {
    const { at, run } = this.#timers.takeFirst()!;
    this.now = at;
    run();
  }

  /** Runs what is due by then. The clock never goes back. */
  advanceTo(time: number): void {
    while (this.hasTimerBy(time)) this.runNext();
    if (time > this.now) this.now = time;
  }
}
