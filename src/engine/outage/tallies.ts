import type { StampedStatus } from '../../algorithms/status.js';
import type { Tally } from '../../algorithms/tally.js';
import { andThen, type MaybePromise } from '../../common/promises.js';
import type { Charge, Operation } from '../../model/charge.js';
import { type OnOutcome, type Outcome, StoreError } from '../../model/outcome.js';
import { Policy } from '../../model/policy.js';
import type { Backend } from '../../stores/store.js';

const NO_STAMP = { at: 0, mark: 0 };

/** The store's answer, at once if it fails at once, as it does while its breaker is open. */
export function attempt(
  store: Backend,
  operation: Operation,
  charges: readonly Charge[],
  onOutcome?: OnOutcome,
): MaybePromise<Outcome> {
  let early: Outcome | undefined;
  let reply = (outcome: Outcome): void => {
    early = outcome;
  };
  store.run(operation, charges, (outcome) => {
    onOutcome?.(outcome);
    reply(outcome);
  });
  return early ?? new Promise((resolve) => (reply = resolve));
}

/** The records that instances keep for themselves in one shard. They have no scope, so no listing shows them. */
export class Tallies {
  readonly #store: Backend;
  readonly #shard: number;

  constructor(store: Backend, shard: number) {
    this.#store = store;
    this.#shard = shard;
  }

  /** Adds an amount to each tally of the record. With no amounts it only reads. */
  add(
    name: string,
    limits: readonly Tally[],
    amounts: readonly number[] | undefined,
    timeoutMs: number,
  ): MaybePromise<readonly StampedStatus[] | StoreError> {
    const adjustments = amounts?.map((take) => ({ take, giveBack: 0, stamp: NO_STAMP }));
    const charge = { ...this.#chargeOn(name, limits, timeoutMs), adjustments };
    const pending = attempt(this.#store, amounts ? 'adjust' : 'peek', [charge]);
    return andThen(pending, (outcome) => (outcome instanceof StoreError ? outcome : outcome.limits));
  }

  async remove(name: string, timeoutMs: number): Promise<void> {
    await attempt(this.#store, 'reset', [this.#chargeOn(name, [], timeoutMs)]);
  }

  #chargeOn(name: string, limits: readonly Tally[], timeoutMs: number): Charge {
    let suffix = 0;
    while (this.#store.shardOf(`${name}.${suffix}`) !== this.#shard) suffix++;
    return { policy: new Policy({ scope: '', limits, timeoutMs }), key: `${name}.${suffix}`, cost: 1 };
  }
}
