import type { Duration } from '../common/units.js';
import type { ClientPlan, KeyLookup } from '../identity/identity.js';
import type { DecisionSource, RefusalReason } from '../model/decision.js';
import type { Usage } from '../model/usage.js';
import type { StoreEvent } from '../stores/observers.js';
import type { Clock, Store } from '../stores/store.js';

/** What a client has used of one limit of a rule. */
export interface RuleUsage extends Usage {
  readonly rule: string;
  /** Such as `client:acme`. */
  readonly key: string;
}

/** `lookup-error` is a failure of `lookupKey`, `clients.lookup` or `clients.jwt.jwksUrl`. `notify-error` is a webhook's. */
export type RulesEvent = StoreEvent | { readonly type: 'lookup-error' | 'notify-error'; readonly error: Error };

export interface LoadRulesOptions {
  /** Used in place of the file's `store`. It stays yours to close. */
  store?: Store;
  /** Returns epoch milliseconds, for tests. It goes to the file's store. */
  clock?: Clock;
  /** Values for `${VARIABLE}`. Default: `process.env`. */
  env?: Readonly<Record<string, string | undefined>>;
  /** Asked about API keys that the file does not list, in place of its `clients.lookup`. */
  lookupKey?: KeyLookup;
  /** How many answers of `lookupKey` are kept, and for how long. Default: 100,000, for `'1m'`. */
  lookupCache?: { maxKeys?: number; ttl?: string | number };
  /** Hears when the store goes down, comes back or fails a call, and when a lookup fails. */
  onEvent?: (event: RulesEvent) => void;
  /** Hears what each rule made of each request, for metrics. */
  onOutcome?: (event: RuleOutcomeEvent) => void;
}

export interface RuleOutcomeEvent {
  readonly rule: string;
  /** Such as `client:acme` or `ip:203.0.113.7`. It never holds an API key. */
  readonly key: string;
  /** `shadowed` would have been refused. `spared` had room, but was not charged because another rule refused. */
  readonly outcome: 'allowed' | 'refused' | 'flagged' | 'shadowed' | 'spared';
  /** What was asked for, in the rule's unit. Under a rule that settles, it is the reservation. */
  readonly cost: number;
  /** Why the rule had no room. */
  readonly reason: RefusalReason | undefined;
  readonly source: DecisionSource;
}

export interface RuleChoice {
  /** Only the rule of this name. Default: each rule that counts by the client alone. */
  rule?: string | undefined;
}

/** A loaded rules file, for any middleware's `rules` option. */
export interface Rules {
  /** Where the counts are. A limiter may share it. */
  readonly store: Store;
  /** Drops what a lookup has said of a client, so that its next request asks again. */
  forget(client: string | number): void;
  /**
   * What a client id or an address has used, under each rule that counts by it alone. `plan` replaces what was last
   * heard of the client. It charges nothing, and rejects if the store fails.
   */
  usage(client: string | number, plan?: ClientPlan): Promise<RuleUsage[]>;
  /** Refuses an address, a client id or a key for so long. Rejects if no rule counts it, or if the store fails. */
  block(client: string | number, duration: Duration, options?: RuleChoice): Promise<void>;
  /** Lifts the client's blocks and bans, and keeps its counts. */
  unblock(client: string | number, options?: RuleChoice): Promise<void>;
  /** Clears the client's counts, blocks and bans. */
  reset(client: string | number, options?: RuleChoice): Promise<void>;
  /** Makes a last attempt at any webhooks, and closes the store, unless it was passed in. */
  close(): Promise<void>;
}
