import { show } from '../common/arguments.js';
import { suggest } from '../common/suggest.js';
import type { ClientPlan, Listing } from '../identity/identity.js';
import { addressGrouper, parseRange, type Range } from '../request/address.js';
import type { CompiledRule } from '../rules/compiled-rule.js';
import type { RuleCharge } from '../rules/demand.js';
import { addressKey, clientIn, clientKey, couldBeKeyOf, looksLikeKey } from '../rules/keys.js';
import type { RuleSet } from '../rules/rule-set.js';

const MAX_RULES_SUGGESTED = 20;

/** Whom an operator or an application means by an address, a client id, a header's value, or a key as it is shown. */
export interface Account {
  /** At most one of `address`, `id` and `range` is set. */
  readonly address?: string;
  readonly id?: string;
  /** More addresses than one count covers. */
  readonly range?: Range;
  /** The part of a key that names this client, such as `client:acme`. */
  readonly owner: string;
  readonly listing: Listing | undefined;
  /** The client's key and plan under each rule where the name alone gives the key. */
  readonly counts: readonly RuleCharge[];
}

/** `plan` replaces what was last heard of the client. */
export function accountOf(rules: RuleSet, client: string, plan: ClientPlan = {}): Account {
  const { clients, config } = rules;
  const { address, range } = addressesIn(client, config.ipv6Prefix);
  const isKey = looksLikeKey(client);
  const name = isKey ? clientIn(client) : address === undefined ? client : undefined;
  const caller = clients.withPlan(name === undefined ? {} : clients.named(name), plan);
  const owner =
    address === undefined ? clientKey(caller.id ?? client) : addressKey(addressGrouper(config.ipv6Prefix)(address));

  function keyUnder(compiled: CompiledRule): string | undefined {
    const { by } = compiled.rule;
    if (isKey && address === undefined) return couldBeKeyOf(by, client) ? client : undefined;
    if (by.length > 1 || by[0]!.kind === 'global') return undefined;
    if (address !== undefined) return owner;
    return by[0]!.kind === 'ip' ? undefined : compiled.keyForValue(client, caller.id);
  }
  const counts = [...rules.compiled.values()].flatMap((compiled) => {
    const key = keyUnder(compiled);
    return (key && compiled.chargeOn(key, caller)) || [];
  });
  const id = range ? undefined : caller.id;
  return { address, id, range, owner, listing: clients.listingOf(address, id), counts };
}

function addressesIn(client: string, ipv6Prefix: number): Pick<Account, 'address' | 'range'> {
  const range = parseRange(client.replace(/^ip:/, ''));
  if (!range) return {};
  return range.prefix >= (range.address.includes(':') ? ipv6Prefix : 32) ? { address: range.address } : { range };
}

export const RANGE_WARNING =
  'This is a range, and a count covers one address or one IPv6 network. ' +
  "To refuse a range, put it on the rules file's blocked list.";

/** The counts under the rule of that name, or under every rule. */
export const countsUnder = ({ counts }: Account, name: unknown): RuleCharge[] =>
  counts.filter(({ rule }) => name === undefined || rule.name === name);

/** Which rule may have been meant by a name that none has. */
export function suggestRule({ rules }: RuleSet, name: unknown): string {
  const names = rules.slice(0, MAX_RULES_SUGGESTED).map((rule) => rule.name);
  return names.length > 0 ? suggest(String(name), names) : 'There are no rules.';
}

/** Says that a client has no count under the rule of that name, or under any, and what to ask for instead. */
export function whyUncounted(rules: RuleSet, client: string, { range, counts }: Account, name: unknown): string {
  const missing = `No rule${name === undefined ? '' : ` named ${show(name)}`} counts ${show(client)}.`;
  if (range) return `${missing} ${RANGE_WARNING}`;
  if (name === undefined) return missing;
  if (!rules.rule(name as string)) return `${missing} ${suggestRule(rules, name)}`;
  return counts.length > 0 ? `${missing} It is counted under ${rulesOf(counts)}.` : missing;
}

/** The client or address in a key of several parts, or else the key. */
export function ownerOf(key: string): string {
  return (key.includes(' ') && /(?:^| )((?:client|ip)[:#]\S+)/.exec(key)?.[1]) || key;
}

const NAMES_SHOWN = 3;

/** Such as `a, b, c and 7 more`. */
export function namesInWords(all: readonly string[]): string {
  const names = [...new Set(all)];
  const shown =
    names.length > NAMES_SHOWN + 1 ? [...names.slice(0, NAMES_SHOWN), `${names.length - NAMES_SHOWN} more`] : names;
  return shown.length > 1 ? `${shown.slice(0, -1).join(', ')} and ${shown.at(-1)}` : shown[0]!;
}

export const rulesOf = (counts: readonly RuleCharge[]): string => namesInWords(counts.map(({ rule }) => rule.name));
