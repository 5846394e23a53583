import { countIn, type Json, usageWithDetails } from '../../costs/formats/format.js';
import type { LoggedCost } from './parsed-line.js';

/** From a line of the gateway's log. What a refused request would have cost is not known, so its reservation stands in. */
export function loggedCostIn({ model, usage, costs, refusedBy, reserved }: Json): LoggedCost | undefined {
  if (!costs && reserved === undefined) return undefined;
  const byRule = new Map<string, number>();
  for (const [name, cost] of Object.entries(costs ?? { [refusedBy]: reserved })) {
    if (countIn(cost) !== undefined) byRule.set(name, countIn(cost)!);
  }
  const details = { cached_tokens: usage?.cachedInput, cache_write_tokens: usage?.cacheWrite };
  return {
    model: typeof model === 'string' ? model : undefined,
    usage: usage ? usageWithDetails(usage.input, usage.output, details) : undefined,
    byRule,
  };
}
