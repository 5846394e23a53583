// Lists across clients. Each reads the store a page at a time, and rejects if it fails or cannot list its keys.

import type { Unit } from '../common/amounts.js';
import { ArgumentError } from '../common/arguments.js';
import { nextTurn } from '../common/timers.js';
import { withoutAdaptive } from '../engine/adaptive/index.js';
import { blockOf, type Reading, type SurveyOptions, survey, viewsOf } from '../engine/survey.js';
import { boundedKey } from '../model/keys.js';
import { StoreError } from '../model/outcome.js';
import type { Policy } from '../model/policy.js';
import type { RuleCharge } from '../rules/demand.js';
import { clientIn } from '../rules/keys.js';
import type { BlockedClient, RulePeriod } from '../rules/public-types.js';
import type { Rule } from '../rules/rule.js';
import type { RuleSet } from '../rules/rule-set.js';
import { type Account, accountOf, countsUnder, suggestRule } from './account.js';
import { notesOnKeeping, type PeriodChoice, periodsIn } from './periods.js';
import { countAt, markedHistory, withOtherPlans } from './plans.js';
import { byRuleAndKey, heaviestFirst, ranked } from './ranking.js';
import { enforcedUsage, rowOf, type UsageRow } from './usage.js';

const ASSUMED =
  "The store holds counts, not plans. Where a client's plan comes from outside the rules file, " +
  'what it has used is exact, but a limit that is marked as assumed or unknown may not be its own.';
const UNNAMED_IN_MEMCACHED =
  'Memcached cannot list the keys of a rule with several parts in `by`, or keys that are not ASCII. Any such are left out.';
const WITHOUT_LISTING = 'If the store is up and cannot list its keys, ask about one client with --client and --rule.';
/** The most keys of one client that are found under the rules that count by more than the client. */
const MAX_KEYS_FOUND = 1000;
/** The memory store names its keys at once, so requests are served between so many. */
const KEYS_PER_TURN = 2048;

export interface ListQuery extends SurveyOptions {
  readonly rule?: string | undefined;
  /** A client id, an address or a key. */
  readonly client?: string | undefined;
}

export interface UsageQuery extends ListQuery {
  readonly top?: number | undefined;
}

export interface PeriodQuery extends ListQuery {
  /** Default: each key's open period. */
  readonly at?: PeriodChoice | undefined;
  /** The limit's name. */
  readonly name?: string | undefined;
}

export type ListedPeriod = RulePeriod & { readonly unit: Unit };

export interface AnnotatedList<Row> {
  readonly rows: Row[];
  /** What the rows leave out, or only assume. */
  readonly notes: string[];
}

/** A count, with the policy that it is read under. */
type Asked = RuleCharge & { readonly count: RuleCharge };

/** What is in use, heaviest first. */
export async function listUsage(rules: RuleSet, query: UsageQuery): Promise<AnnotatedList<UsageRow>> {
  const rows = await ranked(usageRows(rules, query), heaviestFirst, query.top);
  return { rows, notes: [...notesOnPlans(rows), ...notesOnKeys(rules, rows)] };
}

/** `listPeriods`, heaviest first. */
export async function rankPeriods(
  rules: RuleSet,
  query: UsageQuery & { readonly at: PeriodChoice },
): Promise<AnnotatedList<ListedPeriod>> {
  const rows = await ranked(listPeriods(rules, query), (a, b) => heaviestFirst(a, b) || a.start - b.start, query.top);
  return {
    rows,
    notes: [...notesOnPlans(rows), ...notesOnKeeping(rules, query.rule, query.at), ...notesOnKeys(rules, rows)],
  };
}

/** `listBlocked`, with an operator's blocks before the bans, and the latest end first. */
export async function listBlocks(rules: RuleSet, query: UsageQuery): Promise<AnnotatedList<BlockedClient>> {
  const isBan = ({ cause }: BlockedClient): number => Number(cause === 'ban');
  const order = (a: BlockedClient, b: BlockedClient) => isBan(a) - isBan(b) || b.until - a.until || byRuleAndKey(a, b);
  const rows = await ranked(listBlocked(rules, query), order, query.top);
  return { rows, notes: notesOnKeys(rules, rows) };
}

const notesOnPlans = (rows: readonly Pick<UsageRow, 'isPlanAssumed'>[]): string[] =>
  rows.some(({ isPlanAssumed }) => isPlanAssumed) ? [ASSUMED] : [];

function notesOnKeys({ store }: RuleSet, rows: readonly { key: string }[]): string[] {
  const digests = new Set(rows.map(({ key }) => key).filter((key) => boundedKey(key) !== key));
  const notes =
    digests.size > 0 ? [`Keys over 128 characters are stored, and shown, as digests: ${digests.size}.`] : [];
  return store.kind === 'memcached' ? [...notes, UNNAMED_IN_MEMCACHED] : notes;
}

