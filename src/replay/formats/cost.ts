import { countIn, type Json } from '../../costs/formats/format.js';
import { loggedBill } from '../../costs/logged.js';
import type { LoggedCost } from './parsed-line.js';

/** From a line of the gateway's log. What a refused request would have cost is not known, so its reservation stands in. */
export function loggedCostIn({ model, ending, usage, costs, refusedBy, reserved }: Json): LoggedCost | undefined {
  if (!costs && reserved === undefined) return undefined;
  const byRule = new Map<string, number>();
  for (const [name, cost] of Object.entries(costs ?? { [refusedBy]: reserved })) {
    if (countIn(cost) !== undefined) byRule.set(name, countIn(cost)!);
  }
  const bill = loggedBill({ ending, usage });
  return {
    model: typeof model === 'string' ? model : undefined,
    usage: bill?.ending === 'reported' ? bill.usage : undefined,
    byRule,
  };
}
