// What a change to a client will do, and where it will do less than an operator may think.
import { type Account, namesInWords, RANGE_WARNING, rulesOf } from '../../accounts/account.js';
import type { Standings } from '../../accounts/usage.js';
import { formatDuration } from '../../common/units.js';
import type { RuleCharge } from '../../rules/demand.js';
import { canRefuse } from '../../rules/enforce.js';
import { addressKey } from '../../rules/keys.js';
import type { RuleSet } from '../../rules/rule-set.js';
import { ownerOf, type Traffic } from './traffic.js';

const LISTING_WARNINGS = {
  exempt: "This caller is on the rules file's exempt list, so no count or block applies to it.",
  blocked: "This caller is on the rules file's blocked list, and is refused until it is taken off.",
};

export const keysOf = (counts: readonly RuleCharge[]): string => namesInWords(counts.map(({ key }) => ownerOf(key)));

export function describeBlock(counts: readonly RuleCharge[], blockMs: number): string {
  const [refusing, lenient] = [counts.filter(canRefuse), counts.filter((charge) => !canRefuse(charge))];
  const period = formatDuration(blockMs);
  return [
    refusing.length > 0
      ? `Blocked ${keysOf(refusing)} for ${period} under ${rulesOf(refusing)}.`
      : `Nothing of ${keysOf(lenient)} will be refused.`,
    lenient.length > 0 &&
      `Shadow and flag rules never refuse, so under ${rulesOf(lenient)} it only counts as over the limit for ${period}.`,
  ]
    .filter(Boolean)
    .join(' ');
}

export function warningsAbout(account: Account, standings: Standings, rules: RuleSet, traffic: Traffic): string[] {
  if (account.listing) return [LISTING_WARNINGS[account.listing]];
  if (account.range) return [`${RANGE_WARNING} Here it stands only for a key of that spelling.`];
  const own =
    account.address === undefined
      ? idWarnings(account, standings, rules, traffic)
      : addressWarnings(account.address, account.counts, rules, traffic);
  return [...own, ...globalRuleWarnings(account, rules, traffic)];
}

/** The dashboard names clients that a global rule refused, though that rule has no count of theirs to change. */
function globalRuleWarnings({ counts }: Account, rules: RuleSet, traffic: Traffic): string[] {
  const name = traffic.mostRefused.detailOf(ownerOf(counts[0]!.key))?.rule;
  if (name === undefined || !rules.rule(name)?.by.every(({ kind }) => kind === 'global')) return [];
  return [`It was last refused by ${name}, which has one count for everybody. No change to a client applies there.`];
}

function idWarnings(account: Account, standings: Standings, rules: RuleSet, traffic: Traffic): string[] {
  const isKnown =
    (account.id !== undefined && rules.clients.named(account.id).keyDigest !== undefined) ||
    standings.usage.some(({ used }) => used > 0) ||
    account.counts.some(({ key }) => traffic.busiest.has(ownerOf(key)));
  if (isKnown || standings.rules.some(({ source }) => source === 'fallback')) return [];
  return [`Nothing is counted for ${keysOf(account.counts)}, and no request of it is known here. Check the spelling.`];
}

function addressWarnings(address: string, counts: readonly RuleCharge[], rules: RuleSet, traffic: Traffic): string[] {
  const group = traffic.groupOf(address);
  const warnings =
    group === address ? [] : [`IPv6 addresses share one count for each network, so this is all of ${group}.`];
  const cameFromIt = (key: string): boolean => traffic.groupOf(traffic.busiest.detailOf(key)) === group;
  const aliases = traffic.busiest
    .top(Infinity)
    .map(({ key }) => key)
    .filter((key) => key !== addressKey(group) && cameFromIt(key));
  const { idHeader, jwt } = rules.config.clients;
  const namesClients = rules.clients.knowsKeys || (idHeader ?? jwt) !== undefined;
  const partial = counts.filter(({ rule }) => {
    const kind = rules.rule(rule.name)?.by[0]?.kind;
    return kind === 'client' ? namesClients : kind !== 'ip';
  });
  if (partial.length === 0) return warnings;
  const lately = aliases.length > 0 ? ` Lately it sent requests as ${namesInWords(aliases)}.` : '';
  return [
    ...warnings,
    `Under ${rulesOf(partial)}, an address stands only for its requests with no key or id.${lately}`,
  ];
}
