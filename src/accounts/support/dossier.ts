import type { Unit } from '../../common/amounts.js';
import type { GrantBalance, OverrideInForce } from '../../model/books/statement.js';
import { StoreError } from '../../model/outcome.js';
import type { RuleSet } from '../../rules/rule-set.js';
import { readStatements, type Statement } from '../books.js';
import type { MarkedPeriod } from '../plans.js';
import { readStandings, type Standings } from '../usage.js';
import { type RecentTraffic, warningsAbout } from './consequences.js';
import type { FoundAccount } from './search.js';
import { type ClientSummary, summaryOf } from './summary.js';

/** Names one limit of one key. */
interface LimitPlace {
  readonly rule: string;
  readonly key: string;
  readonly name: string;
  readonly unit: Unit;
}

/** All that support needs to know of one client. */
export interface Dossier extends Standings, ClientSummary {
  /** When it was read, in epoch milliseconds. */
  readonly at: number;
  readonly currency: string | undefined;
  /** The limits that can be overridden. */
  readonly holdings: (LimitPlace & { readonly takesGrants: boolean })[];
  readonly grants: (LimitPlace & GrantBalance)[];
  readonly overrides: (LimitPlace & OverrideInForce)[];
  /** Newest first. */
  readonly history: (LimitPlace & MarkedPeriod)[];
  /** Why a change to this client may do less, or more, than it seems to. */
  readonly warnings: string[];
  /** Set if a block would not reach every rule that counts the client. */
  readonly blockWarning: string | undefined;
}

const placeOf = ({ rule, key, name, unit }: Statement): LimitPlace => ({ rule, key, name, unit });

const mayBeInUse = ({ rules, usage }: Standings): boolean =>
  usage.some(({ used }) => used > 0) ||
  rules.some(({ source, block }) => source === 'fallback' || block?.cause === 'ban');

/** While the store is down, it has only what this process goes by meanwhile. */
export async function readDossier(rules: RuleSet, account: FoundAccount, traffic: RecentTraffic): Promise<Dossier> {
  const [standings, statements] = await Promise.all([
    readStandings(rules, account.counts, (count) => traffic.leftAtRefusal(count)),
    readStatements(rules, account.counts).catch((error): Statement[] => {
      if (error instanceof StoreError) return [];
      throw error;
    }),
  ]);
  const each = <Row>(rowsOf: (statement: Statement) => Row[]): (LimitPlace & Row)[] =>
    statements.flatMap((statement) => rowsOf(statement).map((row) => ({ ...placeOf(statement), ...row })));
  const grants = each(({ grants }) => grants);
  const overrides = each(({ override }) => (override ? [override] : []));
  const history = each(({ history }) => history).sort((a, b) => b.start - a.start);
  const hasRecord =
    history.some(({ used }) => used > 0) ||
    mayBeInUse(standings) ||
    mayBeInUse(await readStandings(rules, account.otherCounts));
  return {
    ...summaryOf(rules, account, standings),
    at: rules.engine.store.now(),
    currency: rules.config.currency,
    ...standings,
    holdings: each(({ takesGrants, takesOverrides }) => (takesOverrides ? [{ takesGrants }] : [])),
    grants,
    overrides,
    history,
    warnings: [account.searchWarning ?? [], warningsAbout(account, hasRecord, rules, traffic)].flat(),
    blockWarning: account.blockWarning,
  };
}
