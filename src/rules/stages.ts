import { hasAdaptive } from '../engine/adaptive/index.js';
import type { WaitOptions } from '../engine/waiting/room.js';
import type { RuleCharge } from './demand.js';

export const isDelayed = ({ rule }: RuleCharge): boolean => rule.action === 'delay';

/**
 * Splits the charges of a request that may wait into groups that are decided one after another.
 *
 * 1. Rules that refuse at once, so that nobody waits only to be refused by them.
 * 2. Rules that delay.
 * 3. Each rule with `share` alone, so that all its clients meet in one queue, whatever other rules they are under.
 * 4. Adaptive limits, whose slots are for requests that go straight to the server.
 */
export function stagesOf(charges: readonly RuleCharge[]): (readonly RuleCharge[])[] {
  if (charges.length === 1) return [charges];
  const waiting = (group: readonly RuleCharge[]): RuleCharge[][] => [
    group.filter((charge) => isDelayed(charge) && !charge.sharing),
    ...group.filter(({ sharing }) => sharing).map((charge) => [charge]),
  ];
  const strict = (group: readonly RuleCharge[]): RuleCharge[] => group.filter((charge) => !isDelayed(charge));
  const adaptive = charges.filter((charge) => hasAdaptive([charge]));
  const stored = charges.filter((charge) => !adaptive.includes(charge));
  return [strict(stored), ...waiting(stored), ...waiting(adaptive), strict(adaptive)].filter(
    ({ length }) => length > 0,
  );
}

/** Gives the function that says how each stage may wait. The shortest `maxWait` covers all of them together. */
export function waitOptionsFor(
  charges: readonly RuleCharge[],
  signal: AbortSignal | undefined,
): (stage: readonly RuleCharge[]) => WaitOptions {
  const clock = charges[0]!.policy.clock ?? Date.now;
  const maxWaitMs = Math.min(...charges.filter(isDelayed).map(({ rule }) => rule.maxWaitMs));
  let startedAt: number | undefined;
  return (stage) => {
    const now = clock();
    startedAt ??= now;
    return {
      maxWaitMs: Math.max(0, maxWaitMs - (now - startedAt)),
      maxQueue: Math.min(...stage.map(({ rule }) => rule.maxQueue)),
      signal,
      ...stage[0]!.sharing,
    };
  };
}
