import { warner } from '../common/warnings.js';
import type { Charge } from '../model/charge.js';

/**
 * `store-down` and `store-up` come once for each change of state. `store-error` is a call that failed while
 * the store counted as up, and comes at most once a second. `store-lost` says that the store has lost counts.
 * `store-dropped` says how many changes that waited for it were given up, and their units in all.
 */
export type StoreEvent =
  | { readonly type: 'store-down'; readonly error: Error }
  | { readonly type: 'store-error'; readonly error: Error }
  | { readonly type: 'store-lost'; readonly error: Error }
  | { readonly type: 'store-dropped'; readonly error: Error; readonly writes: number; readonly units: number }
  | { readonly type: 'store-up' };

/** One round trip to a store. */
export interface BatchReport {
  /** The calls that it carried. */
  readonly size: number;
  readonly latencyMs: number;
}

/** Limiters hear of events and batches, and the engine of the rest. */
export interface Observer {
  readonly onEvent?: ((event: StoreEvent) => void) | undefined;
  readonly onBatch?: ((batch: BatchReport) => void) | undefined;
  /** The store gave back an earlier step of a call that was then refused. */
  readonly onGiveBack?: (charges: readonly Charge[]) => void;
  /** A connection was lost, so the next one may reach a store that has restarted or failed over. */
  readonly onInterruption?: () => void;
  /** Comes before and after every count is removed. */
  readonly onClear?: () => Promise<void>;
  /** The last chance to send anything. */
  readonly onClosing?: () => Promise<void>;
}

const reportFault = (error: unknown): void => console.error('sluicegate: a hook threw an error:', error);

/** Runs a user's hook. One that throws or rejects must not lose a decision, or end the process. */
export function callHook<Args extends unknown[]>(hook: (...args: Args) => unknown, ...args: Args): void {
  try {
    const result = hook(...args);
    if (result instanceof Promise) result.catch(reportFault);
  } catch (error) {
    reportFault(error);
  }
}

/** Who listens to a store. Observers are held weakly, so a store does not keep dropped limiters alive. */
export class Observers {
  readonly #refs = new Set<WeakRef<Observer>>();
  readonly #forgetter = new FinalizationRegistry<WeakRef<Observer>>((ref) => this.#refs.delete(ref));
  #hearsBatches = false;
  readonly #warnedOf = new Set<StoreEvent['type']>();

  add(observer: Observer): void {
    this.#hearsBatches ||= observer.onBatch !== undefined;
    const ref = new WeakRef(observer);
    this.#refs.add(ref);
    this.#forgetter.register(observer, ref);
  }

  event(event: StoreEvent): void {
    const hooks = this.#hooks('onEvent');
    for (const hook of hooks) callHook(hook, event);
    if (hooks.size > 0 || event.type === 'store-up' || event.type === 'store-error') return;
    if (this.#warnedOf.has(event.type)) return;
    this.#warnedOf.add(event.type);
    warner()(`${event.type}: ${event.error.message} (This is said once. Pass onEvent to hear of each change.)`);
  }

  batch(size: number, latencyMs: number): void {
    if (!this.#hearsBatches) return;
    for (const hook of this.#hooks('onBatch')) callHook(hook, { size, latencyMs });
  }

  gaveBack(charges: readonly Charge[]): void {
    for (const hook of this.#hooks('onGiveBack')) hook(charges);
  }

  interrupted(): void {
    for (const hook of this.#hooks('onInterruption')) hook();
  }

  async clear(): Promise<void> {
    for (const hook of this.#hooks('onClear')) await hook();
  }

  async closing(): Promise<void> {
    for (const hook of this.#hooks('onClosing')) await hook();
  }

  /** A function that several limiters were given is called once. */
  #hooks<Name extends keyof Observer>(name: Name): Set<NonNullable<Observer[Name]>> {
    return new Set([...this.#refs].flatMap((ref) => ref.deref()?.[name] ?? []) as NonNullable<Observer[Name]>[]);
  }
}
