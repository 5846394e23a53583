import { withDeadline } from '../../common/deadline.js';
import { throttle } from '../../common/timers.js';

export const ROWS_PER_SWEEP = 500;

const BACKLOG_PAUSE_MS = 5;
const MIN_PAUSE_MS = 1000;
const MAX_PAUSE_MS = 3_600_000;
const TIMEOUT_MS = 5000;
const REPORT_EVERY_MS = 60_000;

export interface Swept {
  readonly deleted: number;
  /** How soon the next row expires. Undefined if the table is empty. */
  readonly nextInMs: number | undefined;
}

/** A sweep's failure that calls would not meet, and so would not report. */
export class SweepRefusal extends Error {}

/** Deletes expired rows in small steps. It sleeps until the next one expires, so an idle database stays idle. */
export class Sweeper {
  readonly #sweep: (signal: AbortSignal) => Promise<Swept>;
  readonly #report: (problem: string) => void;
  readonly #mayReport = throttle(REPORT_EVERY_MS);
  #timer: NodeJS.Timeout | undefined;
  #dueAt = Infinity;
  #isSweeping = false;
  #isStopped = false;

  /** @param sweep Deletes up to `ROWS_PER_SWEEP` rows. */
  constructor(sweep: (signal: AbortSignal) => Promise<Swept>, report: (problem: string) => void) {
    this.#sweep = sweep;
    this.#report = report;
  }

  /** Also at the start, since a short-lived process would otherwise never sweep. */
  sweepNow(): void {
    this.#sweepWithin(0);
  }

  noteWrite(): void {
    this.#sweepWithin(MIN_PAUSE_MS);
  }

  stop(): void {
    this.#isStopped = true;
    clearTimeout(this.#timer);
  }

  #sweepWithin(ms: number): void {
    const dueAt = performance.now() + ms;
    if (this.#isStopped || dueAt >= this.#dueAt) return;
    clearTimeout(this.#timer);
    this.#dueAt = dueAt;
    this.#timer = setTimeout(() => this.#step(), ms).unref();
  }

  async #step(): Promise<void> {
    this.#dueAt = Infinity;
    if (this.#isSweeping) return this.#sweepWithin(MIN_PAUSE_MS);
    this.#isSweeping = true;
    // Calls report a database that is failing, and the first write to succeed starts the sweeps again.
    const swept = await withDeadline(TIMEOUT_MS, this.#sweep).catch((error): undefined => {
      if (error instanceof SweepRefusal && this.#mayReport())
        this.#report(`expired rows cannot be deleted: ${error.message}`);
    });
    this.#isSweeping = false;
    if (swept?.nextInMs === undefined) return;
    const pauseMs = Math.min(Math.max(swept.nextInMs, MIN_PAUSE_MS), MAX_PAUSE_MS);
    this.#sweepWithin(swept.deleted === ROWS_PER_SWEEP ? BACKLOG_PAUSE_MS : pauseMs);
  }
}
