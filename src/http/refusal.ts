import { formatAmount, inCurrency } from '../common/amounts.js';
import { chargesOf, type Decision } from '../model/decision.js';
import { Problem } from '../request/problem.js';
import type { RuleCharge } from '../rules/demand.js';
import { whyNeverFits } from '../rules/estimates.js';
import { ownerInWords } from '../rules/owner-in-words.js';
import { waitMsOf } from './headers.js';
import { labelsOf } from './labels.js';
import { seconds } from './seconds.js';

const CAUSES = {
  blocked: 'This client is blocked.',
  overloaded: 'Too many requests are waiting.',
  unavailable: 'Rate limits cannot be checked at the moment.',
};

/** A longer wait for tokens or money is given as a date. */
const MAX_SECONDS_SHOWN = 600;
const MINUTE_MS = 60_000;

/** Words a limit's refusal. */
export function problemOf(decision: Decision, refusedBy: RuleCharge | undefined, currency?: string): Problem {
  const { reason = 'limit', limits } = decision;
  const isCounted = reason === 'limit' || reason === 'blocked';
  const labels = labelsOf(decision).each;
  const retryAfterMs = waitMsOf(decision, labels);

  const violated: string[] = [];
  let binding = -1;
  for (let i = 0; isCounted && i < limits.length; i++) {
    if (!limits[i]!.allowed) violated.push(labels[i]!.name);
    if (binding < 0 && limits[i]!.retryAfterMs === decision.retryAfterMs) binding = i;
  }
  const cause =
    reason === 'limit' ? `Over the limit of ${labels[binding]?.description ?? decision.limit}.` : CAUSES[reason];
  const advice = retryAfterMs < Infinity ? `Try again in ${seconds(retryAfterMs)} s.` : 'Waiting will not help.';
  const neverFits = retryAfterMs === Infinity && refusedBy ? whyNeverFits(refusedBy, currency) : undefined;
  const unit = reason === 'limit' && retryAfterMs < Infinity ? labels[binding]?.unit : undefined;
  const usual = unit === 'tokens' || unit === 'money' ? spentBudget(decision, binding, currency) : `${cause} ${advice}`;
  const detail = neverFits ?? (isCounted ? refusedBy?.rule.message : undefined) ?? usual;
  return new Problem(isCounted ? 429 : 503, detail, { reason, retryAfterMs, violated });
}

/** Says whose tokens or money ran out, and when there are more. `index` is the limit's among the decision's. */
function spentBudget(decision: Decision, index: number, currency: string | undefined): string {
  const { remaining, retryAfterMs } = decision.limits[index]!;
  const all = chargesOf(decision)!.flatMap((charge) => charge.policy.limits.map((limit) => ({ charge, limit })));
  const { charge, limit } = all[index]!;
  const marked = (words: string): string => inCurrency(words, limit.unit === 'money' ? currency : undefined);
  const [needed, left] = [charge.cost, remaining].map((amount) => marked(formatAmount(amount, limit.unit)));
  const cause = `Over the limit of ${marked(limit.describe())} for ${ownerInWords(charge.key)}`;
  const figures = `${cause}: this call needs ${needed}, with ${left} left.`;
  if (seconds(retryAfterMs) <= MAX_SECONDS_SHOWN) return `${figures} Try again in ${seconds(retryAfterMs)} s.`;
  const now = (charge.policy.clock ?? Date.now)();
  const renewal = limit.endOfPeriod(now);
  const time = new Date(renewal ?? Math.ceil((now + retryAfterMs) / MINUTE_MS) * MINUTE_MS).toISOString();
  return `${figures} ${renewal ? 'It renews' : 'Try again'} on ${time.slice(0, 10)} at ${time.slice(11, 16)} UTC.`;
}
