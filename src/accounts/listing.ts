import { show } from '../common/arguments.js';
import { suggest } from '../common/suggest.js';
import { boundedKey } from '../model/keys.js';
import { addressGrouper, parseAddress } from '../request/address.js';
import { addressKey, clientKey } from '../rules/keys.js';
import type { Rule } from '../rules/rule.js';
import type { RuleSet } from '../rules/rule-set.js';
import { Ranking } from './ranking.js';
import { RowReader, type UsageRow } from './rows.js';

/** The keys that are read at once: a few batches, so that the store's other callers never wait behind many. */
const PAGE_SIZE = 192;
const MAX_RULES_SUGGESTED = 20;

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

type Count = readonly [rule: Rule, key: string];

/** What is in use, heaviest first. Rejects if the store fails, or cannot list its keys. */
export async function listUsage(rules: RuleSet, query: UsageQuery): Promise<{ rows: UsageRow[]; notes: string[] }> {
  const reader = new RowReader(rules);
  const ranking = new Ranking(query.top ?? Infinity);
  const unnamed = new Set<string>();
  let page: Count[] = [];
  let keys = 0;
  const readPage = async (): Promise<void> => {
    for (const rows of await Promise.all(page.map(([rule, key]) => reader.rowsOf(rule, key)))) ranking.add(rows);
    keys += page.length;
    page = [];
    query.onProgress?.(keys);
  };
  for await (const count of countsFor(rules, query)) {
    // A key that was stored as its digest cannot be asked for by name.
    if (boundedKey(count[1]) !== count[1]) unnamed.add(count[1]);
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

async function* countsFor(rules: RuleSet, { rule: name, client }: UsageQuery): AsyncGenerator<Count> {
  const wanted = name === undefined ? rules.rules : [ruleNamed(rules, name)];
  const known = client === undefined ? [] : rules.lookUp(client);
  for (const { rule, key } of known) if (wanted.includes(rule as Rule)) yield [rule as Rule, key];

  // One client's key is known without a search, unless a rule counts by more than the client.
  const searched = client === undefined ? wanted : wanted.filter(({ by }) => by.length > 1);
  if (searched.length === 0) return;
  const byName = new Map(searched.map((rule) => [rule.name, rule]));
  const parts = client === undefined ? undefined : partsFor(rules, client);
  try {
    for await (const [scope, key] of rules.engine.store.records()) {
      const rule = byName.get(scope);
      if (rule && (!parts || key.split(' ').some((part) => parts.includes(part)))) yield [rule, key];
    }
  } catch (cause) {
    throw new Error(`${(cause as Error).message}\n${WITHOUT_LISTING}`, { cause });
  }
}

function partsFor({ clients, config }: RuleSet, client: string): string[] {
  const address = parseAddress(client);
  return [
    client,
    address ? addressKey(addressGrouper(config.ipv6Prefix)(address)) : clientKey(clients.named(client).id!),
  ];
}

function ruleNamed(rules: RuleSet, name: string): Rule {
  const rule = rules.rule(name);
  if (rule) return rule;
  const names = rules.rules.slice(0, MAX_RULES_SUGGESTED).map((each) => each.name);
  throw new Error(`There is no rule named ${show(name)}. ${suggest(name, names)}`);
}
