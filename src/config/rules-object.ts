import type { AdaptiveConcurrencyOptions } from '../algorithms/adaptive/index.js';
import type { CalendarQuotaOptions } from '../algorithms/calendar-quota.js';
import type { ConcurrencyOptions } from '../algorithms/concurrency.js';
import type { Limit } from '../algorithms/limit.js';
import type { SlidingWindowOptions } from '../algorithms/sliding-window.js';
import type { TokenBucketOptions } from '../algorithms/token-bucket.js';
import type { WindowOptions } from '../algorithms/window-options.js';
import type { StoreFailurePolicy } from '../model/policy.js';
import type { HeaderDialect } from '../rules/settings.js';
import type { Store } from '../stores/store.js';

// Written by hand, so that users need none of zod's types. test/rules/object-type.test.ts holds it to the schema.

type OneOrMany<Item> = Item | readonly Item[];
type ByName<Value> = Readonly<Record<string, Value | undefined>>;

/** In a file's shape a duration has its unit, as in `'15m'`. */
type WithUnits<Options> = { [Key in keyof Options]: Key extends 'window' | 'ttl' ? string : Options[Key] };

/** Text such as `'100/min'`, one of the library's limits, or an algorithm with its settings. */
export type LimitObject =
  | string
  | Limit
  | ({ algorithm?: 'token-bucket' } & TokenBucketOptions)
  | ({ algorithm?: 'rolling-window' } & WithUnits<WindowOptions>)
  | ({ algorithm?: 'sliding-window' } & WithUnits<SlidingWindowOptions>)
  | ({ algorithm: 'sliding-log' | 'fixed-window' } & WithUnits<WindowOptions>)
  | ({ algorithm: 'calendar-quota' } & CalendarQuotaOptions)
  | ({ algorithm: 'concurrency' } & WithUnits<ConcurrencyOptions>)
  | ({ algorithm: 'adaptive-concurrency' } & AdaptiveConcurrencyOptions);

type KeyPartText =
  'client' | 'ip' | 'global' | 'tool' | `${'header' | 'param' | 'attr' | 'body' | 'query' | 'cookie'}:${string}`;

interface MatchObject {
  path?: OneOrMany<string>;
  method?: OneOrMany<string>;
  host?: OneOrMany<string>;
  header?: ByName<OneOrMany<string>>;
  query?: ByName<OneOrMany<string>>;
  tool?: OneOrMany<string>;
}

interface OverrideObject {
  tier?: OneOrMany<string>;
  region?: OneOrMany<string>;
  client?: OneOrMany<string | number>;
  /** Or `'unlimited'`. */
  limits: OneOrMany<LimitObject>;
}

interface TokenPricesObject {
  input: number;
  cachedInput?: number;
  cacheWrite?: number;
  cacheWrite1h?: number;
  output: number;
}

interface PriceObject extends TokenPricesObject {
  above?: TokenPricesObject & { tokens: number };
  tiers?: ByName<number>;
  audioInput?: number;
  audioOutput?: number;
  webSearch?: number;
}

interface CostObject {
  tokens?: 'total' | 'input' | 'output';
  prices?: ByName<PriceObject>;
  actual?: `${'header' | 'body'}:${string}`;
  reserve?: number;
  maxReserve?: number;
}

/** One of a `RulesObject`'s rules. */
export interface RuleObject {
  /** It names the counts, so a renamed rule starts afresh. */
  name: string;
  description?: string;
  /** Default: every request. */
  match?: MatchObject;
  except?: OneOrMany<MatchObject>;
  /** Whose count it is. Default: `'client'`, which is a known client or else the address. */
  by?: OneOrMany<KeyPartText>;
  maxBodyBytes?: number;
  limits: OneOrMany<LimitObject>;
  /** The first that fits the caller replaces the limits. */
  overrides?: readonly OverrideObject[];
  cost?: number | CostObject;
  /** What happens at the limit. Default: `'reject'`. */
  action?: 'reject' | 'stale' | 'delay' | 'flag';
  maxWait?: string;
  maxQueue?: number;
  share?: { by?: OneOrMany<KeyPartText>; weights?: ByName<number>; priority?: OneOrMany<string> };
  /** Count and report, but never refuse. */
  shadow?: boolean;
  message?: string;
  countStatuses?: OneOrMany<number | `${number}xx`>;
  ban?: { after: number; within: string; for: string };
  notify?: { at?: OneOrMany<number>; url: string; secret: string };
  lease?: number;
  onStoreFailure?: StoreFailurePolicy;
}

interface StoreObject {
  url?: string;
  cluster?: OneOrMany<string>;
  sentinel?: { name: string; urls: OneOrMany<string>; db?: number };
  username?: string;
  password?: string;
  tls?: { caFile?: string; certFile?: string; keyFile?: string; servername?: string; rejectUnauthorized?: boolean };
  prefix?: string;
  shards?: number;
  table?: string;
  createTable?: boolean;
  maxKeys?: number;
}

interface ClientsObject {
  apiKeyHeader?: string;
  idHeader?: string;
  tierHeader?: string;
  regionHeader?: string;
  keys?: readonly {
    id: string | number;
    tier?: string;
    region?: string;
    attrs?: ByName<string | number>;
    sha256: string;
  }[];
  keysFile?: string;
  lookup?: { url: string; token?: string; ttl?: string; maxKeys?: number };
  jwt?: {
    jwksUrl?: string;
    secret?: string;
    publicKeyFile?: string;
    issuer?: OneOrMany<string>;
    /** Required with `jwksUrl` or `publicKeyFile`. `false` takes tokens for any. */
    audience?: OneOrMany<string> | false;
    claims?: { id?: string; tier?: string; region?: string; attrs?: ByName<string> };
  };
  unknown?: 'allow' | 'reject';
}

/** A rules file as an object, less the server's listeners. Paths start from the working directory. */
export interface RulesObject {
  /** A URL, settings, or one of the library's stores, which stays yours to close. Default: memory. */
  store?: string | StoreObject | Store;
  onStoreFailure?: StoreFailurePolicy;
  storeTimeout?: string;
  trustedProxies?: OneOrMany<string>;
  ipv6Prefix?: number;
  headers?: boolean | 'none' | OneOrMany<HeaderDialect>;
  cors?: boolean | OneOrMany<string>;
  errors?: 'problem' | 'llm';
  /** Such as `'USD'`. It is only for showing amounts. */
  currency?: string;
  contact?: string;
  exempt?: OneOrMany<string | number>;
  blocked?: OneOrMany<string | number>;
  clients?: ClientsObject;
  /** Every rule that matches a request applies, all or nothing. */
  rules: readonly RuleObject[];
}
