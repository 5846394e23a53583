import { andThen, type MaybePromise } from '../common/promises.js';
import type { Charge, Operation } from '../model/charge.js';
import type { ChargeResult, EngineDecision } from '../model/decision.js';
import { type Outcome, PartialFailure, StoreError } from '../model/outcome.js';
import type { Observer } from '../stores/observers.js';
import { type Backend, isLocal } from '../stores/store.js';
import { Leases } from './leases.js';
import { Continuity } from './outage/index.js';
import { RefusalCache } from './refusal-cache.js';

/** Keeps what this process holds in front of a store in step with it: leases, known refusals and an outage's counts. */
export class StoreAccess {
  readonly #store: Backend;
  readonly #undo: (result: ChargeResult) => void;
  readonly #refusals = new RefusalCache();
  readonly #leases: Leases;
  /** Undefined for a store that cannot fail. */
  readonly #continuity: Continuity | undefined;
  readonly #runner: Pick<Backend, 'run'>;
  /** A field, since the store holds its observers weakly. */
  readonly #observer: Observer = {
    onGiveBack: (charges) => this.#refusals.forget(charges),
    onClear: () => this.#forgetAll(),
    onInterruption: () => this.#continuity?.interrupt(),
    onClosing: () => this.#close(),
  };
  /** Goes up with each block, reset and amendment, which may overtake a refusal that takes several steps. */
  #administrations = 0;

  /**
   * @param undo Gives back what one shard admitted of a call that is then refused.
   * @param onLateWrite Hears of each change that reaches the store after a failure.
   */
  constructor(store: Backend, undo: (result: ChargeResult) => void, onLateWrite: (decision: EngineDecision) => void) {
    this.#store = store;
    this.#undo = undo;
    this.#leases = new Leases({
      now: () => store.now(),
      send: async (operation, charges) =>
        operation === 'adjust' ? this.adjust(charges) : this.#change(operation, charges),
    });
    const onWritten = (decision: EngineDecision): void => {
      this.#refusals.forget(decision.charges);
      onLateWrite(decision);
    };
    this.#continuity = isLocal(store) ? undefined : new Continuity(store, onWritten);
    this.#runner = this.#continuity ?? store;
    store.observers.add(this.#observer);
  }

  /** How many changes wait for the store. */
  get waiting(): number {
    return this.#continuity?.waiting ?? 0;
  }

  readonly consume = (charges: readonly Charge[]): EngineDecision | Promise<EngineDecision> => {
    const now = this.#store.now();
    const isLeased = charges.length === 1 && charges[0]!.policy.lease > 0 && this.#store.canPoolWork;
    const recheck = this.#store.canPoolWork ? this.consume : undefined;
    const known =
      (isLeased ? this.#leases.spend(charges, now) : undefined) ??
      (this.#refusals.isEmpty ? undefined : this.#refusals.recall(charges, now, recheck));
    return known ?? this.#consumeInStore(charges, now);
  };

  /** Gives the store's own answer, or its failure. */
  run(operation: Operation, charges: readonly Charge[]): Promise<Outcome> {
    return new Promise((resolve) => this.#runner.run(operation, charges, resolve));
  }

  /** Like `run`, but the fallback answers if the store fails. */
  async ask(operation: 'peek' | 'refuse', charges: readonly Charge[]): Promise<EngineDecision> {
    const outcome = await this.run(operation, charges);
    return outcome instanceof StoreError ? this.#continuity!.fallBack(operation, charges, outcome) : outcome;
  }

  /** Changes one record. If the store fails, the change waits for it, and `onLate` hears when it is made. */
  adjust(charges: readonly Charge[], onLate?: (decision: EngineDecision) => void): MaybePromise<Outcome> {
    if (!this.#continuity) return this.#change('adjust', charges);
    this.#refusals.forget(charges);
    return andThen(this.#continuity.adjust(charges, onLate), (outcome) => {
      this.#refusals.forget(charges);
      return outcome;
    });
  }

  /** Rejects if the store fails. */
  async administer(operation: 'block' | 'reset' | 'amend', charge: Charge): Promise<EngineDecision> {
    this.#administrations++;
    this.#leases.revoke(charge);
    const outcome = await this.#change(operation, [charge]);
    if (outcome instanceof StoreError) throw outcome;
    this.#continuity?.noteChange(operation, charge);
    return outcome;
  }

  #consumeInStore(charges: readonly Charge[], askedAt: number): Promise<EngineDecision> {
    const administrations = this.#administrations;
    return new Promise((resolve) => {
      this.#runner.run('consume', charges, (outcome) => {
        if (outcome instanceof StoreError) return resolve(this.#consumeWithout(charges, outcome));
        if (charges.length === 1 && charges[0]!.policy.lease > 0) this.#leases.note(outcome);
        if (outcome.allowed) this.#refusals.forget(charges);
        else if (administrations === this.#administrations)
          this.#refusals.remember(outcome, askedAt, this.#store.now());
        resolve(outcome);
      });
    });
  }

  #consumeWithout(charges: readonly Charge[], error: StoreError): EngineDecision {
    const decision = this.#continuity!.fallBack('consume', charges, error);
    if (!decision.allowed && error instanceof PartialFailure) for (const result of error.admitted) this.#undo(result);
    return decision;
  }

  // A refusal that was already on its way back is remembered after the change is sent, so it is forgotten twice.
  #change(operation: Operation, charges: readonly Charge[]): Promise<Outcome> {
    if (operation !== 'consume') this.#refusals.forget(charges);
    return new Promise((resolve) => {
      this.#runner.run(operation, charges, (outcome) => {
        if (outcome instanceof StoreError || outcome.allowed) this.#refusals.forget(charges);
        resolve(outcome);
      });
    });
  }

  async #forgetAll(): Promise<void> {
    this.#administrations++;
    this.#refusals.forgetAll();
    await this.#leases.revokeAll();
    await this.#continuity?.forget();
  }

  async #close(): Promise<void> {
    await this.#leases.close();
    await this.#continuity?.close();
  }
}
