import type { StoreError } from '../command.js';
import type { Health } from './health.js';

const FAILURES_TO_OPEN = 3;
const PROBE_EVERY_MS = 250;

/** While it is open, calls fail at once and probes test the server, so no user's call pays for an outage. */
export class Breaker {
  /** Set while the breaker is open. */
  failure: StoreError | undefined;
  readonly #health: Health;
  readonly #probe: () => void;
  #failuresInARow = 0;
  #prober: NodeJS.Timeout | undefined;

  constructor(health: Health, probe: () => void) {
    this.#health = health;
    this.#probe = probe;
  }

  succeeded(): void {
    this.#failuresInARow = 0;
    if (!this.failure) return;
    this.failure = undefined;
    this.stop();
    this.#health.laneUp();
  }

  failed(error: StoreError): void {
    if (++this.#failuresInARow >= FAILURES_TO_OPEN) this.open(error);
    else this.#health.callFailed(error);
  }

  open(error: StoreError): void {
    const wasOpen = this.failure !== undefined;
    this.failure = error;
    if (wasOpen) return;
    this.#prober = setInterval(this.#probe, PROBE_EVERY_MS).unref();
    this.#health.laneDown(error);
  }

  stop(): void {
    clearInterval(this.#prober);
  }
}
