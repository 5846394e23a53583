import { underAnyCalendar } from '../algorithms/calendar-quota.js';
import type { Meter } from '../algorithms/limit.js';
import type { Unit } from '../common/amounts.js';
import type { ClientPlan } from '../identity/identity.js';
import type { DecisionSource } from '../model/decision.js';
import type { Policy } from '../model/policy.js';
import { type Usage, usageOf } from '../model/usage.js';
import type { RuleCharge } from '../rules/demand.js';
import type { RuleUsage } from '../rules/public-types.js';
import type { RuleSet } from '../rules/rule-set.js';

// A store holds counts, not plans, and a key may be in a tier or a region that only its requests tell. So a reading
// has each limit of the plan that is known here, and then each limit of another plan of which something is in use.

/** What one key has used of one limit. */
export interface UsageRow extends RuleUsage {
  readonly unit: Unit;
}

/** How a key stands under one rule. */
export interface Standing {
  readonly rule: string;
  readonly key: string;
  readonly blocked: boolean;
  /** While it is blocked: the time until the block has ended and the limits have room. */
  readonly retryAfterMs: number | undefined;
  /** `fallback` means that the store did not answer. */
  readonly source: DecisionSource;
  readonly limits: { name: string; description: string; limit: number; remaining: number; resetAfterMs: number }[];
}

export interface Standings {
  readonly rules: Standing[];
  /** One for each limit of each of the rules, in order. */
  readonly usage: UsageRow[];
}

const widened = new WeakMap<Policy, Policy>();

function withOtherPlans(rules: RuleSet, policy: Policy): Policy {
  const rule = rules.rule(policy.scope);
  if (rule && !widened.has(policy)) {
    const limits = new Map<number, Meter>();
    const plans = [policy, rule, ...rule.overrides.filter(({ client }) => !client)];
    for (const limit of plans.flatMap((plan) => plan.limits)) if (!limits.has(limit.id)) limits.set(limit.id, limit);
    widened.set(policy, policy.with({ limits: [...limits.values()].map(underAnyCalendar) }));
  }
  return widened.get(policy) ?? policy;
}

/** Pairs figures that were read under `read` with their limits, and leaves out the unused limits of other plans. */
function shown<Figures extends { used: number }>(count: RuleCharge, read: Policy, figures: readonly Figures[]) {
  const pairs = figures.map((each, i): [Figures, Meter] => [each, read.limits[i]!]);
  return pairs.filter(([{ used }], i) => used > 0 || i < count.policy.limits.length);
}

export function rowOf({ rule, key }: RuleCharge, usage: Usage, { unit }: Meter): UsageRow {
  return { rule: rule.name, key, ...usage, unit };
}

/** Rejects if the store fails. If the application has `told` the key's plan, no other is read. */
export async function readUsage(rules: RuleSet, count: RuleCharge, told: ClientPlan = {}): Promise<[Usage, Meter][]> {
  const policy = (told.tier ?? told.region ?? told.limits) ? count.policy : withOtherPlans(rules, count.policy);
  return shown(count, policy, await rules.engine.usage(policy, count.key));
}

/** The same usage, with blocks. If the store fails, it gives what this process goes by meanwhile. */
export async function readStandings(rules: RuleSet, counts: readonly RuleCharge[]): Promise<Standings> {
  async function read(count: RuleCharge): Promise<[Standing, UsageRow[]]> {
    const policy = withOtherPlans(rules, count.policy);
    const { reason, retryAfterMs, source, limits } = await rules.engine.peek([{ ...count, policy }]);
    const pairs = shown(count, policy, limits);
    const standing = {
      rule: count.rule.name,
      key: count.key,
      blocked: reason === 'blocked',
      retryAfterMs: reason === 'blocked' ? retryAfterMs : undefined,
      source,
      limits: pairs.map(([{ name, limit, remaining, resetAfterMs }, meter]) => {
        return { name, description: meter.describe(), limit, remaining, resetAfterMs };
      }),
    };
    return [standing, pairs.map(([status, limit]) => rowOf(count, usageOf(status), limit))];
  }
  const all = await Promise.all(counts.map(read));
  return { rules: all.map(([standing]) => standing), usage: all.flatMap(([, rows]) => rows) };
}
