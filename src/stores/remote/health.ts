import { throttle } from '../../common/timers.js';
import { StoreError } from '../../model/outcome.js';
import type { Observers } from '../observers.js';

/** Redis quotes the arguments of a command that it does not know, even those of AUTH. */
const ECHOED_ARGUMENTS = /, with args beginning with.*/s;

/** Cloudflare's errors have the flag. Others only say the word. */
const saysOverloaded = (cause: unknown): boolean =>
  cause instanceof Error &&
  ((cause as { overloaded?: unknown }).overloaded === true || /\boverloaded\b/i.test(cause.message));

/** Turns the state of a store's lanes into events. The store is down while any of them is. */
export class Health {
  /** Calls not yet sent, in all lanes. */
  queued = 0;
  #lanesDown = 0;
  readonly #mayReport = throttle();

  /** @param name The server as messages call it, with no password in it. */
  constructor(
    readonly name: string,
    readonly observers: Observers,
  ) {}

  failure(cause: unknown): StoreError {
    // Only the text is kept: a client's error object can hold the command, and so a password.
    const text = String(cause instanceof Error ? cause.message || (cause as { code?: string }).code : cause);
    return new StoreError(`${this.name}: ${text.replace(ECHOED_ARGUMENTS, '')}`, { overloaded: saysOverloaded(cause) });
  }

  /** For a call that failed alone, while the rest of its batch was decided. */
  callFailure(cause: unknown): StoreError {
    const error = this.failure(cause);
    error.isAlone = true;
    this.callFailed(error);
    return error;
  }

  laneDown(error: StoreError): void {
    if (this.#lanesDown++ === 0) this.observers.event({ type: 'store-down', error });
  }

  laneUp(): void {
    if (--this.#lanesDown === 0) this.observers.event({ type: 'store-up' });
  }

  callFailed(error: StoreError): void {
    if (this.#lanesDown === 0 && this.#mayReport()) this.observers.event({ type: 'store-error', error });
  }
}
