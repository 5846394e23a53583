import type { Decision } from '../model/decision.js';
import { Problem } from '../request/problem.js';
import type { RuleCharge } from '../rules/demand.js';
import { whyNeverFits } from '../rules/estimates.js';
import { waitMsOf } from './headers.js';
import { labelsOf } from './labels.js';
import { seconds } from './seconds.js';

const CAUSES = {
  blocked: 'This client is blocked.',
  overloaded: 'Too many requests are waiting.',
  unavailable: 'Rate limits cannot be checked at the moment.',
};

/** Words a limit's refusal. */
export function problemOf(decision: Decision, refusedBy: RuleCharge | undefined): Problem {
  const { reason = 'limit', limits } = decision;
  const isCounted = reason === 'limit' || reason === 'blocked';
  const labels = labelsOf(decision).each;
  const retryAfterMs = waitMsOf(decision, labels);

  const violated: string[] = [];
  let binding = '';
  for (let i = 0; isCounted && i < limits.length; i++) {
    if (!limits[i]!.allowed) violated.push(labels[i]!.name);
    if (limits[i]!.retryAfterMs === decision.retryAfterMs) binding ||= labels[i]!.description;
  }
  const cause = reason === 'limit' ? `Over the limit of ${binding || decision.limit}.` : CAUSES[reason];
  const advice = retryAfterMs < Infinity ? `Try again in ${seconds(retryAfterMs)} s.` : 'Waiting will not help.';
  const neverFits = retryAfterMs === Infinity && refusedBy ? whyNeverFits(refusedBy) : undefined;
  const detail = neverFits ?? (isCounted ? refusedBy?.rule.message : undefined) ?? `${cause} ${advice}`;
  return new Problem(isCounted ? 429 : 503, detail, { reason, retryAfterMs, violated });
}
