import type { Meter } from '../algorithms/limit.js';
import type { Unit } from '../common/amounts.js';
import type { Policy } from '../model/policy.js';
import { clientIn } from '../rules/keys.js';
import type { Rule } from '../rules/rule.js';
import type { RuleSet } from '../rules/rule-set.js';

/** No request waits on these reads. */
const TIMEOUT_MS = 10_000;

/** What one key has used of one limit. */
export interface UsageRow {
  readonly rule: string;
  readonly key: string;
  readonly name: string;
  readonly used: number;
  readonly limit: number;
  readonly resetAt: number;
  readonly unit: Unit;
  readonly limitId: number;
  /** The key's plan may come from outside the rules file, so `limit` may not be its own. */
  readonly isPlanAssumed: boolean;
}

/** Reads keys of which only the name is known, and not the request that chose their plan. */
export class RowReader {
  readonly #rules: RuleSet;
  readonly #widened = new Map<Policy, Policy>();
  readonly #rulesWithOutsidePlans: ReadonlySet<Rule>;

  constructor(rules: RuleSet) {
    const { clients, ignored } = rules.config;
    const hasLookup = ignored.has('clients.lookup') || clients.lookup !== undefined;
    const hearsTiers = ignored.has('clients.jwt') || (clients.jwt ?? clients.tierHeader ?? clients.regionHeader);
    this.#rules = rules;
    this.#rulesWithOutsidePlans = new Set(
      rules.rules.filter(({ overrides }) => hasLookup || (hearsTiers && overrides.some(({ client }) => !client))),
    );
  }

  /** One for each limit of which something is in use. */
  async rowsOf(rule: Rule, key: string): Promise<UsageRow[]> {
    const id = clientIn(key);
    const policy = this.#widen(rule, this.#rules.policyFor(rule, id));
    const isListed = id !== undefined && this.#rules.config.clients.keys.withId(id) !== undefined;
    const isPlanAssumed = this.#rulesWithOutsidePlans.has(rule) && id !== undefined && !isListed;
    const usage = await this.#rules.engine.usage(policy, key);
    return usage.flatMap(({ name, used, limit, resetAt }, i) => {
      const { id: limitId, unit } = policy.limits[i]!;
      return used > 0 ? { rule: rule.name, key, name, used, limit, resetAt, unit, limitId, isPlanAssumed } : [];
    });
  }

  /** Adds the counts that only other tiers and regions have, since the key may be in one of those. */
  #widen(rule: Rule, policy: Policy): Policy {
    if (!this.#widened.has(policy)) {
      const limits = new Map<number, Meter>();
      const plans = [policy, rule, ...rule.overrides.filter(({ client }) => !client)];
      for (const limit of plans.flatMap((plan) => plan.limits)) if (!limits.has(limit.id)) limits.set(limit.id, limit);
      this.#widened.set(policy, policy.with({ limits: [...limits.values()], timeoutMs: TIMEOUT_MS }));
    }
    return this.#widened.get(policy)!;
  }
}
