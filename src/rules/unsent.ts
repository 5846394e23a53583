import { DAY_MS } from '../common/units.js';
import { Reservation, type Settler } from '../engine/reservation.js';
import type { RuleCharge } from './demand.js';
import type { Admission } from './types.js';

/**
 * Whether a request that never reaches its server gets the charge back. A quota pays for service, so it does. A rate
 * alone does not, since it must hold back the retries. Rules with `countStatuses` or a metered cost settle themselves.
 */
export const isRefundedIfUnsent = ({ rule, policy }: RuleCharge): boolean =>
  !rule.countStatuses && !rule.metering && policy.limits.some(({ windowMs, isHeld }) => windowMs >= DAY_MS && !isHeld);

/** Most requests have no reservation, so one is made only now that it is needed. */
export function refundUnsent(
  engine: Settler,
  charges: readonly RuleCharge[],
  { reservation, decisions }: Pick<Admission, 'reservation' | 'decisions'>,
): Promise<boolean> {
  const open = reservation ?? new Reservation(engine, charges, decisions);
  return open.settle((charge) => (isRefundedIfUnsent(charge) ? 0 : undefined));
}
