// One client's grants, overrides and past periods. Each call rejects if the store fails.
import type { Unit } from '../common/amounts.js';
import { ArgumentError } from '../common/arguments.js';
import { type Holding, limitFor, takesGrants, takesOverrides } from '../engine/accounting.js';
import { type GrantBalance, grantsIn, type OverrideInForce, overrideIn } from '../model/books/statement.js';
import type { RuleCharge } from '../rules/demand.js';
import type { RuleSet } from '../rules/rule-set.js';
import { rulesOf } from './account.js';
import { isOwn, type MarkedPeriod, markedHistory, shown, withOtherPlans } from './plans.js';

/** All that is kept about one limit of one key, beside what is in use. */
export interface Statement {
  readonly rule: string;
  readonly key: string;
  /** The limit's name. */
  readonly name: string;
  readonly unit: Unit;
  readonly takesGrants: boolean;
  readonly takesOverrides: boolean;
  readonly grants: GrantBalance[];
  readonly override: OverrideInForce | undefined;
  /** Newest first, from the open period. Empty for any limit but a calendar quota. */
  readonly history: MarkedPeriod[];
}

/** One for each limit of the plan that is known here, and for each other limit that the key has used. */
export async function readStatements(rules: RuleSet, counts: readonly RuleCharge[]): Promise<Statement[]> {
  async function read(count: RuleCharge): Promise<Statement[]> {
    const policy = withOtherPlans(rules, count.policy);
    const statuses = await rules.engine.read(policy, count.key);
    return policy.limits.flatMap((limit, i) => {
      const status = statuses[i]!;
      const [grants, override, history] = [
        grantsIn(status),
        overrideIn(status),
        markedHistory(rules, count, status, limit),
      ];
      const isInUse = status.used > 0 || grants.length > 0 || override || history.length > 1;
      const place = { rule: count.rule.name, key: count.key, name: limit.name, unit: limit.unit };
      return isInUse || isOwn(count, limit)
        ? {
            ...place,
            takesGrants: takesGrants(limit),
            takesOverrides: takesOverrides(limit),
            grants,
            override,
            history,
          }
        : [];
    });
  }
  return (await Promise.all(counts.map(read))).flat();
}

/**
 * The one limit, among the counts', that a grant or an override is meant for. `engine.accounting` makes the change.
 * Throws an `ArgumentError` that lists the choices if `name` leaves several.
 */
export async function holdingFor(
  rules: RuleSet,
  counts: readonly RuleCharge[],
  change: 'grant' | 'override',
  name: unknown,
): Promise<Holding & { readonly count: RuleCharge }> {
  const isAble = change === 'grant' ? takesGrants : takesOverrides;
  const choices = await Promise.all(
    counts.map(async (count) => {
      const policy = withOtherPlans(rules, count.policy);
      const able = shown(count, policy, await rules.engine.read(policy, count.key)).filter(([, limit]) =>
        isAble(limit),
      );
      const used = able.filter(([{ used, books }]) => used > 0 || books?.entitlement).map(([, limit]) => limit);
      // What the key has used shows its plan better than the file does.
      const isOnOtherPlan = used.length > 0 && !used.some((limit) => isOwn(count, limit));
      const limits = name !== undefined ? policy.limits : isOnOtherPlan ? used : able.map(([, limit]) => limit);
      return { count, limits };
    }),
  );
  const fitting = choices.filter(({ limits }) =>
    limits.some((limit) => isAble(limit) && (name ?? limit.name) === limit.name),
  );
  if (fitting.length > 1)
    throw new ArgumentError('rule', undefined, `Name the rule: ${rulesOf(fitting.map(({ count }) => count))}.`);
  const { count, limits } = fitting[0] ?? { count: counts[0]!, limits: counts.flatMap(({ policy }) => policy.limits) };
  const limit = limitFor(change, limits, name);
  return {
    count,
    policy: count.policy,
    key: count.key,
    limit: count.policy.limits.find(({ id }) => id === limit.id) ?? limit,
  };
}
