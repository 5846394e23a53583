import { hostname } from 'node:os';
import type { Meter } from '../../algorithms/limit.js';
import { formatAmount, inCurrency } from '../../common/amounts.js';
import type { Config } from '../../config/config.js';
import { takesGrants } from '../../engine/accounting.js';
import type { StoreFailurePolicy } from '../../model/policy.js';
import { describeBy, describeMatch, describeOverride } from '../../reports/describe.js';
import { termsOf } from '../../reports/terms.js';
import type { Range } from '../../request/address.js';
import { failurePolicyOf, type Rule, unitOf } from '../../rules/rule.js';
import type { MemoryStore } from '../../stores/memory/index.js';
import type { Runtime } from '../runtime.js';
import type { Activity } from './activity.js';
import { loadsOf } from './load.js';
import type { RuleActivity } from './rule-activity.js';

const CLIENTS_SHOWN = 7;
const ITEMS_SHOWN = 20;
const SPARK_SECONDS = 30;

/** Inferred, so that the dashboard's code is checked against what is really sent. */
export type DashboardStatus = ReturnType<typeof statusOf>;

/** All that the dashboard shows. The timeline is that of the named rule, or else of all requests. */
export function statusOf(runtime: Runtime, activity: Activity, isCounting: boolean, shownRule: string) {
  const { store, storeWatch, rules, config } = runtime;
  const { perRule, times, traffic } = activity;
  const withCauses = (ranking: typeof traffic.mostRefused) =>
    ranking.top(CLIENTS_SHOWN).map((client) => ({ ...client, ...ranking.detailOf(client.key) }));
  return {
    isCounting,
    currency: config.currency,
    instance: { host: hostname(), pid: process.pid, uptimeMs: Math.round(process.uptime() * 1000) },
    store: {
      kind: store.kind,
      up: runtime.storeIsUp,
      hasAnswered: storeWatch.hasAnswered,
      error: storeWatch.outage,
      keys: (store as Partial<MemoryStore>).size,
      waitingWrites: rules.engine.waitingWrites,
      batch: activity.typicalBatch,
      onFailure: runtime.storeIsUp ? undefined : failurePoliciesOf(config),
    },
    lookups: lookupsOf(runtime),
    reload: activity.lastReload,
    awaitingRestart: runtime.awaitingRestart,
    totals: traffic.requests.totals(),
    refusals: traffic.refusals.totals(),
    timeline: { times, ...(activity.ofRule(shownRule)?.recent ?? traffic.requests).lastSeconds(times.length) },
    busiest: traffic.busiest.top(CLIENTS_SHOWN),
    mostRefused: withCauses(traffic.mostRefused),
    mostShadowed: withCauses(traffic.mostShadowed),
    rules: perRule.map((ofRule) => summaryOf(ofRule, rules.rule(ofRule.rule.name), config.currency)),
    loads: loadsOf(runtime).map((load) => ({ ...load, shed: activity.ofRule(load.rule)?.refusals.overloaded ?? 0 })),
    lists: { exempt: listSummaryOf(config.exempt), blocked: listSummaryOf(config.blocked) },
  };
}

function lookupsOf({ config: { clients }, lookups }: Runtime) {
  const sources = (['lookup', 'jwt'] as const).flatMap((key) => (clients[key] ? (`clients.${key}` as const) : []));
  return sources.map((source) => ({ source, ...lookups.counts.get(source), error: lookups.failing.get(source) }));
}

/** The file's `onStoreFailure`, and the rules that have another. */
function failurePoliciesOf({ onStoreFailure: inFile, rules }: Config) {
  const usual = inFile ?? 'local';
  const others: Partial<Record<StoreFailurePolicy, string[]>> = {};
  for (const rule of rules) {
    const policy = failurePolicyOf(rule, inFile);
    if (policy !== usual) others[policy] = [...(others[policy] ?? []), rule.name];
  }
  return { usual, others };
}

function listSummaryOf(callers: readonly (Range | string)[]) {
  const rangeText = ({ address, prefix }: Range): string =>
    prefix === (address.includes(':') ? 128 : 32) ? address : `${address}/${prefix}`;
  const first = callers.slice(0, ITEMS_SHOWN).map((each) => (typeof each === 'string' ? each : rangeText(each)));
  return { size: callers.length, first };
}

/** @param rule Undefined for an Envoy descriptor, which is not in the rules file. */
function summaryOf(
  { rule: { name, action, shadow }, recent, settled }: RuleActivity,
  rule: Rule | undefined,
  currency: string | undefined,
) {
  const spared = rule?.except ? `, except ${rule.except.map(describeMatch).join('; ')}` : '';
  const scope = rule ? `${describeMatch(rule.match)}${spared} · by ${describeBy(rule.by)}` : 'Envoy descriptor';
  const terms = rule ? rowsOf(rule, settled) : [];
  if (rule && unitOf(rule) === 'money') for (const term of terms) term.limits = inCurrency(term.limits, currency);
  const isInFile = rule !== undefined;
  const hasQuota = isInFile && [rule, ...rule.overrides].some(({ limits }) => limits.some(takesGrants));
  return {
    name,
    action,
    shadow,
    scope,
    terms,
    isInFile,
    hasQuota,
    totals: recent.totals(),
    spark: recent.lastSeconds(SPARK_SECONDS),
  };
}

function rowsOf(rule: Rule, settled: number): { when?: string; limits: string }[] {
  const inWords = (limits: readonly Meter[]) => limits.map((limit) => limit.describe()).join(', and ') || 'unlimited';
  const { overrides } = rule;
  return [
    { limits: inWords(rule.limits) },
    ...overrides.slice(0, ITEMS_SHOWN).map((each) => ({ when: describeOverride(each), limits: inWords(each.limits) })),
    overrides.length > ITEMS_SHOWN && { when: 'and', limits: `${overrides.length - ITEMS_SHOWN} more overrides` },
    ...termsOf(rule).map(({ label, text, after, notice }) => notice && { when: after ?? label, limits: text }),
    rule.metering && { when: 'settled by this process', limits: formatAmount(settled, unitOf(rule)) },
  ].filter((row) => !!row);
}
