import type { Listing } from '../../identity/identity.js';
import { parseRange, type Range } from '../../request/address.js';
import { addressKey, clientIn, clientKey, looksLikeKey } from '../../rules/keys.js';
import type { RuleSet } from '../../rules/rule-set.js';
import type { RuleCharge } from '../../rules/types.js';
import type { Activity } from './activity.js';
import { ownerOf } from './traffic.js';

/** Under a rule that counts by several things, one client can have any number of keys. */
const MAX_KEYS_PER_RULE = 20;

/** Whom an operator means by what they typed. */
export interface Target {
  /** At most one of these three is set. */
  readonly address?: string;
  readonly id?: string;
  /** More addresses than one count covers. */
  readonly range?: Range;
  readonly listing: Listing | undefined;
  readonly charges: readonly RuleCharge[];
}

export function targetOf(text: string, rules: RuleSet, activity: Activity): Target {
  const who = identify(text, rules);
  const fromFile = rules.lookUp(who.address ?? text);
  // The file cannot tell a tier that came in a header, nor an Envoy descriptor. Recent traffic can.
  const charges = fromFile.map((charge) => ({
    ...charge,
    policy: activity.tallyOf(charge.rule.name)?.busiest.detailOf(charge.key) ?? charge.policy,
  }));
  const caller =
    who.address === undefined ? clientKey(who.id ?? text) : addressKey(activity.traffic.groupOf(who.address));
  const covered = new Set(fromFile.map(({ rule }) => rule.name));
  for (const { rule, busiest } of activity.tallies.filter(({ rule }) => !covered.has(rule.name))) {
    const seen = busiest
      .top(Infinity)
      .filter(({ key }) => key === text || (!text.includes(' ') && ownerOf(key) === caller));
    for (const { key } of seen.slice(0, MAX_KEYS_PER_RULE)) {
      const policy = busiest.detailOf(key);
      if (policy) charges.push({ rule, policy, key, cost: 1 });
    }
  }
  return { ...who, listing: rules.clients.listingOf(who.address, who.id), charges };
}

function identify(text: string, { config, clients }: RuleSet): Pick<Target, 'address' | 'id' | 'range'> {
  const range = parseRange(text.replace(/^ip:/, ''));
  if (range) {
    const counted = range.address.includes(':') ? config.ipv6Prefix : 32;
    return range.prefix >= counted ? { address: range.address } : { range };
  }
  const id = looksLikeKey(text) ? clientIn(text) : text;
  return id === undefined ? {} : { id: clients.named(id).id! };
}
