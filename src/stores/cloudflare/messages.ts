// What a Worker and an object say to each other, as JSON. A call carries its limits, so an object needs no settings.
import { descriptionOf, type LimitDescription, limitFrom } from '../../algorithms/descriptions.js';
import { StampedStatus, type StatusDetails } from '../../algorithms/status.js';
import type { Charge, Operation } from '../../model/charge.js';
import { EngineDecision, type RefusalReason } from '../../model/decision.js';
import { type Ban, Policy } from '../../model/policy.js';
import { keysUnder } from '../records/keys.js';
import type { KeyedCall } from '../records/whole-records.js';
import type { Call } from '../remote/batch.js';
import type { BatchTag } from './receipts.js';

interface ChargeMessage
  extends Pick<Charge, 'key' | 'cost' | 'adjustments' | 'serial' | 'amendments' | 'recollection'> {
  readonly scope: string;
  readonly limits: readonly LimitDescription[];
  readonly ban: Ban | undefined;
}

interface CallsMessage {
  readonly tag: BatchTag;
  readonly prefix: string;
  readonly calls: readonly { operation: Operation; time: number | undefined; charges: readonly ChargeMessage[] }[];
}

interface StatusMessage extends Pick<StampedStatus, 'quota' | 'remaining' | 'resetAfterMs' | 'stamp'>, StatusDetails {
  /** JSON writes Infinity as null. */
  readonly retryAfterMs: number | null;
}

type DecisionMessage = { readonly reason: RefusalReason | undefined; readonly limits: readonly StatusMessage[] } | null;

export function encodeCalls(prefix: string, calls: readonly Call[], tag: BatchTag): string {
  const encode = ({ policy: { scope, limits, ban }, ...charge }: Charge): ChargeMessage => {
    const { key, cost, adjustments, serial, amendments, recollection } = charge;
    const descriptions = limits.map(descriptionOf);
    return { scope, limits: descriptions, ban, key, cost, adjustments, serial, amendments, recollection };
  };
  const encoded = calls.map(({ operation, time, charges }) => ({ operation, time, charges: charges.map(encode) }));
  return JSON.stringify({ tag, prefix, calls: encoded } satisfies CallsMessage);
}

export function decodeCalls(text: string): KeyedCall[] {
  const { prefix, calls }: CallsMessage = JSON.parse(text);
  const keyOf = keysUnder(prefix);
  const decode = ({ scope, limits, ban, ...charge }: ChargeMessage): Charge => ({
    ...charge,
    policy: new Policy({ scope, limits: limits.map(limitFrom), ban }),
  });
  return calls.map((call) => {
    const charges = call.charges.map(decode);
    return { call: { ...call, charges }, keys: charges.map(keyOf) };
  });
}

export function encodeDecisions(decisions: readonly (EngineDecision | undefined)[]): string {
  const encode = (status: StampedStatus): StatusMessage => {
    const { quota, remaining, retryAfterMs, resetAfterMs, stamp, used, resetAt, wholeAt, seenAt } = status;
    const { isFirst, blockedUntil, isBanned, capacity, books, lineage } = status;
    const details = { used, resetAt, wholeAt, seenAt, isFirst, blockedUntil, isBanned, capacity, books, lineage };
    return { quota, remaining, retryAfterMs, resetAfterMs, stamp, ...details };
  };
  const encoded = decisions.map((each) => (each ? { reason: each.reason, limits: each.limits.map(encode) } : null));
  return JSON.stringify(encoded satisfies DecisionMessage[]);
}

export function decodeDecisions(text: string, calls: readonly Call[]): (EngineDecision | undefined)[] {
  const decisions: DecisionMessage[] = JSON.parse(text);
  return calls.map(({ charges }, i) => {
    const decision = decisions[i];
    if (!decision) return undefined;
    const statuses = EngineDecision.readEach(charges, (plan, j) => {
      const { quota = plan.quota, remaining, retryAfterMs, resetAfterMs, stamp, ...details } = decision.limits[j]!;
      const limit = { name: plan.name, quota };
      const status = new StampedStatus(
        limit,
        remaining,
        retryAfterMs ?? Infinity,
        resetAfterMs,
        stamp?.at,
        stamp?.mark,
      );
      return status.withUsage(limit, { ...details, capacity: details.capacity ?? quota });
    });
    return new EngineDecision(charges, statuses, decision.reason);
  });
}
