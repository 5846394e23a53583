import type { Books } from './books.js';

/** Where a charge landed, which is all that giving it back needs. */
export interface Stamp {
  readonly at: number;
  /** The algorithm's own note, as `charge` returned it. */
  readonly mark: number;
}

/** The states that say what a counter's figure includes, so that it can be put back exactly. Either may be empty. */
export interface Lineage {
  readonly history: readonly number[];
  readonly writers: readonly number[];
}

/** What a status copies from its limit. */
export type NamedQuota = { readonly name: string; readonly quota: number };

/** How one limit stands after a call. */
export interface LimitStatus {
  readonly name: string;
  /** Whether this limit had room. */
  readonly allowed: boolean;
  /** The quota, or the key's override of it. */
  readonly limit: number;
  /** The whole units available after this call, with any credit, and never below 0. */
  readonly remaining: number;
  /** 0 if there was room. Else the fewest milliseconds until there is, or `Infinity` if the cost can never fit. */
  readonly retryAfterMs: number;
  /** The fewest milliseconds until the whole quota is available again. */
  readonly resetAfterMs: number;
}

/** A `LimitStatus` that also knows, out of users' sight, where its charge landed. */
export class StampedStatus implements LimitStatus {
  declare readonly name: string;
  declare readonly allowed: boolean;
  declare readonly limit: number;
  declare readonly remaining: number;
  declare readonly retryAfterMs: number;
  declare readonly resetAfterMs: number;
  readonly #at: number;
  readonly #mark: number;

  constructor(limit: NamedQuota, remaining: number, retryAfterMs: number, resetAfterMs: number, at = -1, mark = 0) {
    this.name = limit.name;
    this.allowed = retryAfterMs === 0;
    this.limit = limit.quota;
    this.remaining = remaining;
    this.retryAfterMs = retryAfterMs;
    this.resetAfterMs = resetAfterMs;
    this.#at = at;
    this.#mark = mark;
  }

  /** Undefined if nothing was charged. */
  get stamp(): Stamp | undefined {
    return this.#at < 0 ? undefined : { at: this.#at, mark: this.#mark };
  }

  /** The limit, and what the key's grants add to it in this period. */
  get capacity(): number {
    return this.limit;
  }

  /** So that a status can stand for its limit, as it was enforced. */
  get quota(): number {
    return this.limit;
  }

  /** The units in use, which may pass the limit. Known once the store has charged or peeked. */
  get used(): number {
    return this.capacity - this.remaining;
  }

  /** When the whole quota is back, by the store's clock. Known once the store has charged or peeked. */
  get resetAt(): number {
    return this.#at + this.resetAfterMs;
  }

  /**
   * The time to which `resetAfterMs` counts, by the store's clock. Adding it to another reading of a clock would give a
   * time that wobbles from call to call. Undefined if no store gave the figures.
   */
  get wholeAt(): number | undefined {
    return this.#at < 0 ? undefined : this.#at + this.resetAfterMs;
  }

  /** The time of these figures, by the store's clock. */
  get seenAt(): number {
    return this.#at;
  }

  /** Whether the store found no trace of this count. */
  get isFirst(): boolean {
    return false;
  }

  /** When the key's block ends, by the store's clock. 0 if the call met none. */
  get blockedUntil(): number {
    return 0;
  }

  /** Whether that block is a ban. */
  get isBanned(): boolean {
    return false;
  }

  /** Undefined if there are none, or a shortcut did not read them. */
  get books(): Books | undefined {
    return undefined;
  }

  get lineage(): Lineage | undefined {
    return undefined;
  }

  /** A copy for when these do not follow from the other figures. */
  withUsage(limit: NamedQuota, details: StatusDetails): StampedStatus {
    return new UsageStatus(limit, this, details);
  }
}

export type StatusDetails = Pick<
  StampedStatus,
  'used' | 'resetAt' | 'wholeAt' | 'seenAt' | 'isFirst' | 'blockedUntil' | 'isBanned' | 'capacity' | 'books' | 'lineage'
>;

// These are classes apart, so that the usual status has fewer fields to fill.

/** The status of a count's first charge. */
export class FirstStatus extends StampedStatus {
  override get isFirst(): boolean {
    return true;
  }
}

/** The status of a charge by a key that has credit. */
export class CreditedStatus extends StampedStatus {
  readonly #capacity: number;

  constructor(limit: NamedQuota, capacity: number, used: number, resetAfterMs: number, at: number) {
    super(limit, capacity - used, 0, resetAfterMs, at, 0);
    this.#capacity = capacity;
  }

  override get capacity(): number {
    return this.#capacity;
  }
}

/** A status whose waits do not count from a charge: a refusal, or an admission from a lease. */
export class DatedStatus extends StampedStatus {
  readonly #wholeAt: number | undefined;

  constructor(
    limit: NamedQuota,
    remaining: number,
    retryAfterMs: number,
    resetAfterMs: number,
    wholeAt: number | undefined,
    stamp?: Stamp,
  ) {
    super(limit, remaining, retryAfterMs, resetAfterMs, stamp?.at, stamp?.mark);
    this.#wholeAt = wholeAt;
  }

  override get wholeAt(): number | undefined {
    return this.#wholeAt;
  }

  override get resetAt(): number {
    return this.#wholeAt ?? super.resetAt;
  }

  override get seenAt(): number {
    return this.resetAt - this.resetAfterMs;
  }
}

class UsageStatus extends DatedStatus {
  readonly #details: StatusDetails;

  constructor(limit: NamedQuota, status: StampedStatus, details: StatusDetails) {
    super(limit, status.remaining, status.retryAfterMs, status.resetAfterMs, details.wholeAt, status.stamp);
    this.#details = details;
  }

  override get used(): number {
    return this.#details.used;
  }

  override get resetAt(): number {
    return this.#details.resetAt;
  }

  override get seenAt(): number {
    return this.#details.seenAt;
  }

  override get isFirst(): boolean {
    return this.#details.isFirst;
  }

  override get blockedUntil(): number {
    return this.#details.blockedUntil;
  }

  override get isBanned(): boolean {
    return this.#details.isBanned;
  }

  override get capacity(): number {
    return this.#details.capacity;
  }

  override get books(): Books | undefined {
    return this.#details.books;
  }

  override get lineage(): Lineage | undefined {
    return this.#details.lineage;
  }
}
