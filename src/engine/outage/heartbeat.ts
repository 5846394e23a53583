import type { Scheduler } from '../../common/scheduler.js';

/** The first beats come sooner, each after twice the wait of the last, so that a new instance soon knows its share. */
const FIRST_MS = 16;
const USUAL_MS = 1000;
const TROUBLED_MS = 250;
const IDLE_MS = 15_000;
const BEATS_UNTIL_IDLE = 60;

/** What a beat found: something to try again soon, records to look after, or nothing at all. */
export type Pulse = 'troubled' | 'steady' | 'empty';

/** Runs a beat about once a second while there are calls, and stops once there is nothing to look after. */
export class Heartbeat {
  readonly #scheduler: Scheduler;
  readonly #beat: () => Promise<Pulse>;
  #cancel: (() => void) | undefined;
  #running: Promise<void> | undefined;
  #delayMs = FIRST_MS;
  #quietBeats = Infinity;
  #state: 'waiting' | 'beating' | 'stopped' = 'waiting';

  constructor(scheduler: Scheduler, beat: () => Promise<Pulse>) {
    this.#scheduler = scheduler;
    this.#beat = beat;
  }

  noteCall(): void {
    if (this.#quietBeats >= BEATS_UNTIL_IDLE) this.#beatIn(this.#delayMs);
    this.#quietBeats = 0;
  }

  /** Brings the next beat forward, unless no call has been made yet. */
  hurry(): void {
    if (this.#cancel) this.#beatIn(FIRST_MS);
  }

  /** No beat follows until the next call. */
  async rest(): Promise<void> {
    await this.#running;
    this.#cancel?.();
    this.#cancel = undefined;
    this.#quietBeats = Infinity;
    this.#delayMs = FIRST_MS;
  }

  stop(): void {
    this.#cancel?.();
    this.#state = 'stopped';
  }

  #beatIn(delayMs: number): void {
    if (this.#state !== 'waiting') return;
    this.#cancel?.();
    this.#cancel = this.#scheduler.after(delayMs, () => (this.#running = this.#run()), { background: true });
  }

  async #run(): Promise<void> {
    this.#state = 'beating';
    this.#cancel = undefined;
    // Only a broken clock throws, and that is reported to whoever calls next.
    const pulse = await this.#beat().catch((): Pulse => 'steady');
    if (this.#state !== 'beating') return;
    this.#state = 'waiting';
    this.#delayMs = Math.min(2 * this.#delayMs, USUAL_MS);
    if (pulse === 'troubled') this.#beatIn(Math.min(this.#delayMs, TROUBLED_MS));
    else if (++this.#quietBeats < BEATS_UNTIL_IDLE) this.#beatIn(this.#delayMs);
    else if (pulse === 'steady') this.#beatIn(IDLE_MS);
  }
}
