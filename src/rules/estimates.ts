import { formatAmount } from '../common/amounts.js';
import type { ModelMetering } from '../costs/metering.js';
import { type ModelCall, modelCallOf } from '../costs/model-call.js';
import { costOfUsage, noPriceFor, reservedUsage } from '../costs/pricing.js';
import type { RequestBody, RequestFacts } from '../request/facts.js';
import { Problem } from '../request/problem.js';
import type { RuleCharge } from './demand.js';
import { canRefuse } from './enforce.js';
import { unitOf } from './rule.js';

const countsUsage = ({ rule }: RuleCharge): boolean => unitOf(rule) !== 'requests';

/** Gives each charge for tokens or money the cost that the request reserves. */
export function withEstimates(
  charges: RuleCharge[],
  facts: RequestFacts,
  body: RequestBody | undefined,
): RuleCharge[] | Problem {
  const call = charges.some(countsUsage) ? modelCallOf(facts, body) : undefined;
  if (call === undefined) return charges;
  if (call === 'free') return charges.filter((charge) => !countsUsage(charge));
  const reserved: RuleCharge[] = [];
  for (const charge of charges) {
    const outcome = !countsUsage(charge) ? charge : call instanceof Problem ? call : reserving(charge, call);
    if (!(outcome instanceof Problem)) reserved.push(outcome);
    else if (canRefuse(charge)) return outcome;
  }
  return reserved;
}

function reserving(charge: RuleCharge, call: ModelCall): RuleCharge | Problem {
  const metering = charge.rule.metering as ModelMetering;
  const cost = costOfUsage(metering, reservedUsage(metering, call), call.model);
  if (cost === undefined) return new Problem(400, `${noPriceFor(call.model)} Choose a model that has one.`);
  // Only a charge that took something can be settled.
  return Object.assign({ call }, charge, { cost: Math.max(1, cost) });
}

/** Says what to lower, if the charge is a call that is too large for one of its limits. */
export function whyNeverFits({ rule, policy, cost, call }: RuleCharge): string | undefined {
  const limit = policy.limits.find((each) => each.allowance > 0 && each.unitsFor(cost) > each.allowance);
  if (!call || !limit) return undefined;
  const metering = rule.metering as ModelMetering;
  const usage = reservedUsage(metering, call);
  const inputFits = costOfUsage(metering, { ...usage, output: 0 }, call.model)! < limit.allowance;
  const lower = `${call.isBounded ? 'Lower' : 'Set a low'} ${call.outputField}${call.choices > 1 ? ', or ask for fewer choices' : ''}.`;
  return (
    `This request reserves ${formatAmount(cost, unitOf(rule))} (for about ${usage.input} tokens of input and up to ` +
    `${usage.output} of output), which can never fit the limit of ${limit.describe()}. ` +
    (inputFits ? lower : 'Shorten the input.')
  );
}
