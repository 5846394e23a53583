import { ArgumentError, listOf, oneOf } from '../common/arguments.js';
import type { ClientSettings } from '../identity/settings.js';
import type { StoreFailurePolicy } from '../model/policy.js';
import type { Range } from '../request/address.js';
import type { Match } from '../request/match.js';
import type { Rule } from './rule.js';

/** `draft-8` is also the form of drafts 9 to 11. */
export type HeaderDialect = 'x-ratelimit' | 'draft-6' | 'draft-7' | 'draft-8' | 'draft-12';

// Settings that a rules file and middleware options share. Middleware must not load the schema library for them.

export const DEFAULT_MAX_WAIT_MS = 10_000;
export const MAX_WAIT_MS = 86_400_000;
export const DEFAULT_MAX_DELAYED = 100;
export const MAX_DELAYED = 100_000;

export const DIALECTS: readonly HeaderDialect[] = ['x-ratelimit', 'draft-6', 'draft-7', 'draft-8', 'draft-12'];
const DEFAULT_DIALECTS: readonly HeaderDialect[] = ['x-ratelimit', 'draft-8'];

export function parseDialects(value: unknown = true): readonly HeaderDialect[] {
  if (/^(?:true|false|none)$/i.test(String(value))) return /true/i.test(String(value)) ? DEFAULT_DIALECTS : [];
  const names = listOf(value).map((name) =>
    String(name)
      .toLowerCase()
      .replace(/^draft-(?:9|10|11)$/, 'draft-8'),
  );
  const dialects = [...new Set(names.map((name) => oneOf('headers', name, DIALECTS)))];
  if (dialects.filter((dialect) => dialect !== 'x-ratelimit').length <= 1) return dialects;
  throw new ArgumentError('headers', value, 'The drafts use the same header names. Choose one of them.');
}

/** `401`, or `4xx` for a whole class. */
export function parseStatus(value: unknown): number[] {
  const text = String(value).trim();
  if (/^[1-5]\d\d$/.test(text)) return [Number(text)];
  if (/^[1-5]xx$/i.test(text)) return Array.from({ length: 100 }, (_, i) => Number(text[0]) * 100 + i);
  throw new ArgumentError('countStatuses', value, 'Write a status such as 401, or a class such as 4xx.');
}

/** Any page but without cookies, no page, or these origins with cookies. */
export type Cors = boolean | ReadonlySet<string>;

export function parseCors(value: unknown = true): Cors {
  if (/^(?:true|false|\*)$/i.test(String(value))) return !/false/i.test(String(value));
  const origins = listOf(value).map((origin) => {
    const url = URL.canParse(String(origin)) && !String(origin).includes('*') ? new URL(String(origin)) : undefined;
    if (url?.host) return `${url.protocol}//${url.host}`;
    throw new ArgumentError('cors', origin, 'Write true, false, or origins such as https://app.example.com.');
  });
  return new Set(origins);
}

export const DEFAULT_API_KEY_HEADER = 'x-api-key';

/** Which requests go to one of the gateway's upstreams, and the headers that they are given, by names in lower case. */
export interface UpstreamScope {
  readonly match: Match;
  readonly headers?: Readonly<Record<string, string>> | undefined;
}

/** What a rule set and its middleware read of a rules file. */
export interface RuleSettings {
  readonly rules: readonly Rule[];
  readonly clients: ClientSettings;
  readonly gateway?: { readonly upstream: readonly UpstreamScope[] } | undefined;
  /** Those of a `gateway` that was ignored. */
  readonly ignoredUpstreams?: readonly UpstreamScope[] | undefined;
  readonly exempt: readonly (Range | string)[];
  readonly blocked: readonly (Range | string)[];
  readonly ipv6Prefix: number;
  readonly trustedProxies: readonly string[];
  readonly onStoreFailure?: StoreFailurePolicy | undefined;
  readonly storeTimeout?: number | undefined;
  readonly headers?: readonly HeaderDialect[] | undefined;
  readonly cors?: Cors | undefined;
  readonly errors?: 'problem' | 'llm' | undefined;
  /** An ISO 4217 code, only for showing amounts. */
  readonly currency?: string | undefined;
  readonly contact?: string | undefined;
  /** The keys that the file has, and that were read as if they were absent. */
  readonly ignored: ReadonlySet<string>;
}
