import { ArgumentError, isMapping, wholeNumber } from '../../common/arguments.js';
import { nearest, suggest } from '../../common/suggest.js';
import { givenUsage, servedBy } from '../../costs/formats/index.js';
import { costOfUsage } from '../../costs/pricing.js';
import type { Rule } from '../../rules/rule.js';
import type { RuleSet } from '../../rules/rule-set.js';
import type { NamedCall, WorkResult } from '../../rules/types.js';
import { MAX_LIST_LENGTH } from './bounds.js';
import { ruleNameIn } from './receipts.js';

// A fault is an `ArgumentError` whose argument is the field. Null counts as absent, as many JSON encoders mean it.

export interface Check extends NamedCall {
  readonly rule: Rule;
  readonly wantsReceipt: boolean;
}

const CHECK_FIELDS = ['rule', 'key', 'cost', 'tier', 'region', 'limits', 'receipt'];
const USAGE_FIELDS = ['rule', 'key', 'tier', 'region', 'limits'];
const SETTLEMENT_FIELDS = ['receipt', 'cost', 'usage', 'model', 'serviceTier', 'status'];
const MAX_RULES_SUGGESTED = 200;

export function readChecks(body: unknown, rules: RuleSet): Check[] {
  if (!Array.isArray(body)) return [readCheck(body, '', rules)];
  if (body.length > 0 && body.length <= MAX_LIST_LENGTH) return body.map((item, i) => readCheck(item, `[${i}]`, rules));
  throw new ArgumentError('body', body, `It has ${body.length} checks. Send from 1 to ${MAX_LIST_LENGTH}.`);
}

export function readUsageCall(body: unknown, rules: RuleSet): Check {
  return readCheck(fieldsOf(body, '', USAGE_FIELDS), '', rules);
}

export function readSettlement(body: unknown, rules: RuleSet): WorkResult & { readonly receipt: string } {
  const { receipt, cost, usage, model, serviceTier, status } = fieldsOf(body, '', SETTLEMENT_FIELDS);
  if (!isAbsent(usage) && !isAbsent(cost)) throw new ArgumentError('cost', cost, 'Send cost or usage, and not both.');
  const given = isAbsent(usage)
    ? cost
    : costIn(usage, model, serviceTier, rules.rule(ruleNameIn(text('receipt', receipt))));
  return {
    receipt: text('receipt', receipt),
    cost: isAbsent(given) ? undefined : wholeNumber('cost', given, 0),
    status: isAbsent(status) ? undefined : wholeNumber('status', status, 100, 599),
  };
}

/** It is worked out before the receipt is used up, so that a call with a fault can be sent again. */
function costIn(given: unknown, model: unknown, tier: unknown, rule: Rule | undefined): number | undefined {
  const usage = givenUsage(given);
  const remedy = "Send it as OpenAI's or Anthropic's API gives it, with no count missing or below 0.";
  if (!usage) throw new ArgumentError('usage', given, remedy);
  if (!rule) return undefined;
  if (!rule.metering || rule.metering.actual)
    throw new ArgumentError('usage', given, `The rule ${rule.name} has no cost.tokens or cost.prices. Send cost.`);
  const name = isAbsent(model) && !rule.metering.prices ? undefined : text('model', model);
  const cost = costOfUsage(
    rule.metering,
    servedBy(usage, name, isAbsent(tier) ? undefined : text('serviceTier', tier)),
  );
  if (cost === undefined) throw new ArgumentError('model', model, `It has no price in the rule ${rule.name}.`);
  return cost;
}

function readCheck(item: unknown, place: string, rules: RuleSet): Check {
  const { rule, key, cost, tier, region, limits, receipt } = fieldsOf(item, place, CHECK_FIELDS);
  const at = (name: string): string => fieldAt(place, name);
  if (!isAbsent(receipt) && typeof receipt !== 'boolean')
    throw new ArgumentError(at('receipt'), receipt, 'Send true or false.');
  return {
    rule: ruleNamed(at('rule'), text(at('rule'), rule), rules),
    key: text(at('key'), key),
    cost: isAbsent(cost) ? undefined : wholeNumber(at('cost'), cost, 1),
    tier: isAbsent(tier) ? undefined : text(at('tier'), tier),
    region: isAbsent(region) ? undefined : text(at('region'), region),
    limits: isAbsent(limits) ? undefined : { [rule as string]: limits as string },
    wantsReceipt: receipt === true,
  };
}

const isAbsent = (value: unknown): boolean => value === undefined || value === null;
const fieldAt = (place: string, name: string): string => (place === '' ? name : `${place}.${name}`);

function fieldsOf(value: unknown, place: string, known: readonly string[]): Record<string, unknown> {
  if (!isMapping(value)) throw new ArgumentError(place || 'body', value, `Send an object with: ${known.join(', ')}.`);
  const unknown = Object.keys(value).find((name) => !known.includes(name));
  if (unknown === undefined) return value;
  const remedy = `There is no such field. ${suggest(unknown, known)}`;
  throw new ArgumentError(fieldAt(place, unknown.slice(0, 80)), value[unknown], remedy);
}

function text(field: string, value: unknown): string {
  if (typeof value === 'string') return value;
  throw new ArgumentError(field, value, isAbsent(value) ? 'It is required. Send a string.' : 'Send a string.');
}

function ruleNamed(field: string, name: string, rules: RuleSet): Rule {
  const rule = rules.rule(name);
  if (rule) return rule;
  const meant = nearest(
    name,
    rules.rules.slice(0, MAX_RULES_SUGGESTED).map((each) => each.name),
  );
  throw new ArgumentError(field, name, meant ? `Did you mean ${meant}?` : 'Name a rule of the rules file.');
}
