import { formatAmount, inCurrency } from '../common/amounts.js';
import { estimateOf } from '../costs/estimate.js';
import { Guesses } from '../costs/guesses.js';
import type { ModelMetering } from '../costs/metering.js';
import { type ModelCall, modelCallOf } from '../costs/model-call.js';
import { whyUnpriced } from '../costs/pricing.js';
import type { Engine } from '../engine/engine.js';
import type { RequestFacts } from '../request/facts.js';
import { Problem } from '../request/problem.js';
import { Demand, type RuleCharge } from './demand.js';
import { canRefuse } from './enforce.js';
import { unitOf } from './rule.js';

/** A request, or a line of the access log, which has the call in place of the body. */
export interface CallFacts extends RequestFacts {
  readonly call?: ModelCall | 'free' | undefined;
}

/** They outlive a reload, as the counts do. */
const guessesByEngine = new WeakMap<Engine, Guesses>();

const countsUsage = ({ rule }: RuleCharge): boolean => unitOf(rule) !== 'requests';

/** Gives each charge for tokens or money the cost that the request reserves, if there is room for it. */
export function withEstimates(demand: Demand, facts: CallFacts, engine: Engine): Demand {
  const { charges, caller, body } = demand;
  const call = charges.some(countsUsage) ? (facts.call ?? modelCallOf(facts, body)) : undefined;
  if (call === undefined) return demand;
  if (call === 'free')
    return new Demand(
      charges.filter((charge) => !countsUsage(charge)),
      caller,
      undefined,
      body,
      call,
    );
  const known = call instanceof Problem ? undefined : call;
  if (!guessesByEngine.has(engine)) guessesByEngine.set(engine, new Guesses());
  const client = caller?.id ?? facts.address;
  const reserved: RuleCharge[] = [];
  for (const charge of charges) {
    const outcome = !countsUsage(charge)
      ? charge
      : known
        ? reserving(charge, known, guessesByEngine.get(engine)!, client)
        : (call as Problem);
    if (!(outcome instanceof Problem)) reserved.push(outcome);
    else if (canRefuse(charge)) return new Demand([], caller, outcome, undefined, known);
  }
  return new Demand(reserved, caller, undefined, body, known);
}

function reserving(charge: RuleCharge, call: ModelCall, guesses: Guesses, client = ''): RuleCharge | Problem {
  const { rule } = charge;
  const metering = rule.metering as ModelMetering;
  const unpriced = metering.prices && whyUnpriced(metering.prices, call);
  if (unpriced) return new Problem(400, unpriced);
  const estimate = estimateOf(metering, call, guesses, `${rule.name} ${client}`);
  return Object.assign({ call, estimate }, charge, { cost: estimate.most });
}

/** Says so, if the charge is a call whose text alone is too large for one of its limits. */
export function whyNeverFits(
  { rule, policy, cost, call }: RuleCharge,
  currency: string | undefined,
): string | undefined {
  const limit = policy.limits.find((each) => each.allowance > 0 && each.unitsFor(cost) > each.allowance);
  if (!call || !limit) return undefined;
  const need = `This request needs ${formatAmount(cost, unitOf(rule))} for about ${call.input} tokens of text`;
  return inCurrency(`${need}, which can never fit the limit of ${limit.describe()}. Shorten the input.`, currency);
}
