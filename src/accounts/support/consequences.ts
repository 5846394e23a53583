// What a change to a client will do, and where it will do less than an operator may think.
import { formatAmount, inCurrency, type Unit } from '../../common/amounts.js';
import { moment, withSeparators } from '../../common/text.js';
import { formatDuration } from '../../common/units.js';
import { addressGrouper } from '../../request/address.js';
import type { RuleCharge } from '../../rules/demand.js';
import { canRefuse } from '../../rules/enforce.js';
import type { RuleSet } from '../../rules/rule-set.js';
import { type Account, namesInWords, ownerOf, RANGE_WARNING, rulesOf } from '../account.js';
import type { Standing } from '../usage.js';

/** What only an instance that takes requests can tell of a client. */
export interface RecentTraffic {
  /** Adds a tier that came in a header, keys of several parts, and Envoy's descriptors. */
  complete(account: Account, client: string): Account;
  hasSeen(owner: string): boolean;
  /** The clients whose requests came from the address, or from its network. */
  aliasesOf(group: string): string[];
  /** The name of the rule that last refused the owner. */
  lastRefusalOf(owner: string): string | undefined;
  /** What was left of a budget when it refused the key's last call, if it did. */
  leftAtRefusal(count: RuleCharge): number | undefined;
}

export const NO_TRAFFIC: RecentTraffic = {
  complete: (account) => account,
  hasSeen: () => false,
  aliasesOf: () => [],
  lastRefusalOf: () => undefined,
  leftAtRefusal: () => undefined,
};

const LISTING_WARNINGS = {
  exempt: "This caller is on the rules file's exempt list, so no count or block applies to it.",
  blocked: "This caller is on the rules file's blocked list, and is refused until it is taken off.",
};

export const keysOf = (counts: readonly { key: string }[]): string =>
  namesInWords(counts.map(({ key }) => ownerOf(key)));

export const inUtc = (time: number): string => `${moment(new Date(time).toISOString())} UTC`;

/** Such as `1,200`, `90,000 tokens` or `$12.50`. */
export const amountInWords = (amount: number, unit: Unit, currency: string | undefined): string =>
  inCurrency(withSeparators(formatAmount(amount, unit)), currency);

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

export const describeLongerBlock = ({ rule, block }: Standing): string =>
  `Under ${rule} it is already ${block!.cause === 'ban' ? 'banned' : 'blocked'} until ${inUtc(block!.until)}.`;

/** @param hasRecord Whether the store holds anything of the client, or may. */
export function warningsAbout(account: Account, hasRecord: boolean, rules: RuleSet, traffic: RecentTraffic): string[] {
  if (account.listing) return [LISTING_WARNINGS[account.listing]];
  if (account.range) return [`${RANGE_WARNING} Here it stands only for a key of that spelling.`];
  if (account.counts.length === 0) return [];
  const own =
    account.address !== undefined
      ? addressWarnings(account.address, account.counts, rules, traffic)
      : hasRecord
        ? []
        : idWarnings(account, rules, traffic);
  return [...own, ...globalRuleWarnings(account, rules, traffic)];
}

/** The dashboard names clients that a global rule refused, though that rule has no count of theirs to change. */
function globalRuleWarnings({ counts }: Account, rules: RuleSet, traffic: RecentTraffic): string[] {
  const name = traffic.lastRefusalOf(ownerOf(counts[0]!.key));
  if (name === undefined || !rules.rule(name)?.by.every(({ kind }) => kind === 'global')) return [];
  return [`It was last refused by ${name}, which has one count for everybody. No change to a client applies there.`];
}

function idWarnings({ id, counts }: Account, rules: RuleSet, traffic: RecentTraffic): string[] {
  const isListed = id !== undefined && rules.clients.named(id).keyDigest !== undefined;
  if (isListed || counts.some(({ key }) => traffic.hasSeen(ownerOf(key)))) return [];
  return [`Nothing is counted for ${keysOf(counts)}, and no request of it is known here. Check the spelling.`];
}

function addressWarnings(
  address: string,
  counts: readonly RuleCharge[],
  rules: RuleSet,
  traffic: RecentTraffic,
): string[] {
  const { ipv6Prefix, clients, ignored } = rules.config;
  const group = addressGrouper(ipv6Prefix)(address);
  const warnings =
    group === address ? [] : [`IPv6 addresses share one count for each network, so this is all of ${group}.`];
  const namesClients =
    rules.clients.knowsKeys ||
    (clients.idHeader ?? clients.jwt) !== undefined ||
    ignored.has('clients.lookup') ||
    ignored.has('clients.jwt');
  const partial = counts.filter(({ rule }) => {
    const kind = rules.rule(rule.name)?.by[0]?.kind;
    return kind === 'client' ? namesClients : kind !== 'ip';
  });
  if (partial.length === 0) return warnings;
  const aliases = traffic.aliasesOf(group);
  const lately = aliases.length > 0 ? ` Lately it sent requests as ${namesInWords(aliases)}.` : '';
  return [
    ...warnings,
    `Under ${rulesOf(partial)}, an address stands only for its requests with no key or id.${lately}`,
  ];
}
