import { amountIn } from '../costs/formats/format.js';
import type { Reservation } from '../engine/reservation.js';
import type { RuleCharge } from '../rules/demand.js';
import { isUncounted } from '../rules/rule.js';

function costHeaderOf({ rule: { metering } }: RuleCharge): string | undefined {
  return metering?.actual && 'header' in metering.actual ? metering.actual.header : undefined;
}

export const readsCostHeader = ({ charges }: Reservation<RuleCharge>): boolean => charges.some(costHeaderOf);

/** Settles the rules with `actual: header:NAME` whose header the application's response has. */
export function settleFromHeaders(
  reservation: Reservation<RuleCharge>,
  status: number,
  header: (name: string) => unknown,
): Promise<boolean> {
  return reservation.settle((charge) => {
    const name = costHeaderOf(charge);
    return name === undefined || isUncounted(charge.rule, status) ? undefined : amountIn(header(name));
  });
}
