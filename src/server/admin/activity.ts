import { type Account, ownerOf } from '../../accounts/account.js';
import type { RecentTraffic } from '../../accounts/support/consequences.js';
import type { Config } from '../../config/config.js';
import { addressGrouper } from '../../request/address.js';
import type { RuleCharge } from '../../rules/demand.js';
import { addressKey } from '../../rules/keys.js';
import type { Terms } from '../../rules/rule.js';
import type { CostHook, OutcomeHook } from '../../rules/types.js';
import type { BatchReport, Observer } from '../../stores/observers.js';
import type { ReloadResult } from '../runtime.js';
import { SECONDS_KEPT } from './recent.js';
import { RuleActivity } from './rule-activity.js';
import { Traffic } from './traffic.js';

/** Bounds the rules that Envoy's descriptors bring as they are first used. No rules file comes near it. */
const MAX_RULES = 10_000;
/** Under a rule that counts by several things, one client can have any number of keys. */
const MAX_KEYS_PER_RULE = 20;
/** How much of the running averages the newest batch makes up. */
const SMOOTHING = 0.05;

/** What this process has decided and reloaded, and how its store has answered, for the metrics and the dashboard. */
export class Activity implements Observer, RecentTraffic {
  /** When each of the seconds that are kept ended, in epoch milliseconds. */
  readonly times: number[] = [];
  readonly traffic = new Traffic(String);
  readonly reloads = { success: 0, failure: 0 };
  lastReload: { readonly at: number; readonly ok: boolean; readonly error?: string } | undefined;
  /** Undefined until the first batch, and so always on the memory store. */
  typicalBatch: { size: number; latencyMs: number } | undefined;
  #perRule = new Map<string, RuleActivity>();
  #seconds = 0;

  constructor(config: Config) {
    this.follow(config);
  }

  get perRule(): RuleActivity[] {
    return [...this.#perRule.values()];
  }

  ofRule(name: string): RuleActivity | undefined {
    return this.#perRule.get(name);
  }

  readonly record: OutcomeHook = (charge, outcome, decision) => {
    (this.#perRule.get(charge.rule.name) ?? this.#adopt(charge.rule))?.record(charge, outcome, decision);
  };

  readonly recordCost: CostHook = (rule, cost) => {
    const ofRule = this.#perRule.get(rule.name);
    if (ofRule) ofRule.settled += cost;
  };

  readonly onBatch = ({ size, latencyMs }: BatchReport): void => {
    this.typicalBatch ??= { size, latencyMs };
    this.typicalBatch.size += (size - this.typicalBatch.size) * SMOOTHING;
    this.typicalBatch.latencyMs += (latencyMs - this.typicalBatch.latencyMs) * SMOOTHING;
  };

  recordReload(result: ReloadResult, inForce: Config): void {
    this.reloads[result.ok ? 'success' : 'failure']++;
    this.lastReload = { at: Date.now(), ok: result.ok, error: result.ok ? undefined : result.error.message };
    if (result.ok) this.follow(inForce);
  }

  complete(account: Account, client: string): Account {
    const counts = account.counts.map((count) => {
      const policy = this.ofRule(count.rule.name)?.busiest.detailOf(count.key);
      return policy ? { ...count, policy, isPlanSeen: true } : count;
    });
    const covered = new Set(counts.map(({ rule }) => rule.name));
    const isOwn = (key: string): boolean => key === client || (!client.includes(' ') && ownerOf(key) === account.owner);
    for (const { rule, busiest } of this.perRule.filter(({ rule }) => !covered.has(rule.name))) {
      const seen = busiest.top(Infinity).filter(({ key }) => isOwn(key));
      for (const { key } of seen.slice(0, MAX_KEYS_PER_RULE)) {
        const policy = busiest.detailOf(key);
        if (policy) counts.push({ rule, policy, key, cost: 1 });
      }
    }
    return { ...account, counts };
  }

  hasSeen(owner: string): boolean {
    return this.traffic.busiest.has(owner);
  }

  aliasesOf(group: string): string[] {
    const { busiest, groupOf } = this.traffic;
    const keys = busiest.top(Infinity).map(({ key }) => key);
    return keys.filter((key) => key !== addressKey(group) && groupOf(busiest.detailOf(key)) === group);
  }

  lastRefusalOf(owner: string): string | undefined {
    return this.traffic.mostRefused.detailOf(owner)?.rule;
  }

  leftAtRefusal({ rule, key }: RuleCharge): number | undefined {
    return this.ofRule(rule.name)?.leftAtRefusal.get(key);
  }

  /** Takes the rules in force. A rule that stays keeps its counts, and one that is gone takes them with it. */
  follow({ rules, ipv6Prefix }: Config): void {
    const earlier = this.#perRule;
    this.#perRule = new Map();
    this.traffic.groupOf = addressGrouper(ipv6Prefix);
    for (const rule of rules) {
      const ofRule = earlier.get(rule.name) ?? new RuleActivity(rule);
      ofRule.rule = rule;
      ofRule.busiest.forgetDetails();
      this.#perRule.set(rule.name, ofRule);
    }
  }

  finishSecond(now: number): void {
    if (this.times.push(now) > SECONDS_KEPT) this.times.shift();
    this.traffic.finishSecond();
    for (const { recent } of this.#perRule.values()) recent.finishSecond();
    if (++this.#seconds % 60 !== 0) return;
    this.traffic.finishMinute();
    for (const { busiest } of this.#perRule.values()) busiest.finishMinute();
  }

  #adopt(rule: Terms): RuleActivity | undefined {
    if (this.#perRule.size < MAX_RULES) this.#perRule.set(rule.name, new RuleActivity(rule));
    return this.#perRule.get(rule.name);
  }
}
