import type { KeepAlive } from '../../http/trail.js';

/**
 * A request's refunds, settlements and releases that are still on their way to the store. A serverless host may freeze
 * as soon as it has the response, so they go to its `waitUntil`, or else the response waits for them.
 */
export class Unfinished {
  readonly #waitUntil: () => KeepAlive | undefined;
  readonly #work: Promise<unknown>[] = [];

  /** @param waitUntil Looks for the host's, which few requests need. */
  constructor(waitUntil: () => KeepAlive | undefined) {
    this.#waitUntil = waitUntil;
  }

  readonly add: KeepAlive = (work) => {
    if (!this.offer(work)) this.#work.push(work);
  };

  /** Says whether the host has taken the work. */
  offer(work: Promise<unknown>): boolean {
    try {
      const waitUntil = this.#waitUntil();
      waitUntil?.(work);
      return waitUntil !== undefined;
    } catch {
      // Hono throws where the runtime has no context, and Next.js's `after` outside a request.
      return false;
    }
  }

  /** Undefined if there is nothing to wait for. */
  done(): Promise<unknown> | undefined {
    return this.#work.length === 0 ? undefined : Promise.allSettled(this.#work);
  }
}
