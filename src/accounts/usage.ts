import type { Meter } from '../algorithms/limit.js';
import type { StampedStatus } from '../algorithms/status.js';
import { inCurrency, type Unit } from '../common/amounts.js';
import type { ClientPlan } from '../identity/identity.js';
import { type BlockInForce, blockIn, overrideIn } from '../model/books/statement.js';
import type { DecisionSource } from '../model/decision.js';
import { recordedLimitOf, type Usage, usageOf } from '../model/usage.js';
import type { RuleCharge } from '../rules/demand.js';
import type { RuleUsage } from '../rules/public-types.js';
import { unitOf } from '../rules/rule.js';
import type { RuleSet } from '../rules/rule-set.js';
import { isListed, isOwn, mayHaveOutsidePlan, shown, withOtherPlans } from './plans.js';

/** What one key has used of one limit. */
export interface UsageRow extends RuleUsage {
  readonly unit: Unit;
}

/** How a key stands under one limit, whether or not it is blocked. */
export interface LimitOutlook {
  /** `low` is a budget that has room for a small call, and perhaps not for a large one. Undefined if all is well. */
  readonly state?: 'refusing' | 'overage' | 'low' | undefined;
  /** While it is refusing. Undefined if waiting will not help. */
  readonly refusedUntil?: number | undefined;
  /** The refusal follows from the file's plan, and the key may have another. */
  readonly isInDoubt?: true | undefined;
}

export interface LimitStanding extends LimitOutlook {
  readonly name: string;
  readonly description: string;
  readonly limit: number;
  readonly remaining: number;
  readonly resetAfterMs: number;
}

/** How a key stands under one rule. */
export interface Standing {
  readonly rule: string;
  readonly key: string;
  readonly blocked: boolean;
  /** While it is blocked: until when, and why. */
  readonly block: BlockInForce | undefined;
  /** While it is blocked: the time until the block has ended and the limits have room. */
  readonly retryAfterMs: number | undefined;
  /** `fallback` means that the store did not answer. */
  readonly source: DecisionSource;
  readonly limits: LimitStanding[];
}

export interface Standings {
  readonly rules: Standing[];
  /** One for each limit of each of the rules, in order. */
  readonly usage: UsageRow[];
}

type KnownUsage = Usage & Pick<RuleUsage, 'isPlanAssumed'>;

/** With the limit that was enforced, or else a mark that it is assumed. */
export function enforcedUsage(rules: RuleSet, count: RuleCharge, status: StampedStatus, limit: Meter): KnownUsage {
  const usage = usageOf(status, isListed(rules, count.key) && isOwn(count, limit));
  const isAssumed = recordedLimitOf(status) === undefined && mayHaveOutsidePlan(rules, count);
  return isAssumed ? { ...usage, isPlanAssumed: true } : usage;
}

export function rowOf({ rule, key }: RuleCharge, usage: KnownUsage, { unit }: Meter): UsageRow {
  return { rule: rule.name, key, ...usage, unit };
}

/** Rejects if the store fails. If the application has `told` the key's plan, no other is read. */
export async function readUsage(
  rules: RuleSet,
  count: RuleCharge,
  told: ClientPlan = {},
): Promise<[KnownUsage, Meter][]> {
  const isTold = (told.tier ?? told.region ?? told.limits) !== undefined;
  const policy = isTold ? count.policy : withOtherPlans(rules, count.policy);
  return shown(count, policy, await rules.engine.read(policy, count.key)).map(([status, limit]) => [
    isTold ? usageOf(status, true) : enforcedUsage(rules, count, status, limit),
    limit,
  ]);
}

/** A budget is low with no more than this part of it left. */
const LOW_SHARE = 0.2;

/** @param leftAtRefusal What the key had left when its last call was refused, if it was. */
function outlookOf(
  count: RuleCharge,
  status: StampedStatus,
  meter: Meter,
  row: UsageRow,
  leftAtRefusal = -1,
): LimitOutlook {
  const { limit, used, remaining, resetAt } = row;
  const isBudget = meter.unit !== 'requests';
  const overage = meter.keep === undefined ? 0 : meter.allowance - meter.quota;
  const spentOverage = Math.max(0, used - limit - (status.books?.entitlement?.fromGrants ?? 0));
  const room = remaining + Math.max(0, overage - spentOverage);
  // A status's own wait holds only under the limit that it was read with, and includes any block.
  const isExact = limit === status.limit && status.blockedUntil === 0;
  if (isExact ? !status.allowed : room < meter.unitsFor(count.cost)) {
    const until = isExact ? status.seenAt + status.retryAfterMs : resetAt;
    return { state: 'refusing', refusedUntil: until < Infinity ? until : undefined };
  }
  if (isBudget && room <= leftAtRefusal) return { state: 'refusing', refusedUntil: resetAt };
  if (remaining === 0 && overage > 0) return { state: 'overage' };
  return isBudget && used > 0 && room <= limit * LOW_SHARE ? { state: 'low' } : {};
}

/** The same usage, with blocks. If the store fails, it gives what this process goes by meanwhile. */
export async function readStandings(
  rules: RuleSet,
  counts: readonly RuleCharge[],
  leftAtRefusal?: (count: RuleCharge) => number | undefined,
): Promise<Standings> {
  async function read(given: RuleCharge): Promise<[Standing, UsageRow[]]> {
    // The cost of a model call is not known until it comes.
    const count = unitOf(given.rule) === 'requests' ? given : { ...given, cost: 1 };
    const policy = withOtherPlans(rules, count.policy);
    const { reason, source, limits } = await rules.engine.peek([{ ...count, policy }]);
    const pairs = shown(count, policy, limits);
    const usage = pairs.map(([status, limit]) => rowOf(count, enforcedUsage(rules, count, status, limit), limit));
    const blocked = reason === 'blocked';
    const isFilesPlan = mayHaveOutsidePlan(rules, count);
    // A wait that was worked out under another limit than the key's says nothing.
    const waits = pairs.map(([status], i) =>
      status.limit === usage[i]!.limit ? status.retryAfterMs : status.blockedUntil - status.seenAt,
    );
    const standing = {
      rule: count.rule.name,
      key: count.key,
      blocked,
      block: limits.map(blockIn).find(Boolean),
      retryAfterMs: blocked ? Math.max(...waits) : undefined,
      source,
      limits: pairs.map(([status, meter], i) => {
        const { name, limit, remaining } = usage[i]!;
        const description = (
          limit === meter.quota || meter.algorithm === 'adaptive-concurrency' ? meter : meter.withQuota(limit)
        ).describe();
        const outlook = outlookOf(count, status, meter, usage[i]!, leftAtRefusal?.(count));
        const isInDoubt = outlook.state === 'refusing' && isFilesPlan && !overrideIn(status);
        return {
          name,
          description: meter.unit === 'money' ? inCurrency(description, rules.config.currency) : description,
          limit,
          remaining: limit === status.limit || blocked ? status.remaining : remaining,
          resetAfterMs: status.resetAfterMs,
          ...outlook,
          isInDoubt: isInDoubt || undefined,
        };
      }),
    };
    return [standing, usage];
  }
  const all = await Promise.all(counts.map(read));
  return { rules: all.map(([standing]) => standing), usage: all.flatMap(([, rows]) => rows) };
}
