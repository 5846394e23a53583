import type { Limits } from '../../algorithms/parse-limits.js';
import { ArgumentError, checkOptions, isMapping } from '../../common/arguments.js';
import type { LimiterRuleOptions, RulesOptions } from '../../http/options.js';
import { EngineLimiter, LIMITER_OPTIONS } from '../../limiter/limiter.js';
import type { LimiterOptions } from '../../limiter/types.js';
import type { Decision } from '../../model/decision.js';
import { impliedStore } from '../../stores/workers/implied.js';

export interface RespondOption<Request> {
  /**
   * Makes a limit's refusal. Return text or an object for its body, a `Response` to choose its status and headers too,
   * or nothing for the usual one. What this throws goes to the framework's error handling.
   */
  respond?: (request: Request, decision: Decision) => unknown;
}

/** `limits`, with any other option of `createLimiter`, in place of a limiter. */
export type LimitsOptions<Request> = Omit<LimiterRuleOptions<Request>, 'limiter' | 'limits'> &
  Omit<LimiterOptions, 'limits'> & {
    limiter?: undefined;
    limits: Limits | ((request: Request) => Limits | PromiseLike<Limits>);
  };

export type ResolvedOptions<Request> = (LimiterRuleOptions<Request> | RulesOptions<Request>) & RespondOption<Request>;

/** The options that every middleware takes. */
export type MiddlewareOptions<Request> = ResolvedOptions<Request> | (LimitsOptions<Request> & RespondOption<Request>);

/** A route's own limiter or rules, or what it changes about the application's. */
export type RouteOptions<Request> =
  MiddlewareOptions<Request> | (Partial<LimiterRuleOptions<Request>> & RespondOption<Request>);

/** What a standard `Request` does not say of its host. */
export interface HostOptions<Arguments extends readonly unknown[]> {
  /** The other end of the connection, however this runtime tells it. */
  address?: (...args: Arguments) => string | null | undefined;
  /** Takes what must reach the store after the response, as Next.js's `after` does. Otherwise the response waits. */
  waitUntil?: (work: Promise<unknown>) => void;
}

const COMMON = ['skip', 'headers', 'trustedProxies', 'cors', 'contact', 'respond'];
const WITH_RULES = ['rules', 'identify', ...COMMON];
const WITH_LIMITER = [
  ...['limiter', 'key', 'cost', 'limits', 'action', 'maxWait', 'maxQueue', 'share'],
  ...['countStatuses', 'countPreflight', 'message', 'ipv6Prefix', ...COMMON],
];

/** Ours, and the options of express-rate-limit and @fastify/rate-limit that each replaces. */
const REPLACEMENTS = Object.entries({
  "limits, as in limits: '100/15m'": ['windowMs', 'limit', 'max', 'timeWindow'],
  "countStatuses: ['4xx', '5xx']": ['skipSuccessfulRequests'],
  "countStatuses: ['2xx', '3xx']": ['skipFailedRequests'],
  countStatuses: ['requestWasSuccessful'],
  key: ['keyGenerator'],
  respond: ['handler', 'statusCode', 'errorResponseBuilder'],
  headers: ['legacyHeaders', 'standardHeaders', 'addHeaders', 'enableDraftSpec'],
  "onStoreFailure: 'allow'": ['passOnStoreError', 'skipOnError'],
  ipv6Prefix: ['ipv6Subnet'],
  name: ['identifier', 'nameSpace'],
  skip: ['allowList'],
  store: ['redis'],
});

/**
 * Checks the options' names, and makes the limiter that `limits` alone stands for. `own` are an adapter's own options,
 * and `place` is the route that the limiter is for.
 */
export function withSource<Request>(
  options: RouteOptions<Request>,
  own: readonly string[] = [],
  place?: string,
): ResolvedOptions<Request> {
  const given = Object.entries(isMapping(options) ? options : {}).filter(([, value]) => value !== undefined);
  const has = (name: string): boolean => given.some(([each]) => each === name);
  for (const [ours, theirs] of REPLACEMENTS) {
    if (theirs.some(has)) throw new ArgumentError('option for rateLimit', theirs.find(has), `Here it is ${ours}.`);
  }
  if (has('rules') ? has('limiter') : !has('limiter') && !has('limits')) {
    const remedy =
      "Pass one of { limits: '100/min' }, { limiter: createLimiter(...) } or { rules: await loadRules(file) }.";
    throw new ArgumentError('options', options, remedy);
  }
  const forLimiter = has('rules') || has('limiter') ? [] : LIMITER_OPTIONS;
  const known = new Set([...(has('rules') ? WITH_RULES : WITH_LIMITER), ...forLimiter, ...own]);
  checkOptions('rateLimit', Object.fromEntries(given), [...known]);
  if (forLimiter.length === 0) return options as ResolvedOptions<Request>;
  const isForLimiter = ([name, value]: [string, unknown]): boolean =>
    forLimiter.includes(name) && !(name === 'limits' && typeof value === 'function');
  const part = (isLimiters: boolean): object =>
    Object.fromEntries(given.filter((option) => isForLimiter(option) === isLimiters));
  const store = has('store') ? undefined : impliedStore();
  return { ...part(false), limiter: new EngineLimiter({ store, ...part(true) }, place) };
}
