import { LRUCache } from 'lru-cache';
import type { Decision, EngineDecision } from '../model/decision.js';
import type { ThresholdEvent } from '../model/thresholds.js';
import { identityOf } from '../notify/webhook.js';
import type { RuleCharge } from '../rules/demand.js';
import type { Rule } from '../rules/rule.js';
import type { RuleReport } from './report.js';

const MAX_REMEMBERED = 10_000;

const hasOverage = (rule: Rule): boolean =>
  [rule, ...rule.overrides].some(({ limits }) => limits.some(({ allowance, quota }) => allowance > quota));

/** What one rule's `overage` and `notify` would have done. */
export class QuotaTally {
  #overage: number | undefined;
  readonly #webhooks: Map<number, number> | undefined;
  #recent: LRUCache<string, true> | undefined;

  constructor(rule: Rule) {
    this.#overage = hasOverage(rule) ? 0 : undefined;
    this.#webhooks = rule.notify && new Map(rule.notify.at.map((percent) => [percent, 0]));
  }

  addAdmission({ policy, key }: RuleCharge, decision: Decision): void {
    if (this.#overage === undefined) return;
    const { results } = decision as EngineDecision;
    const own = results.find(({ charge }) => charge.policy.scope === policy.scope && charge.key === key)!;
    if (own.limits.some(({ used, limit }) => used > limit)) this.#overage++;
  }

  /** As when serving, a count that a refund lets cross again sends nothing more. */
  addCrossing(event: ThresholdEvent): void {
    this.#recent ??= new LRUCache({ max: MAX_REMEMBERED });
    if (this.#recent.get(identityOf(event))) return;
    this.#recent.set(identityOf(event), true);
    this.#webhooks!.set(event.percent, this.#webhooks!.get(event.percent)! + 1);
  }

  report(): Pick<RuleReport, 'overage' | 'webhooks'> {
    const webhooks = this.#webhooks && [...this.#webhooks].map(([percent, count]) => ({ percent, count }));
    return { overage: this.#overage, webhooks };
  }
}
