import { type Charge, type Operation, type Outcome, refundOf, StoreError } from '../command.js';
import { type Reading, Verdict } from '../decision.js';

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
  const admitted: Verdict[] = [];
  for (const [turn, group] of ordered.entries()) {
    const outcome = await run('consume', group);
    if (outcome instanceof Verdict && outcome.allowed) {
      admitted.push(outcome);
      continue;
    }
    const givenBack = admitted.map((verdict) =>
      run(
        'adjust',
        verdict.parts().map((part) => refundOf(part)),
      ),
    );
    if (outcome instanceof StoreError) return Promise.all(givenBack).then(() => outcome);
    const others = await Promise.all([...givenBack, ...ordered.slice(turn + 1).map((rest) => run('refuse', rest))]);
    // The refusal stands even if another group's figures could not be had.
    const rest = ordered.toSpliced(turn, 1);
    return combine(charges, [outcome, ...others.map((other, i) => figuresFor(rest[i]!, other))]);
  }
  return combine(charges, admitted);
}

function figuresFor(group: readonly Charge[], outcome: Outcome): Verdict {
  if (outcome instanceof Verdict) return new Verdict(group, outcome.limits, outcome.reason);
  return Verdict.untouched(group, 'store');
}

function combine(charges: readonly Charge[], outcomes: readonly Outcome[]): Outcome {
  const readings = new Map<Charge, Reading[]>();
  let reason: Verdict['reason'];
  for (const outcome of outcomes) {
    if (outcome instanceof StoreError) return outcome;
    for (const part of outcome.parts()) readings.set(part.charge, part.readings);
    if (reason !== 'blocked') reason = outcome.reason ?? reason;
  }
  return new Verdict(
    charges,
    charges.flatMap((charge) => readings.get(charge)!),
    reason,
  );
}
