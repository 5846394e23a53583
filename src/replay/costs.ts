import { costOfUsage } from '../costs/pricing.js';
import type { RuleCharge } from '../rules/demand.js';
import type { LoggedCost } from './formats/parsed-line.js';

/** Usage comes first, since it can be counted by other rules and at other prices than those that logged it. */
function costIn({ model, usage, byRule }: LoggedCost, { rule: { name, metering }, cost }: RuleCharge): number {
  if (!metering) return cost;
  const ofUsage =
    usage && !metering.actual ? costOfUsage(metering, { ...usage, model: usage.model ?? model }) : undefined;
  return ofUsage ?? byRule.get(name) ?? cost;
}

/** Charges what the request turned out to cost, in place of a reservation. */
export function withLoggedCost(charges: readonly RuleCharge[], logged: LoggedCost): RuleCharge[] {
  return charges
    .map((charge) => ({ ...charge, estimate: undefined, cost: costIn(logged, charge) }))
    .filter(({ cost }) => cost > 0);
}
