import type { MaybePromise } from '../common/promises.js';
import type { Charge, Operation } from '../model/charge.js';
import type { ChargeResult, EngineDecision } from '../model/decision.js';
import { type Outcome, PartialFailure, StoreError } from '../model/outcome.js';
import type { Observer } from '../stores/observers.js';
import type { Backend } from '../stores/store.js';
import { Fallback } from './fallback.js';
import { Leases } from './leases.js';
import { RefusalCache } from './refusal-cache.js';

/** Keeps what this process holds in front of a store in step with it: leases, known refusals and an outage's counts. */
export class StoreAccess {
  readonly #store: Backend;
  readonly #undo: (result: ChargeResult) => void;
  readonly #refusals = new RefusalCache();
  readonly #leases: Leases;
  readonly #fallback: Fallback;
  /** A field, since the store holds its observers weakly. */
  readonly #observer: Observer = {
    onGiveBack: (charges) => this.#refusals.forget(charges),
    onClear: () => this.#forgetAll(),
    onClosing: () => this.#leases.close(),
  };
  /** Goes up with each block and reset, which may overtake a refusal that takes several steps. */
  #administrations = 0;

  /** `undo` gives back what one shard admitted of a call that is then refused. */
  constructor(store: Backend, undo: (result: ChargeResult) => void) {
    this.#store = store;
    this.#undo = undo;
    this.#leases = new Leases({
      now: () => store.now(),
      send: (operation, charges) => this.#change(operation, charges),
    });
    this.#fallback = new Fallback(store.clock);
    store.observers.add(this.#observer);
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
    return new Promise((resolve) => this.#store.run(operation, charges, resolve));
  }

  /** Like `run`, but the fallback answers if the store fails. */
  async ask(operation: 'peek' | 'refuse', charges: readonly Charge[]): Promise<EngineDecision> {
    const outcome = await this.run(operation, charges);
    return outcome instanceof StoreError ? this.#fallback.decide(operation, charges, outcome) : outcome;
  }

  /** An adjustment goes to wherever the charges were counted. */
  adjust(charges: readonly Charge[]): MaybePromise<Outcome> {
    return charges[0]!.isLocal ? this.#fallback.counts.runSync('adjust', charges) : this.#change('adjust', charges);
  }

  /** Rejects if the store fails. */
  async administer(operation: 'block' | 'reset', charge: Charge): Promise<void> {
    this.#administrations++;
    this.#leases.revoke(charge);
    const outcome = await this.#change(operation, [charge]);
    if (outcome instanceof StoreError) throw outcome;
    // The fallback is changed last, so that a change that failed leaves nothing behind.
    if (this.#fallback.counts.size > 0) this.#fallback.counts.runSync(operation, [charge]);
  }

  #consumeInStore(charges: readonly Charge[], askedAt: number): Promise<EngineDecision> {
    const administrations = this.#administrations;
    return new Promise((resolve) => {
      this.#store.run('consume', charges, (outcome) => {
        if (outcome instanceof StoreError) return resolve(this.#consumeWithout(charges, outcome));
        if (outcome.allowed) this.#refusals.forget(charges);
        else if (administrations === this.#administrations)
          this.#refusals.remember(outcome, askedAt, this.#store.now());
        resolve(outcome);
      });
    });
  }

  #consumeWithout(charges: readonly Charge[], error: StoreError): EngineDecision {
    const decision = this.#fallback.decide('consume', charges, error);
    if (!decision.allowed && error instanceof PartialFailure) for (const result of error.admitted) this.#undo(result);
    return decision;
  }

  // A refusal that was already on its way back is remembered after the change is sent, so it is forgotten twice.
  #change(operation: Operation, charges: readonly Charge[]): Promise<Outcome> {
    if (operation !== 'consume') this.#refusals.forget(charges);
    return new Promise((resolve) => {
      this.#store.run(operation, charges, (outcome) => {
        if (outcome instanceof StoreError || outcome.allowed) this.#refusals.forget(charges);
        resolve(outcome);
      });
    });
  }

  async #forgetAll(): Promise<void> {
    this.#administrations++;
    this.#refusals.forgetAll();
    await Promise.all([this.#leases.revokeAll(), this.#fallback.counts.clear()]);
  }
}