async function* usageRows(rules: RuleSet, query: ListQuery): AsyncGenerator<UsageRow> {
  const stored = new WeakMap<Policy, Policy | undefined>();
  const viewOf = (policy: Policy): Policy | undefined => {
    if (!stored.has(policy)) stored.set(policy, withoutAdaptive([{ policy, key: '', cost: 1 }])[0]?.policy);
    return stored.get(policy);
  };
  for await (const { charge, statuses } of readings(rules, query, viewOf)) {
    for (const [i, limit] of charge.policy.limits.entries()) {
      if (statuses[i]!.used > 0) yield rowOf(charge, enforcedUsage(rules, charge.count, statuses[i]!, limit), limit);
    }
  }
}

/** What each key used of each calendar quota in the chosen periods, in no order. */
export async function* listPeriods(rules: RuleSet, query: PeriodQuery): AsyncGenerator<ListedPeriod> {
  const { at = 'current', name } = query;
  for await (const { charge, statuses } of readings(rules, query, (policy) => viewsOf(policy).quotas)) {
    for (const [i, limit] of charge.policy.limits.entries()) {
      const status = statuses[i]!;
      if ((name ?? limit.name) !== limit.name || !(status.books?.latest || status.books?.closed.length)) continue;
      const { rule, key } = charge;
      for (const period of periodsIn(markedHistory(rules, charge.count, status, limit), at))
        yield { rule: rule.name, key, client: clientIn(key), ...period, unit: limit.unit };
    }
  }
}

/** Who is blocked or banned, in no order. */
export async function* listBlocked(rules: RuleSet, query: ListQuery = {}): AsyncGenerator<BlockedClient> {
  for await (const reading of readings(rules, query, (policy) => viewsOf(policy).guard)) {
    const block = blockOf(reading);
    if (block) yield { rule: reading.charge.rule.name, key: reading.charge.key, ...block };
  }
}

/**
 * Adds the keys that the store has for the client under rules that count by more than it, such as `[ip, query:user]`.
 * That takes a search of the whole store, so it is made only if there is such a rule.
 */
export async function withStoredKeys(
  rules: RuleSet,
  account: Account,
  client: string,
  name?: unknown,
  onProgress?: (keys: number) => void,
): Promise<Account> {
  const counts = [...account.counts];
  const isWanted = searchFor(rules, name, client, account);
  if (!isWanted || rules.store.kind === 'durable-object') return account;
  let listed = 0;
  for await (const [scope, key] of rules.engine.store.records()) {
    if (++listed % KEYS_PER_TURN === 0) {
      onProgress?.(listed);
      await nextTurn();
    }
    const isNew = isWanted(scope, key) && !counts.some((count) => count.key === key && count.rule.name === scope);
    if (isNew && counts.push(countAt(rules, scope, key)!) >= MAX_KEYS_FOUND) break;
  }
  return { ...account, counts };
}

/** Undefined if there is nothing to search for. One client's key is known, unless a rule counts by more than the client. */
function searchFor(rules: RuleSet, name: unknown, client?: string, account?: Account) {
  const isSearched = (rule: Rule): boolean => (name ?? rule.name) === rule.name && (!account || rule.by.length > 1);
  const scopes = new Set(rules.rules.filter(isSearched).map((rule) => rule.name));
  const isOwn = (key: string) => !account || key.split(' ').some((part) => part === client || part === account.owner);
  return scopes.size > 0 ? (scope: string, key: string): boolean => scopes.has(scope) && isOwn(key) : undefined;
}

async function* readings(
  rules: RuleSet,
  query: ListQuery,
  viewOf: (policy: Policy) => Policy | undefined,
): AsyncGenerator<Reading<Asked>> {
  const { rule: name, client } = query;
  if (name !== undefined && !rules.rule(name))
    throw new ArgumentError('rule', name, `There is no rule of that name. ${suggestRule(rules, name)}`);
  const asked = (count: RuleCharge): Asked | undefined => {
    const policy = viewOf(withOtherPlans(rules, count.policy));
    return policy && { rule: count.rule, policy, key: count.key, cost: 1, count };
  };
  const account = client === undefined ? undefined : accountOf(rules, client);
  for (const charge of account ? countsUnder(account, name).flatMap((count) => asked(count) ?? []) : []) {
    yield { charge, statuses: await rules.engine.read(charge.policy, charge.key) };
  }
  const isWanted = searchFor(rules, name, client, account);
  if (!isWanted) return;
  const chargeOn = (scope: string, key: string) =>
    isWanted(scope, key) ? asked(countAt(rules, scope, key)!) : undefined;
  try {
    for await (const page of survey(rules.engine.store, chargeOn, query)) yield* page;
  } catch (cause) {
    throw cause instanceof StoreError ? new StoreError(`${cause.message}\n${WITHOUT_LISTING}`, cause) : cause;
  }
}
