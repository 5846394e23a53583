// A store holds counts, not plans, and a key may be in a tier or a region that only its requests tell. So a reading
// has each limit of the plan that is known here, and then each limit of another plan of which something is in use.
import { calendarQuota, MAX_KEEP, underAnyCalendar } from '../algorithms/calendar-quota.js';
import type { Meter } from '../algorithms/limit.js';
import type { StampedStatus } from '../algorithms/status.js';
import { decodePeriods } from '../model/books/format.js';
import { historyIn, type Period } from '../model/books/statement.js';
import type { Policy } from '../model/policy.js';
import type { RuleCharge } from '../rules/demand.js';
import { clientIn } from '../rules/keys.js';
import type { RuleUsage } from '../rules/public-types.js';
import { type Rule, unitOf } from '../rules/rule.js';
import type { RuleSet } from '../rules/rule-set.js';

export type MarkedPeriod = Period & Pick<RuleUsage, 'isPlanAssumed'>;

/** A lookup may give a quota that the file never names. Its count says under which limit it was charged. */
const unnamedQuotas = (rule: Rule): Meter[] =>
  (['month', 'week', 'day'] as const).map((per) =>
    Object.assign(calendarQuota({ limit: 0, per, keep: MAX_KEEP }) as Meter, { unit: unitOf(rule) }),
  );

const widened = new WeakMap<Policy, Policy>();

export function withOtherPlans(rules: RuleSet, policy: Policy): Policy {
  const rule = rules.rule(policy.scope);
  if (rule && !widened.has(policy)) {
    const limits = new Map<number, Meter>();
    const plans = [policy, rule, ...rule.overrides.filter(({ client }) => !client), { limits: unnamedQuotas(rule) }];
    for (const limit of plans.flatMap((plan) => plan.limits)) if (!limits.has(limit.id)) limits.set(limit.id, limit);
    widened.set(policy, policy.with({ limits: [...limits.values()].map(underAnyCalendar) }));
  }
  return widened.get(policy) ?? policy;
}

const hasTrace = ({ used, books }: StampedStatus): boolean => used > 0 || books?.entitlement !== undefined;

/** Pairs statuses that were read under `read` with their limits, and leaves out the unused limits of other plans. */
export function shown(count: RuleCharge, read: Policy, statuses: readonly StampedStatus[]): [StampedStatus, Meter][] {
  const pairs = statuses.map((status, i): [StampedStatus, Meter] => [status, read.limits[i]!]);
  return pairs.filter(([status, limit]) => hasTrace(status) || isOwn(count, limit));
}

export const isOwn = ({ policy }: RuleCharge, { id }: Meter): boolean => policy.limits.some((limit) => limit.id === id);

/** Whether the file lists the key's client, and so says which plan it has. */
export function isListed({ config }: RuleSet, key: string): boolean {
  const id = clientIn(key);
  return id !== undefined && config.clients.keys.withId(id) !== undefined;
}

/** Whether the key's plan may come from a lookup, a header or a token, of which this process has not heard. */
export function mayHaveOutsidePlan(
  rules: RuleSet,
  { rule, key, isPlanSeen }: RuleCharge & { readonly isPlanSeen?: boolean },
): boolean {
  if (isPlanSeen) return false;
  const { clients, ignored } = rules.config;
  const id = clientIn(key);
  if (id === undefined || isListed(rules, key) || Object.keys(rules.clients.named(id)).length > 1) return false;
  const hearsTiers =
    ignored.has('clients.jwt') || (clients.jwt ?? clients.tierHeader ?? clients.regionHeader) !== undefined;
  const hasTiers = rules.rule(rule.name)?.overrides.some(({ client }) => !client) ?? false;
  return ignored.has('clients.lookup') || clients.lookup !== undefined || (hearsTiers && hasTiers);
}

/** A period that an earlier release charged has no limit of its own, and is shown under the plan that is known here. */
export function markedHistory(rules: RuleSet, count: RuleCharge, status: StampedStatus, limit: Meter): MarkedPeriod[] {
  const { latest, closed = [] } = status.books ?? {};
  const unknown = [latest ?? [], decodePeriods(closed)].flat().filter((period) => period.limit < 0);
  const history = historyIn(status, limit);
  if (unknown.length === 0 || !mayHaveOutsidePlan(rules, count)) return history;
  return history.map((period) =>
    period.used > 0 && unknown.some(({ end }) => end === period.end) ? { ...period, isPlanAssumed: true } : period,
  );
}

/** The count that a stored key stands for, under the plan that is known here. */
export function countAt(rules: RuleSet, scope: string, key: string): RuleCharge | undefined {
  const compiled = rules.compiled.get(scope);
  if (!compiled) return undefined;
  const id = clientIn(key);
  // A client that has become unlimited may still owe for what it used.
  const { policy = compiled.policy } = compiled.planFor(id === undefined ? {} : rules.clients.named(id));
  return { rule: compiled.rule, policy, key, cost: 1 };
}
