import { ArgumentError, checkOptions, wholeNumber } from '../common/arguments.js';
import type { Json, Usage } from '../costs/formats/format.js';
import { readUsage } from '../costs/formats/index.js';
import { costOfUsage, noPriceFor } from '../costs/pricing.js';
import { billsOf } from './bill.js';
import { unitOf } from './rule.js';
import type { RuleCharge } from './types.js';

/** What a request turned out to cost. */
export interface ActualCost {
  /** As OpenAI's or Anthropic's API gives it, for rules with `tokens` or `prices`. If it is missing, nothing changes. */
  usage?: object | null | undefined;
  /** Whose price applies. Default: the model that the request named. */
  model?: string | undefined;
  /** In the rule's unit, so money is in millionths. It is for the rules that `usage` does not settle. */
  cost?: number | undefined;
  /** Settles this rule alone. */
  rule?: string | undefined;
}

/** For a usage that the application vouches for, so one with no word of output had none. Undefined if it is unsound. */
export function givenUsage(given: Json): Usage | undefined {
  const usage = readUsage(given?.prompt_tokens === undefined ? given : { completion_tokens: 0, ...given });
  return usage?.input === undefined || usage.output === undefined ? undefined : usage;
}

/**
 * Replaces what middleware reserved for a request with what it cost. Pass the request or the context that your
 * handler was given, before or after the response ends. Each rule is settled once.
 */
export async function settle(request: object, actual: ActualCost): Promise<void> {
  if (typeof request !== 'object' || request === null)
    throw new ArgumentError('request', request, 'Pass the request or the context that your handler was given.');
  checkOptions('settle', actual, ['usage', 'model', 'cost', 'rule']);
  const usage = givenUsage(actual.usage);
  const cost = actual.cost === undefined ? undefined : wholeNumber('cost', actual.cost, 0);
  const bills = billsOf(request);
  const isChosen = ({ rule }: RuleCharge): boolean => (actual.rule ?? rule.name) === rule.name;
  const units = new Set(bills.flatMap(({ charges }) => charges.filter(isChosen)).map(({ rule }) => unitOf(rule)));
  if (cost !== undefined && !usage && units.size > 1)
    throw new ArgumentError('cost', cost, `The request's rules count ${[...units].join(' and ')}. Name one in rule.`);

  function costOf(charge: RuleCharge): number | undefined {
    const metering = charge.rule.metering!;
    if (!isChosen(charge)) return undefined;
    if (metering.actual || !usage) return cost;
    const model = actual.model ?? charge.call?.model;
    const priced = costOfUsage(metering, usage, model);
    if (priced === undefined) throw new ArgumentError('model', model, `${noPriceFor(model)} Add one to the rule.`);
    return priced;
  }
  await Promise.all(bills.map((bill) => bill.settle(costOf)));
}
