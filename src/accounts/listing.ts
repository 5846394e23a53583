import { show } from '../common/arguments.js';
import { boundedKey } from '../model/keys.js';
import type { RuleCharge } from '../rules/demand.js';
import { clientIn } from '../rules/keys.js';
import type { Rule } from '../rules/rule.js';
import type { RuleSet } from '../rules/rule-set.js';
import { accountOf, countsUnder, suggestRule } from './account.js';
import { type ListedUsage, Ranking } from './ranking.js';
import { readUsage, rowOf } from './usage.js';

/** The keys that are read at once: a few batches, so that the store's other callers never wait behind many. */
const PAGE_SIZE = 192;

const ASSUMED =
  "The store holds counts, not plans. Where a client's plan comes from outside the rules file, " +
  'what it has used is exact, but the limit shown is the one that the file gives a client without a tier.';

const UNNAMED_IN_MEMCACHED =
  'Memcached cannot list the keys of a rule with several parts in `by`, or keys that are not ASCII. Any such are left out.';
const WITHOUT_LISTING = 'If the store is up and cannot list its keys, ask about one client with --client and --rule.';

export interface UsageQuery {
  readonly rule?: string | undefined;
  /** A client id, an address or a key. */
  readonly client?: string | undefined;
  readonly top?: number | undefined;
  /** Hears how many keys have been read. */
  readonly onProgress?: ((keys: number) => void) | undefined;
}

/** What is in use, heaviest first. Rejects if the store fails, or cannot list its keys. */
export async function listUsage(rules: RuleSet, query: UsageQuery): Promise<{ rows: ListedUsage[]; notes: string[] }> {
  const hasOutsidePlans = rulesWithOutsidePlans(rules);
  const ranking = new Ranking(query.top ?? Infinity);
  const unnamed = new Set<string>();
  let page: RuleCharge[] = [];
  let keys = 0;
  const rowsOf = async (count: RuleCharge): Promise<ListedUsage[]> => {
    const id = clientIn(count.key);
    const isUnlisted = id !== undefined && rules.config.clients.keys.withId(id) === undefined;
    const isPlanAssumed = isUnlisted && hasOutsidePlans.has(count.rule.name);
    const inUse = (await readUsage(rules, count)).filter(([{ used }]) => used > 0);
    return inUse.map(([usage, limit]) => ({ ...rowOf(count, usage, limit), limitId: limit.id, isPlanAssumed }));
  };
  const readPage = async (): Promise<void> => {
    for (const rows of await Promise.all(page.map(rowsOf))) ranking.add(rows);
    keys += page.length;
    page = [];
    query.onProgress?.(keys);
  };
  for await (const count of countsFor(rules, query)) {
    // A key that was stored as its digest cannot be asked for by name.
    if (boundedKey(count.key) !== count.key) unnamed.add(count.key);
    else if (page.push(count) === PAGE_SIZE) await readPage();
  }
  await readPage();

  const rows = ranking.rows();
  const notes = rows.some(({ isPlanAssumed }) => isPlanAssumed) ? [ASSUMED] : [];
  if (unnamed.size > 0)
    notes.push(`Keys over 128 characters are stored as digests. Left out for that: ${unnamed.size}.`);
  if (rules.store.kind === 'memcached') notes.push(UNNAMED_IN_MEMCACHED);
  return { rows, notes };
}

function rulesWithOutsidePlans({ rules, config: { clients, ignored } }: RuleSet): Set<string> {
  const hasLookup = ignored.has('clients.lookup') || clients.lookup !== undefined;
  const hearsTiers = ignored.has('clients.jwt') || (clients.jwt ?? clients.tierHeader ?? clients.regionHeader);
  const isOutside = ({ overrides }: Rule) => hasLookup || (hearsTiers && overrides.some(({ client }) => !client));
  return new Set(rules.filter(isOutside).map(({ name }) => name));
}

async function* countsFor(rules: RuleSet, { rule: name, client }: UsageQuery): AsyncGenerator<RuleCharge> {
  if (name !== undefined && !rules.rule(name))
    throw new Error(`There is no rule named ${show(name)}. ${suggestRule(rules, name)}`);
  const account = client === undefined ? undefined : accountOf(rules, client);
  if (account) yield* countsUnder(account, name);
  // One client's key is known without a search, unless a rule counts by more than the client.
  const isSearched = (rule: Rule): boolean => (name ?? rule.name) === rule.name && (!account || rule.by.length > 1);
  if (!rules.rules.some(isSearched)) return;

  const isWanted = (key: string) =>
    !account || key.split(' ').some((part) => part === client || part === account.owner);
  try {
    for await (const [scope, key] of rules.engine.store.records()) {
      const compiled = rules.compiled.get(scope);
      if (!compiled || !isSearched(compiled.rule) || !isWanted(key)) continue;
      const id = clientIn(key);
      // A client that has become unlimited may still owe for what it used.
      const { policy = compiled.policy } = compiled.planFor(id === undefined ? {} : rules.clients.named(id));
      yield { rule: compiled.rule, policy, key, cost: 1 };
    }
  } catch (cause) {
    throw new Error(`${(cause as Error).message}\n${WITHOUT_LISTING}`, { cause });
  }
}
