// Finds the counts that an operator means by a client. Both throw a 404 if no rule could count it.
import { StoreError } from '../../model/outcome.js';
import { Problem } from '../../request/problem.js';
import type { RuleCharge } from '../../rules/demand.js';
import { looksLikeKey } from '../../rules/keys.js';
import { labelOf, type Rule } from '../../rules/rule.js';
import type { RuleSet } from '../../rules/rule-set.js';
import { type Account, accountOf, countsUnder, namesInWords, whyUncounted } from '../account.js';
import { withStoredKeys } from '../listing.js';
import type { RecentTraffic } from './consequences.js';

export interface FoundAccount extends Account {
  /** Its counts under the rules that the call leaves alone. */
  readonly otherCounts: readonly RuleCharge[];
  /** Set if a block would not reach every rule that counts the client. */
  readonly blockWarning: string | undefined;
  /** Set if the client may have more keys than were found. */
  readonly searchWarning?: string | undefined;
}

export interface AccountSearch {
  readonly client: string;
  /** Only the rule of this name. */
  readonly rule?: unknown;
  readonly traffic: RecentTraffic;
  /** Callers of the decision service choose their own keys, which may be spelt like a range. */
  readonly takesRanges?: boolean | undefined;
  /** Hears how many keys have been searched. */
  readonly onProgress?: ((keys: number) => void) | undefined;
}

const UNSEARCHED = 'The store could not be searched, so keys under rules with several parts in `by` may be missing.';

const isWholeKey = (client: string): boolean => looksLikeKey(client) && client.includes(' ');

/** The counts that the client's name alone gives, which are those that a block, a grant or an override can reach. */
export function findAccount(rules: RuleSet, search: AccountSearch): FoundAccount {
  const account = knownAccount(rules, search);
  const counts = account.counts.filter(
    ({ rule }) => isWholeKey(search.client) || (rules.rule(rule.name)?.by.length ?? 1) === 1,
  );
  return checked(rules, search, { ...account, counts });
}

/** Also the client's keys under rules that count by more than the client, which takes a search of the store. */
export async function searchAccount(rules: RuleSet, search: AccountSearch): Promise<FoundAccount> {
  const { client, rule, onProgress } = search;
  const account = knownAccount(rules, search);
  if (isWholeKey(client) || (!account.blockWarning && !looksLikeKey(client))) return checked(rules, search, account);
  const stored = await withStoredKeys(rules, account, client, rule, onProgress).catch((error) => {
    if (!(error instanceof StoreError)) throw error;
  });
  const isPartial = !stored || (rules.store.kind === 'memcached' && account.blockWarning !== undefined);
  return checked(rules, search, { ...account, ...stored, searchWarning: isPartial ? UNSEARCHED : undefined });
}

function knownAccount(rules: RuleSet, { client, rule, traffic }: AccountSearch): FoundAccount {
  const account = traffic.complete(accountOf(rules, client), client);
  const beyond = isWholeKey(client) ? [] : rulesBeyondBlocks(rules, account, rule);
  const counts = countsUnder(account, rule);
  const otherCounts = account.counts.filter((count) => !counts.includes(count));
  return { ...account, counts, otherCounts, blockWarning: describeBeyondBlocks(account, beyond) };
}

function checked(rules: RuleSet, { client, rule, takesRanges }: AccountSearch, account: FoundAccount): FoundAccount {
  if ((account.counts.length > 0 || account.blockWarning) && (!account.range || takesRanges)) return account;
  throw new Problem(404, whyUncounted(rules, client, accountOf(rules, client), rule));
}

/** The rules that count the client together with something else, so that it has no one key to block. */
function rulesBeyondBlocks({ rules }: RuleSet, { address, id }: Account, name: unknown): Rule[] {
  const kinds = address !== undefined ? ['ip', 'client'] : id !== undefined ? ['client'] : [];
  return rules.filter(
    (rule) =>
      (name ?? rule.name) === rule.name && rule.by.length > 1 && rule.by.some(({ kind }) => kinds.includes(kind)),
  );
}

function describeBeyondBlocks({ owner }: Account, beyond: readonly Rule[]): string | undefined {
  if (beyond.length === 0) return undefined;
  const rules = namesInWords(beyond.map(({ name, by }) => `${name} (by ${by.map(labelOf).join(', ')})`));
  return (
    `A block of ${owner} does not refuse it under ${rules}, where each combination has its own count. ` +
    "Block one whole key, or put the client on the rules file's blocked list."
  );
}
