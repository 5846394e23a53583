import { inBackground } from '../../common/timers.js';
import type { StoreError } from '../../model/outcome.js';
import type { Health } from './health.js';

const FAILURES_TO_OPEN = 3;
const PROBE_EVERY_MS = 250;
/** Time for one probe to connect, and the next to be answered. */
const LAST_CHANCE_MS = 3 * PROBE_EVERY_MS;

/**
 * While it is open, calls fail at once, so no user's call pays for an outage. Probes start at the first failure,
 * so a dead connection is found however few the calls, and only a probe closes it.
 */
export class Breaker {
  /** Set while the breaker is open. */
  failure: StoreError | undefined;
  readonly #health: Health;
  readonly #probe: () => void;
  #failuresInARow = 0;
  #prober: NodeJS.Timeout | undefined;
  #isRetired = false;
  #onClose: (() => void) | undefined;

  constructor(health: Health, probe: () => void) {
    this.#health = health;
    this.#probe = probe;
  }

  succeeded(): void {
    this.#failuresInARow = 0;
  }

  failed(error: StoreError): void {
    this.#startProbing();
    if (++this.#failuresInARow >= FAILURES_TO_OPEN) this.open(error);
    else this.#health.callFailed(error);
  }

  open(error: StoreError): void {
    const wasOpen = this.failure !== undefined;
    this.failure = error;
    this.#startProbing();
    if (!wasOpen) this.#health.laneDown(error);
  }

  close(): void {
    const wasOpen = this.failure !== undefined;
    this.failure = undefined;
    this.#failuresInARow = 0;
    this.#stopProbing();
    if (wasOpen) this.#health.laneUp();
    this.#onClose?.();
  }

  /** Resolves once it is closed, or the probes have had time to find a server that is back. */
  async lastChance(): Promise<void> {
    if (!this.failure) return;
    await new Promise<void>((resolve) => {
      const timer = setTimeout(resolve, LAST_CHANCE_MS);
      this.#onClose = () => resolve(clearTimeout(timer));
    });
  }

  /** For a store that is closing: no probe may connect again. */
  retire(): void {
    this.#isRetired = true;
    this.#stopProbing();
  }

  #startProbing(): void {
    if (!this.#isRetired) this.#prober ??= inBackground(setInterval(this.#probe, PROBE_EVERY_MS));
  }

  #stopProbing(): void {
    clearInterval(this.#prober);
    this.#prober = undefined;
  }
}
