import { Pace } from './pace.js';

/** The calls that wait for one server. They take turns at the front, in order of arrival, with retries first. */
export class Line {
  readonly pace = new Pace();
  readonly #retries = new Set<() => void>();
  readonly #newcomers = new Set<() => void>();
  #isFrontTaken = false;
  #wakeFront: (() => void) | undefined;

  get length(): number {
    return this.#retries.size + this.#newcomers.size + (this.#isFrontTaken ? 1 : 0);
  }

  /** Resolves to whether the call reached the front in time. If it did, it must `leaveFront`. */
  async reachFront(isRetry: boolean, maxWaitMs: number, signal: AbortSignal): Promise<boolean> {
    if (!this.#isFrontTaken) {
      this.#isFrontTaken = true;
      return true;
    }
    const queue = isRetry ? this.#retries : this.#newcomers;
    return doze(maxWaitMs, signal, (wake) => {
      queue.add(wake);
      return () => queue.delete(wake);
    });
  }

  leaveFront(): void {
    const [next] = this.#retries.size > 0 ? this.#retries : this.#newcomers;
    if (next) next();
    else this.#isFrontTaken = false;
  }

  /** For the call at the front: sleeps for this long, or until there is news. */
  async sleep(ms: number, signal: AbortSignal): Promise<void> {
    await doze(ms, signal, (wake) => {
      this.#wakeFront = wake;
      return () => (this.#wakeFront = undefined);
    });
  }

  announceNews(): void {
    this.#wakeFront?.();
  }
}

/** Resolves to true if woken and to false if the time runs out. `subscribe` returns how to unsubscribe. */
function doze(ms: number, signal: AbortSignal, subscribe: (wake: () => void) => () => void): Promise<boolean> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const endWith = (settle: () => void) => (): void => {
      clearTimeout(timer);
      signal.removeEventListener('abort', abort);
      unsubscribe();
      settle();
    };
    const abort = endWith(() => reject(signal.reason));
    const giveUp = endWith(() => resolve(false));
    const timer = setTimeout(giveUp, Math.max(0, Math.ceil(ms)));
    const unsubscribe = subscribe(endWith(() => resolve(true)));
    signal.addEventListener('abort', abort);
  });
}
