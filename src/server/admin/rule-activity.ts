import { BoundedMap } from '../../common/bounded-map.js';
import type { Decision, DecisionSource, RefusalReason } from '../../model/decision.js';
import type { Policy } from '../../model/policy.js';
import type { RuleCharge } from '../../rules/demand.js';
import type { Terms } from '../../rules/rule.js';
import type { RuleOutcome } from '../../rules/types.js';
import { HeavyHitters } from './heavy-hitters.js';
import { MINUTES_KEPT, RecentCounts } from './recent.js';

/** What the dashboard draws. `shadowed` is whatever was over a limit and let through, by a shadow or a flag rule. */
export const SERIES = ['admitted', 'refused', 'shadowed'] as const;
export type SeriesName = (typeof SERIES)[number];

const SERIES_OF = { allowed: 'admitted', refused: 'refused', flagged: 'shadowed', shadowed: 'shadowed' } as const;

const MAX_REFUSED_KEYS = 1000;

type BySource = Record<DecisionSource, number>;

const noDecisions = (): BySource => ({ store: 0, cache: 0, lease: 0, fallback: 0 });

/** What one rule has decided in this process. */
export class RuleActivity {
  rule: Terms;
  /** The sum of the costs that responses revealed, in the rule's unit. */
  settled = 0;
  readonly decisions: Record<RuleOutcome, BySource> = {
    allowed: noDecisions(),
    refused: noDecisions(),
    flagged: noDecisions(),
    shadowed: noDecisions(),
    spared: noDecisions(),
  };
  readonly refusals: Record<RefusalReason, number> = { limit: 0, blocked: 0, overloaded: 0, unavailable: 0 };
  readonly recent: RecentCounts<SeriesName> = new RecentCounts(SERIES);
  /** The busiest keys, with the policy that each last met, which tells its tier or region. */
  readonly busiest = new HeavyHitters<Policy>(MINUTES_KEPT);

  /** What each key had left of a budget that refused its last call. */
  readonly leftAtRefusal: Map<string, number> = new BoundedMap(MAX_REFUSED_KEYS);

  constructor(rule: Terms) {
    this.rule = rule;
  }

  record({ key, policy }: RuleCharge, outcome: RuleOutcome, decision: Decision): void {
    this.decisions[outcome][decision.source]++;
    if (outcome === 'refused') this.refusals[decision.reason!]++;
    if (outcome !== 'spared') this.recent.add(SERIES_OF[outcome]);
    this.busiest.add(key, policy);
    if (!this.rule.metering) return;
    // A call that can never fit says nothing of the next one.
    const isSpent = outcome === 'refused' && decision.reason === 'limit' && decision.retryAfterMs < Infinity;
    if (isSpent) this.leftAtRefusal.set(key, decision.remaining);
    else if (outcome === 'allowed') this.leftAtRefusal.delete(key);
  }
}
