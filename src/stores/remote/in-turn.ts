import type { StampedStatus } from '../../algorithms/status.js';
import type { Charge, Operation } from '../../model/charge.js';
import { EngineDecision } from '../../model/decision.js';
import { type Outcome, PartialFailure, StoreError } from '../../model/outcome.js';
import { adjustmentFor, UNDO } from '../../model/ticket.js';

/** Runs charges that one atomic step can cover. */
export type RunGroup = (operation: Operation, group: readonly Charge[]) => Promise<Outcome>;

const smallestQuota = (group: readonly Charge[]): number =>
  Math.min(...group.flatMap(({ policy }) => policy.limits.map((limit) => limit.quota)));

/** Runs a call that spans several Cluster slots or Memcached items. It never admits more than one step would. */
export async function runInTurn(
  operation: Operation,
  charges: readonly Charge[],
  groups: readonly (readonly Charge[])[],
  run: RunGroup,
): Promise<Outcome> {
  if (operation !== 'consume') return combine(charges, await Promise.all(groups.map((group) => run(operation, group))));

  // The tightest group goes first, so a client over its own limit takes nothing from a shared one, even briefly.
  const ordered = groups.toSorted((a, b) => smallestQuota(a) - smallestQuota(b));
  const outcomes: Outcome[] = [];
  for (const group of ordered) {
    const outcome = await run('consume', group);
    // A step that fails does not end the call: the groups on healthy servers still have their say.
    if (outcome instanceof EngineDecision ? outcome.allowed : !outcome.overloaded) {
      outcomes.push(outcome);
      continue;
    }
    const giveBack = (earlier: Outcome): Outcome | Promise<Outcome> =>
      earlier instanceof EngineDecision ? run('adjust', refundsOf(earlier)) : earlier;
    const later = outcome instanceof EngineDecision ? ordered.slice(outcomes.length + 1) : [];
    const all = await Promise.all([...outcomes.map(giveBack), outcome, ...later.map((rest) => run('refuse', rest))]);
    if (outcome instanceof StoreError) return outcome;
    return combine(
      charges,
      all.map((each, i) => figuresFor(ordered[i]!, each)),
    );
  }
  const failure = outcomes.find((outcome) => outcome instanceof StoreError);
  const admitted = outcomes.filter((outcome) => outcome instanceof EngineDecision);
  if (!failure) return combine(charges, admitted);
  const doubts = outcomes.flatMap((outcome) => (outcome instanceof PartialFailure ? outcome.doubts : []));
  return new PartialFailure(
    failure,
    admitted.flatMap((decision) => decision.results),
    doubts,
  );
}

const refundsOf = ({ results }: EngineDecision): Charge[] =>
  results.map(({ ticket, charge }) => adjustmentFor(ticket!, charge.policy, UNDO));

/** A refusal stands even if another group's figures could not be had. */
function figuresFor(group: readonly Charge[], outcome: Outcome): EngineDecision {
  if (outcome instanceof EngineDecision) return new EngineDecision(group, outcome.limits, outcome.reason);
  return EngineDecision.untouched(group, 'store');
}

function combine(charges: readonly Charge[], outcomes: readonly Outcome[]): Outcome {
  const statuses = new Map<Charge, readonly StampedStatus[]>();
  let reason: EngineDecision['reason'];
  for (const outcome of outcomes) {
    if (outcome instanceof StoreError) return outcome;
    for (const { charge, limits } of outcome.results) statuses.set(charge, limits);
    if (reason !== 'blocked') reason = outcome.reason ?? reason;
  }
  return new EngineDecision(
    charges,
    charges.flatMap((charge) => statuses.get(charge)!),
    reason,
  );
}
