import { settledCost } from '../costs/bill.js';
import type { Guess } from '../costs/guesses.js';
import type { ModelMetering } from '../costs/metering.js';
import { costOfUsage } from '../costs/pricing.js';
import type { RuleCharge } from '../rules/demand.js';
import { isFailure, isUncounted, unitOf } from '../rules/rule.js';
import type { LoggedCost } from './formats/parsed-line.js';

/** How a request turned out once it was admitted. */
export interface Sequel {
  readonly status: number | undefined;
  readonly durationMs: number | undefined;
  readonly cost: LoggedCost | undefined;
}

/** What the charge is settled at, as in the gateway. Undefined if the log does not say. It teaches the client's guesses. */
export function costIn(charge: RuleCharge, { status, cost }: Sequel): number | undefined {
  const { rule } = charge;
  const known = rule.metering ? meteredCost(charge, cost) : charge.cost;
  if (isUncounted(rule, status)) return 0;
  return known ?? (isFailure(status) ? 0 : undefined);
}

/** A bill comes first, since it can be counted by other rules and at other prices than those that logged it. */
function meteredCost(charge: RuleCharge, logged: LoggedCost | undefined): number | undefined {
  if (!logged) return undefined;
  const { model, bill, byRule } = logged;
  const { name, metering } = charge.rule;
  if (!bill || metering!.actual) return byRule.get(name);
  if (charge.call) return settledCost(charge, bill);
  const usage = bill.ending === 'reported' ? { ...bill.usage!, model: bill.usage!.model ?? model } : undefined;
  return (usage && costOfUsage(metering as ModelMetering, usage)) ?? byRule.get(name);
}

const unteachable = (guess: Guess | undefined): Guess | undefined => guess && { ...guess, learn() {} };

/** As `costIn`, for a call that may yet be refused, and so must teach nothing. */
export function foreseenCostIn(charge: RuleCharge, sequel: Sequel): number | undefined {
  const { estimate } = charge;
  if (!estimate) return costIn(charge, sequel);
  const untaught = { ...estimate, unseen: unteachable(estimate.unseen), output: unteachable(estimate.output) };
  return costIn({ ...charge, estimate: untaught }, sequel);
}

/** Where the log does not say what a model call asked for, it reserves what it came to, which may be nothing. */
export function reservingFinalCosts(charges: readonly RuleCharge[], sequel: Sequel): RuleCharge[] {
  return charges.flatMap((charge) => {
    if (unitOf(charge.rule) === 'requests') return charge;
    const { call, estimate, ...plain } = charge;
    const cost = costIn(plain, sequel) ?? (charge.rule as { cost?: number }).cost!;
    return cost > 0 ? { ...plain, cost } : [];
  });
}
