import type { RefusalReason } from '../model/decision.js';
import type { Problem } from '../request/problem.js';
import { asciiJson } from './labels.js';
import { seconds } from './seconds.js';

/** A problem on the wire. */
export interface Refusal<Body = string> {
  readonly status: number;
  /** Names and values in turn. They go out with the rate limit headers. */
  readonly headers: string[];
  /** Ours is in ASCII. */
  readonly body: Body;
  readonly type: string;
}

/** `contact` is where a refused client can ask for more. */
export type ProblemEncoder = (problem: Problem, contact?: string) => Refusal;

const TITLES: Readonly<Record<number, string>> = {
  400: 'Bad Request',
  401: 'Unauthorized',
  403: 'Forbidden',
  404: 'Not Found',
  405: 'Method Not Allowed',
  408: 'Request Timeout',
  409: 'Conflict',
  413: 'Content Too Large',
  415: 'Unsupported Media Type',
  429: 'Too Many Requests',
  500: 'Internal Server Error',
  501: 'Not Implemented',
  502: 'Bad Gateway',
  503: 'Service Unavailable',
  504: 'Gateway Timeout',
};

export const titleOf = ({ status, details }: Problem): string => TITLES[status] ?? details.title ?? 'Error';

const IANA = 'https://iana.org/assignments/http-problem-types';
const PROBLEM_TYPES: Record<RefusalReason, string> = {
  limit: `${IANA}#quota-exceeded`,
  blocked: `${IANA}#abnormal-usage-detected`,
  overloaded: `${IANA}#temporary-reduced-capacity`,
  unavailable: `${IANA}#temporary-reduced-capacity`,
};

const waitMsIn = ({ status, details }: Problem): number => details.retryAfterMs ?? (status === 503 ? 1000 : Infinity);

function headersOf(problem: Problem): string[] {
  const waitMs = waitMsIn(problem);
  const headers = waitMs < Infinity ? ['retry-after', `${seconds(waitMs)}`] : [];
  headers.push('cache-control', 'no-store');
  if (problem.status === 401) headers.push('www-authenticate', 'Bearer');
  return headers;
}

/** RFC 9457. A flood is mostly refusals, so it joins text where it could stringify an object. */
export const asProblemJson: ProblemEncoder = (problem, contact) => {
  const { status, detail } = problem;
  const { reason, retryAfterMs = Infinity, violated = [], field } = problem.details;
  const type = reason ? PROBLEM_TYPES[reason] : 'about:blank';
  let body = `{"type":"${type}","title":"${titleOf(problem)}","status":${status},"detail":${asciiJson(detail)}`;
  if (field !== undefined) body += `,"field":${asciiJson(field)}`;
  if (reason) {
    body += `,"violated-policies":[${violated}],"retryAfter":${retryAfterMs < Infinity ? seconds(retryAfterMs) : null}`;
    if (contact !== undefined) body += `,"contact":${asciiJson(contact)}`;
  }
  return { status, headers: headersOf(problem), body: `${body}}`, type: 'application/problem+json' };
};

/** OpenAI's and Anthropic's SDKs would otherwise sleep for as long as they are told, be it days. */
const MAX_SLEEP_MS = 60_000;

const LLM_TYPES: Readonly<Record<number, string>> = {
  401: 'authentication_error',
  404: 'not_found_error',
  413: 'request_too_large',
  429: 'rate_limit_error',
};

/** For `errors: llm`: the shape that both of those SDKs read. */
export const asLlmError: ProblemEncoder = (problem, contact) => {
  const { status, detail, details } = problem;
  const headers = headersOf(problem);
  const waitMs = waitMsIn(problem);
  if (details.reason)
    headers.push(...(waitMs > MAX_SLEEP_MS ? ['x-should-retry', 'false'] : ['retry-after-ms', `${waitMs}`]));
  const type = LLM_TYPES[status] ?? (status < 500 ? 'invalid_request_error' : 'api_error');
  const code = status === 429 ? '"rate_limit_exceeded"' : null;
  const message = asciiJson(contact === undefined ? detail : `${detail} Contact: ${contact}`);
  const body = `{"type":"error","error":{"type":"${type}","code":${code},"param":null,"message":${message}}}`;
  return { status, headers, body, type: 'application/json' };
};

export const encoderFor = (errors: 'problem' | 'llm' | undefined): ProblemEncoder =>
  errors === 'llm' ? asLlmError : asProblemJson;
