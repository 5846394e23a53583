import type { Observer, StoreEvent } from '../stores/observers.js';
import type { Backend } from '../stores/store.js';
import type { Logger } from './log.js';

const CHECK_EVERY_MS = 3000;

/** Follows and logs the store's state. It also checks the store, or only a request would find an outage. */
export class StoreWatch implements Observer {
  /** Whether any check has passed. */
  hasAnswered = false;
  /** Why the store is down, if it is. */
  outage: string | undefined;
  readonly #log: Logger;
  readonly #timer: NodeJS.Timeout;

  constructor(store: Backend, log: Logger, timeoutMs: () => number | undefined) {
    const check = async (): Promise<void> => {
      if (await store.check(timeoutMs())) this.hasAnswered = true;
    };
    this.#log = log;
    store.observers.add(this);
    this.#timer = setInterval(check, CHECK_EVERY_MS).unref();
    void check();
  }

  readonly onEvent = (event: StoreEvent): void => {
    if (event.type === 'store-up') {
      this.outage = undefined;
      this.#log.info('store up');
    } else if (event.type === 'store-down') {
      this.outage = event.error.message;
      this.#log.error({ error: this.outage }, 'store down');
    } else if (event.type === 'store-lost') this.#log.error({ error: event.error.message }, 'store lost counts');
    else if (event.type === 'store-dropped')
      this.#log.error({ writes: event.writes, units: event.units }, 'writes dropped');
    else this.#log.warn({ error: event.error.message }, 'store call failed');
  };

  stopChecking(): void {
    clearInterval(this.#timer);
  }
}
