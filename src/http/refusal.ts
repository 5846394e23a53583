import type { RefusalReason } from '../model/decision.js';
import type { Rejection } from '../request/rejection.js';
import { whyNeverFits } from '../rules/estimates.js';
import type { Terms } from '../rules/rule.js';
import type { Admission } from '../rules/types.js';
import { waitMsOf } from './headers.js';
import { asciiJson, labelsOf } from './labels.js';
import { LLM_JSON, llmErrorText, llmRetryHeaders } from './llm-errors.js';
import { seconds } from './seconds.js';
import type { Refusal } from './types.js';

const opening = (type: string, title: string, status: number): string =>
  `{"type":"https://iana.org/assignments/http-problem-types#${type}","title":"${title}","status":${status},"detail":`;

const UNAVAILABLE = opening('temporary-reduced-capacity', 'Service Unavailable', 503);
const OPENINGS: Record<RefusalReason, string> = {
  limit: opening('quota-exceeded', 'Too Many Requests', 429),
  blocked: opening('abnormal-usage-detected', 'Too Many Requests', 429),
  overloaded: UNAVAILABLE,
  unavailable: UNAVAILABLE,
};

const messages = new WeakMap<Terms, string>();

function messageOf(rule: Terms): string {
  if (!messages.has(rule)) messages.set(rule, asciiJson(rule.message!));
  return messages.get(rule)!;
}

function refusalOf({ status, title, detail }: Rejection): Refusal & { headers: string[] } {
  const headers = ['cache-control', 'no-store'];
  if (status === 401) headers.push('www-authenticate', 'Bearer');
  if (status === 503) headers.push('retry-after', '1');
  return {
    status,
    headers,
    body: `{"type":"about:blank","title":"${title}","status":${status},"detail":${asciiJson(detail)}}`,
  };
}

type RefusalWriter = (admission: Admission) => Refusal & { headers: string[] };

/** Gives the function that words a refusal. A flood is mostly refusals, so it joins text that is already escaped. */
export function refusalWriter(contact: string | undefined): RefusalWriter {
  const closing = contact === undefined ? '}' : `,"contact":${asciiJson(contact)}}`;
  return ({ decision, refusedBy, message, rejection }) => {
    if (rejection) return refusalOf(rejection);
    const { reason = 'limit', limits, retryAfterMs } = decision!;
    const isCounted = reason === 'limit' || reason === 'blocked';
    const labels = labelsOf(decision!).each;
    const wait = seconds(waitMsOf(decision!, labels));
    let violated = '';
    let binding = '';
    for (let i = 0; isCounted && i < limits.length; i++) {
      if (!limits[i]!.allowed) violated += violated === '' ? labels[i]!.name : `,${labels[i]!.name}`;
      if (limits[i]!.retryAfterMs === retryAfterMs) binding ||= labels[i]!.description;
    }
    const cause = reason === 'limit' ? `Over the limit of ${binding || decision!.limit}.` : (message ?? CAUSES[reason]);
    const advice = wait < Infinity ? `Try again in ${wait} s.` : 'Waiting will not help.';
    const rule = refusedBy?.rule;
    const usual = isCounted && rule?.message !== undefined ? messageOf(rule) : `"${cause} ${advice}"`;
    const tooLarge = wait === Infinity && refusedBy?.call && whyNeverFits(refusedBy);
    const detail = tooLarge ? asciiJson(tooLarge) : usual;
    return {
      status: isCounted ? 429 : 503,
      headers:
        wait < Infinity ? ['retry-after', `${wait}`, 'cache-control', 'no-store'] : ['cache-control', 'no-store'],
      body: `${OPENINGS[reason]}${detail},"violated-policies":[${violated}],"retryAfter":${wait < Infinity ? wait : null}${closing}`,
      mayServeStale: rule?.action === 'stale' && reason !== 'blocked',
    };
  };
}

/** The same refusals, for `errors: llm`. */
export function llmRefusalWriter(contact: string | undefined): RefusalWriter {
  const asProblem = refusalWriter(undefined);
  const closing = contact === undefined ? '' : ` Contact: ${contact}`;
  return (admission) => {
    const refusal = asProblem(admission);
    const { decision, rejection } = admission;
    if (!rejection) refusal.headers.push(...llmRetryHeaders(waitMsOf(decision!, labelsOf(decision!).each)));
    return {
      ...refusal,
      type: LLM_JSON,
      body: llmErrorText(refusal.status, JSON.parse(refusal.body).detail + closing),
    };
  };
}

const CAUSES = {
  blocked: 'This client is blocked.',
  overloaded: 'Too many requests are waiting.',
  unavailable: 'Rate limits cannot be checked at the moment.',
};
