import { checkOptions, wholeNumber } from '../../common/arguments.js';
import type { Scheduler } from '../../common/scheduler.js';
import { inBackground } from '../../common/timers.js';
import { apply } from '../../model/apply.js';
import type { Charge, Operation } from '../../model/charge.js';
import type { EngineDecision } from '../../model/decision.js';
import { type OnOutcome, StoreError } from '../../model/outcome.js';
import { Backend, type Clock, type Store } from '../store.js';
import { warnIfClustered } from './cluster.js';
import type { IndexMaker } from './key-index.js';
import { MemoryTable } from './table.js';

export interface MemoryStoreOptions {
  /** The most keys held. A full store drops expired keys, then those never refused, then the rest, but none with a grant or an override. Default: 1,000,000. */
  maxKeys?: number;
  /** Returns epoch milliseconds. For tests and replay. */
  clock?: Clock;
}

export interface MemoryStore extends Store {
  readonly kind: 'memory';
  /** The keys held now, with those that have expired and are not yet freed. */
  readonly size: number;
}

/** Keeps counts in this process. It needs no set-up, and never keeps the process alive. */
export function memoryStore(options: MemoryStoreOptions = {}): MemoryStore {
  checkOptions('memoryStore', options, ['maxKeys', 'clock']);
  warnIfClustered();
  return new MemoryBackend(options);
}

const SWEEP_EVERY_MS = 1000;
const FULL_OF_GRANTS =
  'Keys with a grant or an override are never evicted, and they fill 90% of the memory store. Raise maxKeys.';

export class MemoryBackend extends Backend implements MemoryStore {
  readonly kind = 'memory';
  protected readonly table: MemoryTable;
  #sweeper: ReturnType<typeof setTimeout> | undefined;

  constructor({ maxKeys = 1_000_000, clock }: MemoryStoreOptions, scheduler?: Scheduler, newIndex?: IndexMaker) {
    super(clock, scheduler);
    this.table = new MemoryTable(wholeNumber('maxKeys', maxKeys, 1, 1e9), newIndex);
  }

  get size(): number {
    return this.table.size;
  }

  runSync(operation: Operation, charges: readonly Charge[]): EngineDecision {
    if (operation === 'consume' && charges.length === 1) return this.consumeOne(charges[0]!);
    return this.applyInFull(operation, charges, this.now());
  }

  consumeOne(charge: Charge): EngineDecision {
    const now = this.now();
    return this.table.admit(charge, now) ?? this.#consumeSlowly(charge, now);
  }

  run(operation: Operation, charges: readonly Charge[], reply: OnOutcome): void {
    if (operation === 'amend' && !this.table.canEntitle(charges[0]!))
      reply(new StoreError(FULL_OF_GRANTS, { overloaded: true }));
    else reply(this.runSync(operation, charges));
  }

  /** Deletes the record, books and all. */
  remove(charge: Charge): void {
    this.table.select(charge);
    this.table.clear();
  }

  async *records(): AsyncGenerator<[scope: string, key: string]> {
    yield* this.table.records();
  }

  async clear(): Promise<void> {
    this.table.removeAll();
  }

  async close(): Promise<void> {
    clearTimeout(this.#sweeper);
    this.#sweeper = undefined;
  }

  #consumeSlowly(charge: Charge, now: number): EngineDecision {
    const decision = this.applyInFull('consume', [charge], now);
    if (decision.allowed) this.table.noteAdmission(decision);
    return decision;
  }

  protected applyInFull(operation: Operation, charges: readonly Charge[], now: number): EngineDecision {
    this.table.now = now;
    if (this.#sweeper === undefined) this.#sweepIn(SWEEP_EVERY_MS);
    return apply(this.table, operation, charges, now);
  }

  #sweepIn(delayMs: number): void {
    this.#sweeper = inBackground(setTimeout(MemoryBackend.#sweep, delayMs, new WeakRef(this)));
  }

  // The timer holds the store weakly, so a store that nobody uses is collected with all its keys.
  static #sweep(ref: WeakRef<MemoryBackend>): void {
    const store = ref.deref();
    if (!store) return;
    store.#sweeper = undefined;
    try {
      store.table.now = store.now();
    } catch {
      return; // A broken clock is reported to whoever calls next.
    }
    const hasMore = store.table.sweep();
    if (store.size > 0) store.#sweepIn(hasMore ? 1 : SWEEP_EVERY_MS);
  }
}
