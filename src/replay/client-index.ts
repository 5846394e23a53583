import type { Meter } from '../algorithms/limit.js';
import { KeyIndex, type SlotIndex } from '../stores/memory/key-index.js';
import type { AlgorithmTrial, Comparison } from './comparison.js';
import { Peak } from './peak.js';

/** One client's figures under one rule. */
export interface ClientTally {
  readonly key: string;
  readonly index: ClientIndex;
  /** The same caller's figures under another rule. */
  next: ClientTally | undefined;
  /** Where the store has its counts, if it has any. */
  slot: number | undefined;
  matched: number;
  /** A linked list of its figures under each limit that it has met. A change of tier brings other limits. */
  limits: LimitTally | undefined;
  /** Few clients are ever refused, so the others do without these fields. */
  refusals: { count: number; readonly first: number; last: number; name: string | undefined } | undefined;
}

/** One client under one limit. It is one object, since reaching into memory is most of what a replay costs. */
export class LimitTally extends Peak {
  readonly trials: AlgorithmTrial[] | undefined;

  constructor(
    meter: Meter,
    readonly comparison: Comparison | undefined,
    readonly next: LimitTally | undefined,
  ) {
    super(meter);
    this.trials = comparison?.newTrials();
  }
}

/**
 * The clients of one rule, by key. It is also the store's index for that rule, so that a request's client is
 * searched for once, and not by the tally and the store in turn. A client must be in `byKey` before it is charged.
 */
export class ClientIndex implements SlotIndex {
  /** The client of the request under way. */
  current: ClientTally | undefined;
  readonly byKey = new Map<string, ClientTally>();
  /** For the keys that have no figures of their own, or that the store has shortened. */
  readonly #others = new KeyIndex();

  find(key: string): ClientTally | undefined {
    return this.current?.key === key ? this.current : this.byKey.get(key);
  }

  get(key: string): number | undefined {
    const client = this.find(key);
    return client ? client.slot : this.#others.get(key);
  }

  add(key: string, slot: number): void {
    const client = this.find(key);
    if (client) client.slot = slot;
    else this.#others.add(key, slot);
  }

  delete(key: string): void {
    const client = this.byKey.get(key);
    if (client) client.slot = undefined;
    else this.#others.delete(key);
  }
}
