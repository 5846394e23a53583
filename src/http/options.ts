import type { Limits } from '../algorithms/parse-limits.js';
import { ArgumentError } from '../common/arguments.js';
import type { Duration } from '../common/units.js';
import type { Sharing } from '../engine/waiting/waiter.js';
import type { Identity } from '../identity/identity.js';
import type { Limiter } from '../limiter/types.js';
import type { Rules } from '../rules/public-types.js';
import type { HeaderDialect } from '../rules/settings.js';

type Awaitable<Value> = Value | PromiseLike<Value>;

export interface CommonOptions<Request> {
  /** Lets the request through uncounted. */
  skip?: (request: Request) => Awaitable<boolean | undefined>;
  /** The rate limit headers to send, or `false` for none. Default: `['x-ratelimit', 'draft-8']`. */
  headers?: HeaderDialect | readonly HeaderDialect[] | 'none' | boolean;
  /** Addresses and ranges whose `X-Forwarded-For` is believed, or `'loopback'`, `'private'` or `'unix'`. */
  trustedProxies?: string | readonly string[];
  /** Which pages may read a refusal: any but without cookies (the default), none, or these origins with cookies. */
  cors?: boolean | string | readonly string[];
  /** Where a refused client can ask for more. It goes in the refusal. */
  contact?: string;
}

export interface LimiterRuleOptions<Request> extends CommonOptions<Request> {
  limiter: Limiter;
  rules?: undefined;
  /** Whose count it is. Default: the client's address, which also stands in when this gives nothing. */
  key?: (request: Request, address: string) => Awaitable<string | number | null | undefined>;
  /** 0 lets the request through uncounted. Default: 1. */
  cost?: number | ((request: Request) => Awaitable<number>);
  /** Replaces the limiter's own limits. The key keeps what it has used. */
  limits?: Limits | ((request: Request) => Awaitable<Limits | undefined>);
  /** `flag` lets the request through with `X-RateLimit-Exceeded` set on it. Default: `'reject'`. */
  action?: 'reject' | 'delay' | 'flag';
  /** The longest that `delay` holds a request. Default: 10 seconds. */
  maxWait?: Duration;
  /** The most requests that `delay` holds for one key. Default: 100. */
  maxQueue?: number;
  /** Whose request it is among those that `delay` holds for one key, who then take turns. Default: order of arrival. */
  share?: (request: Request, address: string) => Awaitable<string | Sharing | undefined>;
  /** Only responses with these statuses count, such as `[401]` or `['4xx']`. */
  countStatuses?: number | string | readonly (number | string)[];
  /** Whether a browser's CORS preflight is charged. Default: false. */
  countPreflight?: boolean;
  /** The `detail` of the refusal. */
  message?: string;
  /** IPv6 clients are grouped by this many leading bits. Default: 56. */
  ipv6Prefix?: number;
}

export interface RulesOptions<Request> extends CommonOptions<Request> {
  /** What `loadRules` gives. The other options replace the file's keys of the same name. */
  rules: Rules;
  limiter?: undefined;
  /** Gives the application's own idea of who is calling. */
  identify?: (request: Request) => Awaitable<Identity | null | undefined>;
}

export function optionalText(argument: string, value: unknown): string | undefined {
  if (value === undefined || typeof value === 'string') return value;
  throw new ArgumentError(argument, value, 'Pass text.');
}
