import type { Meter } from '../algorithms/limit.js';
import { MAX_PERIOD_MS } from '../common/units.js';
import type { Thresholds } from './thresholds.js';

/** What decides while the store cannot: counts in this process, or the same answer for everyone. */
export type StoreFailurePolicy = 'local' | 'allow' | 'deny';

/** `after` refusals within `withinMs` block the key for `forMs`. */
export interface Ban {
  readonly after: number;
  readonly withinMs: number;
  readonly forMs: number;
}

/** Each refusal that counts toward a ban is stored, so their number is bounded. */
export const MAX_BAN_AFTER = 1000;
export const MAX_BLOCK_MS: number = 100 * MAX_PERIOD_MS;

export interface PolicyOptions {
  /** The limiter's or the rule's name. A scope and a key name one record in a store. */
  readonly scope: string;
  readonly limits: readonly Meter[];
  readonly ban?: Ban | undefined;
  /** The most units that a process may hold per key. */
  readonly lease?: number | undefined;
  readonly thresholds?: Thresholds | undefined;
  readonly onStoreFailure?: StoreFailurePolicy | undefined;
  readonly timeoutMs?: number | undefined;
  /** Whether its records are one-time keys, which must never be put back after a loss. */
  readonly isForOneUse?: boolean | undefined;
  /** The store's injected clock, so that whoever gets a decision can turn its waits into dates. */
  readonly clock?: (() => number) | undefined;
}

/** The terms on which the keys of one limiter or rule are charged. */
export class Policy implements PolicyOptions {
  readonly scope: string;
  readonly limits: readonly Meter[];
  readonly ban: Ban | undefined;
  readonly lease: number;
  readonly thresholds: Thresholds | undefined;
  readonly onStoreFailure: StoreFailurePolicy;
  readonly timeoutMs: number;
  readonly clock: (() => number) | undefined;
  readonly isForOneUse: boolean;
  readonly holdsSlots: boolean;
  /** Whether the engine has more to do after an admission: renew slots, or report thresholds. */
  readonly needsFollowUp: boolean;
  #signature: string | undefined;

  constructor(options: PolicyOptions) {
    const { scope, limits, ban, lease = 0, thresholds, onStoreFailure = 'local', timeoutMs = 250, clock } = options;
    this.scope = scope;
    this.limits = limits;
    this.ban = ban;
    // Units charged ahead would cross a threshold before the client does, and again after they are given back.
    this.lease = thresholds ? 0 : lease;
    this.thresholds = thresholds;
    this.onStoreFailure = onStoreFailure;
    this.timeoutMs = timeoutMs;
    this.clock = clock;
    this.isForOneUse = options.isForOneUse ?? false;
    this.holdsSlots = limits.some((limit) => limit.isHeld);
    this.needsFollowUp = this.holdsSlots || thresholds !== undefined;
  }

  /** Equal for policies that a store treats alike, whatever their scope. */
  get signature(): string {
    const { limits, ban } = this;
    this.#signature ??= [...limits.map((limit) => limit.signature), ban?.after, ban?.withinMs, ban?.forMs].join();
    return this.#signature;
  }

  withoutBan(): Policy {
    return this.ban ? this.with({ ban: undefined }) : this;
  }

  with(changes: Partial<PolicyOptions>): Policy {
    const { scope, limits, ban, lease, thresholds, onStoreFailure, timeoutMs, clock, isForOneUse } = this;
    return new Policy({
      scope,
      limits,
      ban,
      lease,
      thresholds,
      onStoreFailure,
      timeoutMs,
      clock,
      isForOneUse,
      ...changes,
    });
  }
}
