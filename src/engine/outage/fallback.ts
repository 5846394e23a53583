import { DatedStatus } from '../../algorithms/status.js';
import type { Charge, Operation } from '../../model/charge.js';
import { type ChargeResult, EngineDecision } from '../../model/decision.js';
import { PartialFailure, type StoreError } from '../../model/outcome.js';
import type { LocalCounts } from './local-counts.js';

/**
 * Decides what the store could not, by the strictest `onStoreFailure` among a call's charges. Those that a healthy
 * shard admitted keep their results, and those counted here are marked `isLocal`.
 */
export function fallBack(
  counts: LocalCounts,
  operation: Operation,
  charges: readonly Charge[],
  error: StoreError,
): EngineDecision {
  if (error.overloaded) return EngineDecision.unanswered(charges, 'overloaded');
  const policies = charges.map(({ policy }) => policy.onStoreFailure);
  if (policies.includes('deny')) return EngineDecision.unanswered(charges, 'unavailable');

  const admitted = new Map<Charge, ChargeResult>();
  if (error instanceof PartialFailure) for (const result of error.admitted) admitted.set(result.charge, result);
  const failed = charges.filter((charge) => !admitted.has(charge)).map((charge) => ({ ...charge, isLocal: true }));
  const isAllowed = !policies.includes('local');
  const counted = counts.decide(operation, failed, isAllowed);
  const local = isAllowed ? unlimited(failed, counted) : counted;

  const localResults = local.storedResults;
  const results = charges.map((charge) => admitted.get(charge) ?? localResults.shift()!);
  const stored = results.map(({ charge }) => charge);
  const limits = results.flatMap((result) => result.limits);
  return new EngineDecision(stored, limits, local.reason, 'fallback').answers(charges);
}

/** Under `allow` the whole quota is always left. The stamps still let the call be settled. */
function unlimited(charges: readonly Charge[], { limits }: EngineDecision): EngineDecision {
  const whole = EngineDecision.readEach(
    charges,
    (limit, i) => new DatedStatus(limit, limit.quota, 0, 0, undefined, limits[i]!.stamp),
  );
  return new EngineDecision(charges, whole, undefined, 'fallback');
}
