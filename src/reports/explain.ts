import type { Sharing } from '../engine/waiting/waiter.js';
import type { Caller } from '../identity/clients.js';
import type { Identity } from '../identity/identity.js';
import { callsIn } from '../request/calls.js';
import { surelyFits, valuesFit } from '../request/conditions.js';
import type { RequestFacts } from '../request/facts.js';
import { Matcher } from '../request/matcher.js';
import type { CompiledRule } from '../rules/compiled-rule.js';
import type { Demand } from '../rules/demand.js';
import type { Rule } from '../rules/rule.js';
import type { RuleSet } from '../rules/rule-set.js';
import type { RuleSettings } from '../rules/settings.js';
import { describeBy, describeMatch, describeOverride, describeValues } from './describe.js';
import { termsOf } from './terms.js';

const MAX_MISSES_SHOWN = 20;

const LISTINGS = {
  blocked: 'The caller is on the blocked list, so the request is refused.',
  exempt: 'The caller is on the exempt list, so no rule applies.',
};

const row = (label: string, text: string): string => `  ${label.padEnd(12)}${text}`;

function whyUnknown({ isUnchecked }: Caller, { lookup, jwt }: RuleSettings['clients']): string {
  if (isUnchecked) return 'its API key or token could not be checked';
  return (lookup ?? jwt) ? 'its API key or token is not valid' : 'its API key is not listed';
}

function describeCaller(caller: Caller, bringsKey: boolean, { clients }: RuleSettings): string {
  const { id, tier, region, keyDigest, expiresAt } = caller;
  const stranger = bringsKey && !keyDigest ? `not known (${whyUnknown(caller, clients)})` : 'not known';
  const proof = keyDigest ? ' (by its API key)' : expiresAt ? ' (by its token)' : '';
  const who = id === undefined ? stranger : `client ${id}${proof}`;
  return [who, tier && `tier ${tier}`, region && `region ${region}`].filter(Boolean).join(', ');
}

const describeSharing = ({ share, weight, priority }: Sharing): string =>
  `${share}, with weight ${weight} and priority ${priority}`;

function describeMeeting(compiled: CompiledRule, facts: RequestFacts, caller: Caller, body: Demand['body']): string[] {
  const { rule } = compiled;
  const { override, policy } = compiled.planFor(caller);
  const heading = `${rule.name} applies, as it matches ${describeMatch(rule.match)}`;
  const usual = rule.overrides.length > 0 ? "the rule's own, as no override fits" : "the rule's own";
  const own = caller.limits?.has(rule.name) ? "the client's own, from the lookup" : usual;
  const plan = row('plan', override ? `the override for ${describeOverride(override)}` : own);
  if (!policy) return [heading, plan, row('limits', 'none')];
  const keys = compiled.keysFor(facts, caller, body);
  const isForOthers = body !== undefined && !callsIn(body).some((call) => compiled.covers(facts, call));
  if (isForOthers) return [`${rule.name} does not apply: the body calls none of its tools`];
  const sharing = compiled.sharingOf(facts, caller, body);
  const lacksValue = rule.by.some(({ kind }, i) => kind !== 'ip' && keys[0]!.split(' ')[i]!.startsWith('ip:'));
  return [
    heading,
    row(
      'counted as',
      `${keys.join(' and ')} (by ${describeBy(rule.by)}${lacksValue ? '; the address stands in for what is missing' : ''})`,
    ),
    plan,
    ...policy.limits.map((limit, i) => row(i === 0 ? 'limits' : '', limit.describe())),
    ...termsOf(rule, policy.limits).map(({ label, text, after }) =>
      row(label, after ? `${text}, after ${after}` : text),
    ),
    ...(sharing ? [row('waits as', describeSharing(sharing))] : []),
  ];
}

function describeMiss({ name, match, except }: Rule, facts: RequestFacts): string {
  const { method, target, host } = facts;
  const misses = (['method', 'path', 'host'] as const).filter(
    (part) => new Matcher([{ match: { [part]: match[part] } }]).all(method, target, host).length === 0,
  );
  const reasons = misses.map((part) => `the ${part} is not ${match[part]!.join(' or ')}`);
  for (const part of ['header', 'query'] as const) {
    const each = Object.entries(match[part] ?? {}).map(([key, values]) => ({ [part]: { [key]: values } }));
    for (const lacking of each.filter((one) => !valuesFit(one)(facts)))
      reasons.push(`it needs ${describeValues(lacking)[0]}`);
  }
  const exception = except?.find((each) => !each.tool && surelyFits(each)(facts));
  if (exception && reasons.length === 0) reasons.push(`it makes an exception for ${describeMatch(exception)}`);
  return `${name} does not apply: ${reasons.join(', and ')}`;
}

/** Says which rules and limits a request would meet, and why. It charges nothing. */
export async function explain(rules: RuleSet, facts: RequestFacts, identity?: Identity): Promise<string> {
  const {
    verdict,
    body,
    caller = await rules.clients.identify(facts, identity),
  } = await rules.demandFor(facts, identity);
  const bringsKey = (facts.header(rules.config.clients.apiKeyHeader) ?? facts.header('authorization')) !== undefined;
  const opening = `${facts.method} ${facts.target} from ${facts.address}\nCaller: ${describeCaller(caller, bringsKey, rules.config)}`;
  if (typeof verdict === 'string') return `${opening}\n\n${LISTINGS[verdict]}`;
  if (verdict) return `${opening}\n\nThe request gets ${verdict.status}. ${verdict.detail}`;

  const met = rules.matching(facts);
  const metRules = new Set(met.map(({ rule }) => rule));
  const missed = rules.rules.filter((rule) => !metRules.has(rule));
  const misses = missed.slice(0, MAX_MISSES_SHOWN).map((rule) => describeMiss(rule, facts));
  if (missed.length > MAX_MISSES_SHOWN) misses.push(`Nor do ${missed.length - MAX_MISSES_SHOWN} more rules.`);
  const meetings = met.map((compiled) => describeMeeting(compiled, facts, caller, body).join('\n'));
  const paragraphs = [
    opening,
    ...(met.length > 0 ? meetings : ['No rule applies, so the request passes.']),
    misses.join('\n'),
  ];
  return paragraphs.filter(Boolean).join('\n\n');
}
