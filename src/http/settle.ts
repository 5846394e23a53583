import { ArgumentError, checkOptions, wholeNumber } from '../common/arguments.js';
import { settledCost } from '../costs/bill.js';
import { givenUsage } from '../costs/formats/index.js';
import { hasPrice, noPriceFor } from '../costs/pricing.js';
import type { RuleCharge } from '../rules/demand.js';
import { type Terms, unitOf } from '../rules/rule.js';
import { optionalText } from './options.js';
import { trailOn } from './trail.js';

/** What a request turned out to cost. */
export interface ActualCost {
  /** As OpenAI's or Anthropic's API gives it, for rules with `tokens` or `prices`. If it is missing, nothing changes. */
  usage?: object | null | undefined;
  /** The model that answered. Default: the one that the request named, or the dearest if it could lead to several. */
  model?: string | undefined;
  /** The answer's `service_tier`. Default: that in `usage`, or else the request's. */
  serviceTier?: string | null | undefined;
  /** In the rule's unit, so money is in millionths. It is for the rules that `usage` does not settle. */
  cost?: number | undefined;
  /** Settles this rule alone. */
  rule?: string | undefined;
}

const MAX_RULES_NAMED = 20;

/**
 * Replaces what middleware reserved for a request with what it cost. Pass the request or the context that your
 * handler was given, before or after the response ends. Each rule is settled once.
 */
export async function settle(request: object, actual: ActualCost): Promise<void> {
  const trail = request && trailOn(request);
  if (!trail?.files.length) {
    const remedy =
      'It has met no rules. Pass the request or the context that your handler was given after rateLimit({ rules }).';
    throw new ArgumentError('request', request, remedy);
  }
  checkOptions('settle', actual, ['usage', 'model', 'serviceTier', 'cost', 'rule']);
  if (actual.rule !== undefined) checkRuleName(actual.rule, trail.files.flat());
  const usage = givenUsage(
    actual.usage,
    optionalText('model', actual.model),
    optionalText('serviceTier', actual.serviceTier ?? undefined),
  );
  const cost = actual.cost === undefined ? undefined : wholeNumber('cost', actual.cost, 0);
  const isChosen = ({ rule }: RuleCharge): boolean =>
    Boolean(rule.metering) && (actual.rule ?? rule.name) === rule.name;
  const units = new Set(trail.charges.filter(isChosen).map(({ rule }) => unitOf(rule)));
  if (cost !== undefined && !usage && units.size > 1)
    throw new ArgumentError('cost', cost, `The request's rules count ${[...units].join(' and ')}. Name one in rule.`);

  function costOf(charge: RuleCharge): number | undefined {
    const metering = charge.rule.metering!;
    if (!isChosen(charge)) return undefined;
    if (metering.actual || !usage) return cost;
    if ((actual.model !== undefined || !charge.call) && !hasPrice(metering, usage.model, charge.call?.model))
      throw new ArgumentError('model', usage.model, `${noPriceFor(usage.model)} Add one to the rule.`);
    return settledCost(charge, { ending: 'reported', usage });
  }
  const settling = Promise.all(trail.reservations.map((reservation) => reservation.settle(costOf)));
  trail.keepAlive?.(settling.catch(() => {}));
  await settling;
}

/** A rule that did not apply to this request, as for an exempt client, is no mistake. */
function checkRuleName(name: string, rules: readonly Terms[]): void {
  const names = [...new Set(rules.filter(({ metering }) => metering).map((rule) => rule.name))];
  if (names.includes(name)) return;
  const known = names.length > 0 ? `Use one of: ${names.slice(0, MAX_RULES_NAMED).join(', ')}.` : 'There is none.';
  throw new ArgumentError('rule', name, `Name a rule whose cost has tokens, prices or actual. ${known}`);
}
