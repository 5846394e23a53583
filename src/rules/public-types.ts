import type { Duration } from '../common/units.js';
import type { ClientPlan, KeyLookup } from '../identity/identity.js';
import type { BlockInForce, GrantBalance, Period } from '../model/books/statement.js';
import type { DecisionSource, RefusalReason } from '../model/decision.js';
import type { Usage } from '../model/usage.js';
import type { StoreEvent } from '../stores/observers.js';
import type { Clock, Store } from '../stores/store.js';

/** What a client has used of one limit of a rule. */
export interface RuleUsage extends Usage {
  readonly rule: string;
  /** Such as `client:acme`. */
  readonly key: string;
  /** Set if the client's plan may come from outside the rules file and the store does not say, so `limit` is the file's. */
  readonly isPlanAssumed?: boolean;
}

export interface RulePeriod extends Period, Pick<RuleUsage, 'rule' | 'key' | 'isPlanAssumed'> {
  /** The id in the key, if it has one. */
  readonly client: string | undefined;
}

export interface RuleGrant extends GrantBalance, Pick<RuleUsage, 'rule' | 'key'> {}

export interface BlockedClient extends BlockInForce, Pick<RuleUsage, 'rule' | 'key'> {}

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

export interface RuleLimitChoice extends RuleChoice {
  /** The limit's name, where there are several. */
  name?: string | undefined;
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
  /** Clears the client's counts, blocks and bans, and keeps its grants, overrides and history. */
  reset(client: string | number, options?: RuleChoice): Promise<void>;
  /** As a limiter's, like those below. Money is in millionths. False if that id has been granted. */
  grant(
    client: string | number,
    units: number,
    options: RuleLimitChoice & { id: string; for?: Duration | undefined },
  ): Promise<boolean>;
  /** Takes back what is left of a grant, and says how much that was. */
  revoke(client: string | number, id: string, options?: RuleLimitChoice): Promise<number>;
  grants(client: string | number, options?: RuleLimitChoice): Promise<RuleGrant[]>;
  /** Beats the file and any lookup. `null` lifts it. */
  override(
    client: string | number,
    limit: number | null,
    options?: RuleLimitChoice & { for?: Duration | undefined },
  ): Promise<void>;
  history(client: string | number, options?: RuleLimitChoice): Promise<RulePeriod[]>;
  /** Every key that used a calendar quota in the period that holds `at`, in no order. */
  report(options?: RuleLimitChoice & { at?: number | Date | undefined }): AsyncIterable<RulePeriod>;
  /** Every key that is blocked or banned, in no order. */
  blocked(options?: RuleChoice): AsyncIterable<BlockedClient>;
  /** Makes a last attempt at any webhooks, and closes the store, unless it was passed in. */
  close(): Promise<void>;
}
