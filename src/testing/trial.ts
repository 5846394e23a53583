import type { Limits } from '../algorithms/parse-limits.js';
import { createLimiter } from '../limiter/limiter.js';
import type { Limiter } from '../limiter/types.js';
import type { Decision } from '../model/decision.js';
import type { Clock, Store } from '../stores/store.js';

export type OpenStore = (options: { prefix: string; clock: Clock | undefined }) => Store | PromiseLike<Store>;

const TIMEOUT_MS = 4000;

/** One check's stores. They share a prefix that no other run has, and a clock that moves only when it is told to. */
export class StoreTrial {
  readonly prefix: string = `check-${crypto.randomUUID().slice(0, 13)}:`;
  now: number = Date.now();
  readonly clock: Clock = () => this.now;
  readonly #open: OpenStore;
  readonly #stores: Store[] = [];
  #storeError: Error | undefined;

  constructor(open: OpenStore) {
    this.#open = open;
  }

  async store(options: { prefix?: string; clock?: undefined } = {}): Promise<Store> {
    const store = await this.#open({ prefix: this.prefix, clock: this.clock, ...options });
    this.#stores.push(store);
    return store;
  }

  limiter(store: Store, limits: Limits, name = 'api'): Limiter {
    const onEvent = (event: { type: string; error?: Error }): void => {
      this.#storeError ??= event.error;
    };
    return createLimiter({ name, limits, store, onStoreFailure: 'deny', timeoutMs: TIMEOUT_MS, onEvent });
  }

  /** Throws the store's own error, if the store did not make the decision. */
  async decided(call: Promise<Decision>): Promise<Decision> {
    const decision = await call;
    if (decision.reason === 'unavailable') throw this.#storeError ?? new Error('The store gave no answer.');
    return decision;
  }

  /** The units that the store has left for the key. */
  async remaining(limiter: Limiter, key: string): Promise<number> {
    return (await this.decided(limiter.peek(key))).remaining;
  }

  async close(): Promise<void> {
    await Promise.all(this.#stores.map((store) => store.close()));
  }
}

export function expectSame(what: string, actual: unknown, expected: unknown, remedy = ''): void {
  const [found, wanted] = [JSON.stringify(actual), JSON.stringify(expected)];
  if (found !== wanted) throw new Error(`${what} was ${found}, and should be ${wanted}. ${remedy}`.trimEnd());
}
