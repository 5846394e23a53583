import type { Entitlement, PeriodCount } from '../algorithms/books.js';
import type { Meter } from '../algorithms/limit.js';
import type { Lineage, Stamp } from '../algorithms/status.js';
import type { Policy } from './policy.js';

/** A cost against each of a policy's limits, for one key. A store keeps these counts in one record. */
export interface Charge {
  readonly policy: Policy;
  readonly key: string;
  readonly cost: number;
  /**
   * Under thresholds: whether the cost is a guess, which crosses none until it is settled. Undefined where no call
   * reserves, so that open reservations need not be read.
   */
  readonly isReservation?: boolean | undefined;
  /** A smaller try follows if this one is refused, so thresholds take no refusal to mean that the period is full. */
  readonly isTentative?: boolean | undefined;
  /** For `adjust`: one for each of the policy's limits. */
  readonly adjustments?: readonly Adjustment[];
  /** For `adjust`, on the first charge of a call on one record. */
  readonly serial?: Serial | undefined;
  /** For `amend` and `restore`: one for each of the policy's limits. */
  readonly amendments?: readonly Amendment[];
  /** For `restore`. */
  readonly recollection?: Recollection;
  /** The charge was counted in this process while the store was failing, and so is adjusted here too. */
  readonly isLocal?: boolean | undefined;
}

/** Gives back units of the charge that `stamp` marks, then takes new ones whether or not they fit. */
export interface Adjustment {
  readonly giveBack: number;
  readonly take: number;
  readonly stamp: Stamp;
  /** For units that were admitted some time ago. */
  readonly late?: Span | undefined;
}

/** Units were charged from `since` on, and count for nothing from `until` on. */
export interface Span {
  readonly since: number;
  readonly until: number;
}

/** Numbers a change, so that it is made once however often it is sent. */
export interface Serial {
  readonly writer: number;
  readonly number: number;
  /** The number of a change to the record that must come first, or 0. */
  readonly after: number;
  /** For how long the record must keep the number. */
  readonly keepMs: number;
}

/** What to merge into one limit's books. */
export interface Amendment {
  readonly entitlement: Entitlement | undefined;
  readonly periods: readonly PeriodCount[];
  /** When the store showed these. It is 0 for a new change, whose times count from when the store makes it. */
  readonly seenAt: number;
}

export const NO_AMENDMENT: Amendment = { entitlement: undefined, periods: [], seenAt: 0 };

/** What an instance last saw of a record that the store may have lost. Times are the store's. */
export interface Recollection {
  /** One for each of the policy's limits. */
  readonly counts: readonly (Span & {
    readonly used: number;
    readonly seenAt: number;
    readonly lineage?: Lineage | undefined;
  })[];
  /** `seenAt` is 0 if nothing is known of one. */
  readonly block: { readonly until: number; readonly isBan: boolean; readonly seenAt: number };
  /** When the instance last knew that nothing was lost. */
  readonly soundAt: number;
  /** Whether the store has nothing from before then. */
  readonly isEmptied: boolean;
}

/**
 * - `consume` charges if every limit has room, and else counts the refusal toward bans.
 * - `peek` changes nothing.
 * - `refuse` is `consume` for a call that was already refused elsewhere.
 * - `adjust` applies each charge's adjustments.
 * - `block` shuts each key out for `cost` milliseconds. 0 lifts a block.
 * - `reset` deletes each record, but for its books. Its statuses are `isFirst` if no other limit's count was there.
 * - `amend` merges a change into the books of one limit, and answers as `peek` does.
 * - `restore` puts back what is remembered of one record, and answers as `peek` does.
 */
export type Operation = 'consume' | 'peek' | 'refuse' | 'adjust' | 'block' | 'reset' | 'amend' | 'restore';

/** Names a charge's record within a process. */
export function recordId({ policy: { scope }, key }: Charge): string {
  return `${scope.length}:${scope}${key}`;
}

/** Names one limit's count in a charge's record. */
export const countId = (charge: Charge, limit: Meter): string => `${limit.id} ${recordId(charge)}`;
