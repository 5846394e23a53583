import { isAdaptive } from '../../algorithms/adaptive/index.js';
import type { Rule } from '../../rules/rule.js';
import type { Runtime } from '../runtime.js';

/** What one rule is holding now, over all its keys. */
export interface RuleLoad {
  readonly rule: string;
  readonly waiting: number;
  /** Only for a rule with an adaptive limit. `limit` is `max` while the server keeps up. */
  readonly adaptive?: { limit: number; max: number; inFlight: number };
}

const adaptiveLimitOf = (rule: Rule) => [rule, ...rule.overrides].flatMap(({ limits }) => limits).find(isAdaptive);

/** The load of each rule that delays or has an adaptive limit. Of several keys' limits, the lowest is given. */
export function loadsOf({ rules: { engine, rules } }: Runtime): RuleLoad[] {
  const waiting = engine.waitingRoom.countByScope();
  const loads = rules.flatMap((rule): RuleLoad | [] => {
    const max = adaptiveLimitOf(rule)?.max;
    const adaptive = max === undefined ? undefined : { limit: max, max, inFlight: 0 };
    return adaptive || rule.action === 'delay'
      ? { rule: rule.name, waiting: waiting.get(rule.name) ?? 0, adaptive }
      : [];
  });
  const byRule = new Map(loads.map(({ rule, adaptive }) => [rule, adaptive]));
  for (const { scope, limit, inFlight } of engine.adaptive.loads) {
    const total = byRule.get(scope);
    if (!total) continue;
    total.limit = Math.min(total.limit, limit);
    total.inFlight += inFlight;
  }
  return loads;
}
