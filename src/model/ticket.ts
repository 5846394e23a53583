import type { LimitDescription } from '../algorithms/descriptions.js';
import type { Meter } from '../algorithms/limit.js';
import type { Stamp } from '../algorithms/status.js';
import type { Adjustment, Charge } from './charge.js';
import type { Policy } from './policy.js';

/** What an admitted charge took. It is plain data, so that any process can settle it. */
export interface Ticket {
  readonly scope: string;
  readonly key: string;
  readonly cost: number;
  readonly limits: readonly {
    readonly id: number;
    readonly signature: string;
    /** Thresholds are percentages of this quota, even if a reload has changed the limit. */
    readonly quota?: number;
    readonly stamp: Stamp;
  }[];
  /** As on the charge. */
  readonly isReservation?: boolean | undefined;
  /** A client's own limits, of which whoever settles may never have heard. */
  readonly ownLimits?: readonly LimitDescription[];
  /** The charge was counted in this process while the store was failing, and can only be settled here. */
  readonly isLocal?: boolean | undefined;
}

/** How admitted work turned out. */
export interface Settlement {
  /** Default: what was charged. */
  readonly cost?: number | undefined;
  readonly freesSlots?: boolean;
}

export const UNDO: Settlement = { cost: 0, freesSlots: true };

/**
 * The charge for the `adjust` that settles a ticket. `policy` has the limits now in force: since the ticket was
 * issued, a reload may have changed a limit's numbers, or removed it.
 */
export function adjustmentFor(ticket: Ticket, policy: Policy, { cost = ticket.cost, freesSlots }: Settlement): Charge {
  const limits: Meter[] = [];
  const adjustments: Adjustment[] = [];
  for (const { id, signature, stamp } of ticket.limits) {
    const limit =
      policy.limits.find((each) => each.signature === signature) ?? policy.limits.find((each) => each.id === id);
    if (!limit) continue;
    const extra = (limit.isHeld && freesSlots ? 0 : limit.unitsFor(cost)) - limit.unitsFor(ticket.cost);
    limits.push(limit);
    adjustments.push({ giveBack: Math.max(0, -extra), take: Math.max(0, extra), stamp });
  }
  return { policy: policy.with({ limits }), key: ticket.key, cost: ticket.cost, adjustments, isLocal: ticket.isLocal };
}
