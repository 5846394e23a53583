import type { Meter } from '../algorithms/limit.js';
import type { Stamp } from '../algorithms/status.js';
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
  /** For `adjust`: one for each of the policy's limits. */
  readonly adjustments?: readonly Adjustment[];
  /** The charge was counted in this process while the store was failing, and so is adjusted here too. */
  readonly isLocal?: boolean | undefined;
}

/** Gives back units of the charge that `stamp` marks, then takes new ones whether or not they fit. */
export interface Adjustment {
  readonly giveBack: number;
  readonly take: number;
  readonly stamp: Stamp;
}

/**
 * - `consume` charges if every limit has room, and else counts the refusal toward bans.
 * - `peek` changes nothing.
 * - `refuse` is `consume` for a call that was already refused elsewhere.
 * - `adjust` applies each charge's adjustments.
 * - `block` shuts each key out for `cost` milliseconds. 0 lifts a block.
 * - `reset` deletes each record.
 */
export type Operation = 'consume' | 'peek' | 'refuse' | 'adjust' | 'block' | 'reset';

/** Names a charge's record within a process. */
export function recordId({ policy: { scope }, key }: Charge): string {
  return `${scope.length}:${scope}${key}`;
}

/** Names one limit's count in a charge's record. */
export const countId = (charge: Charge, limit: Meter): string => `${limit.id} ${recordId(charge)}`;
