import { canRefuse } from '../../rules/enforce.js';
import type { RuleSet } from '../../rules/rule-set.js';
import { type Account, ownerOf } from '../account.js';
import type { LimitStanding, Standing, Standings } from '../usage.js';
import { amountInWords, inUtc } from './consequences.js';
import type { FoundAccount } from './search.js';

/** Whether a client is refused now, by which rule and until when. */
export interface ClientSummary {
  /** Undefined if the store did not answer. */
  readonly isRefused: boolean | undefined;
  /** One sentence. */
  readonly summary: string;
}

interface LimitFinding {
  readonly standing: Standing;
  readonly limit: LimitStanding;
  readonly left: string;
  /** When the refusal ends, or 0 if there is none. */
  readonly until: number;
}

export function summaryOf(rules: RuleSet, account: FoundAccount, standings: Standings): ClientSummary {
  // One name may stand for several keys, as for a client and a team.
  const owners = new Set(account.counts.map(({ key }) => ownerOf(key)));
  const who = owners.size === 1 ? [...owners][0]! : (account.id ?? account.owner);
  if (account.listing === 'exempt') return { isRefused: false, summary: `${who} is exempt, and is never refused.` };
  if (account.listing)
    return { isRefused: true, summary: `${who} is refused until it is taken off the rules file's blocked list.` };
  const isUnfound = account.searchWarning !== undefined && account.counts.length === 0;
  if (isUnfound || standings.rules.some(({ source }) => source === 'fallback'))
    return { isRefused: undefined, summary: `The store did not answer, so it is not known whether ${who} is refused.` };

  const findings = findingsIn(rules, account, standings);
  const refusals = findings.filter(({ until }) => until > 0).sort((a, b) => b.until - a.until);
  if (refusals.length === 0) return { isRefused: false, summary: `${who} is not refused now${caveatIn(findings)}.` };
  const others = new Set(refusals.map(({ standing }) => standing.rule)).size - 1;
  const more = others > 0 ? `, and by ${others} more rule${others > 1 ? 's' : ''} until then at the latest` : '';
  return { isRefused: true, summary: `${refusalInWords(refusals[0]!)}${more}.` };
}

/** One for each limit of each rule that can refuse. */
function findingsIn({ config }: RuleSet, { counts }: Account, { rules, usage }: Standings): LimitFinding[] {
  let row = 0;
  return rules.flatMap((standing, i) => {
    const findings = standing.limits.map((limit) => ({
      standing,
      limit,
      left: amountInWords(limit.remaining, usage[row++]!.unit, config.currency),
      until: Math.max(standing.block?.until ?? 0, limit.state === 'refusing' ? (limit.refusedUntil ?? Infinity) : 0),
    }));
    return canRefuse(counts[i]!) ? findings : [];
  });
}

function refusalInWords({ standing: { rule, key, block }, limit, left, until }: LimitFinding): string {
  const refused = `${key} is refused by ${rule} ${until < Infinity ? `until ${inUtc(until)}` : 'until it is given more'}`;
  if (block?.until === until) return `${refused}, because it is ${block.cause === 'ban' ? 'banned' : 'blocked'}`;
  const cause = limit.remaining > 0 ? `the ${left} that it has left is too little` : `it has used up ${limit.name}`;
  const doubt = limit.isInDoubt ? ', unless its own plan, which is not known here, allows more' : '';
  return `${refused}, because ${cause}${doubt}`;
}

function caveatIn(findings: readonly LimitFinding[]): string {
  const low = findings.find(({ limit }) => limit.state === 'low');
  if (low) return `, but ${low.standing.rule} refuses any call that may need more than the ${low.left} that is left`;
  const over = findings.find(({ limit }) => limit.state === 'overage');
  return over ? `, and is on overage under ${over.standing.rule}` : '';
}
