import { Counter, collectDefaultMetrics, exponentialBuckets, Gauge, Histogram, Registry } from 'prom-client';
import { MILLION } from '../../common/amounts.js';
import { unitOf } from '../../rules/rule.js';
import type { Observer } from '../../stores/observers.js';
import type { Runtime } from '../runtime.js';
import type { Activity } from './activity.js';
import { loadsOf, type RuleLoad } from './load.js';
import type { Tally } from './tally.js';

const LATENCY_BUCKETS = [0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1];

/** prom-client names these gauges like counters, which `promtool check metrics` refuses. */
const MISNAMED_DEFAULTS = ['handles', 'requests', 'resources'].map((kind) => `nodejs_active_${kind}_total`);

/** The Prometheus metrics of one server. */
export class Metrics {
  readonly registry = new Registry();
  /** Held here because a store holds its observers weakly. */
  readonly #observer: Observer;

  constructor(runtime: Runtime, activity: Activity) {
    const registers = [this.registry];
    measureDecisions(activity, registers);
    measureLoads(runtime, registers);
    measureCosts(activity, registers);
    measureReloads(runtime, registers);
    measureLookups(runtime, registers);
    measureWebhooks(runtime, registers);
    this.#observer = measureStore(runtime, registers);
    runtime.store.observers.add(this.#observer);
    collectDefaultMetrics({ register: this.registry });
    for (const name of MISNAMED_DEFAULTS) this.registry.removeSingleMetric(name);
  }
}

/** Series that every rule has from the start, so that `increase` sees its first refusal. */
function isExpected({ rule }: Tally, outcome: string, source: string): boolean {
  const overLimit = rule.shadow ? 'shadowed' : rule.action === 'flag' ? 'flagged' : 'refused';
  return source === 'store' && (outcome === 'allowed' || outcome === overLimit);
}

// Both are rebuilt from the tallies at each scrape, so a rule that is gone leaves no series behind.
function measureDecisions(activity: Activity, registers: Registry[]): void {
  new Counter({
    name: 'sluicegate_decisions_total',
    help: 'Decisions, one for each rule that a request met.',
    labelNames: ['rule', 'outcome', 'source'],
    registers,
    collect(): void {
      this.reset();
      for (const tally of activity.tallies) {
        for (const [outcome, bySource] of Object.entries(tally.decisions)) {
          for (const [source, count] of Object.entries(bySource)) {
            if (count > 0 || isExpected(tally, outcome, source))
              this.inc({ rule: tally.rule.name, outcome, source }, count);
          }
        }
      }
    },
  });
  new Counter({
    name: 'sluicegate_refusals_total',
    help: 'Decisions with the outcome refused, by their reason.',
    labelNames: ['rule', 'reason'],
    registers,
    collect(): void {
      this.reset();
      for (const { rule, refusals } of activity.tallies) {
        for (const [reason, count] of Object.entries(refusals)) this.inc({ rule: rule.name, reason }, count);
      }
    },
  });
}

function measureLoads(runtime: Runtime, registers: Registry[]): void {
  const gauge = (name: string, help: string, valueIn: (load: RuleLoad) => number | undefined): Gauge =>
    new Gauge({
      name,
      help,
      labelNames: ['rule'],
      registers,
      collect(): void {
        this.reset();
        for (const load of loadsOf(runtime)) {
          const value = valueIn(load);
          if (value !== undefined) this.set({ rule: load.rule }, value);
        }
      },
    });
  gauge('sluicegate_waiting_requests', 'Requests that a delay rule is holding.', ({ waiting }) => waiting);
  gauge(
    'sluicegate_adaptive_limit',
    'An adaptive limit now. It is max while the server keeps up.',
    ({ adaptive }) => adaptive?.limit,
  );
  gauge(
    'sluicegate_adaptive_in_flight',
    'Requests under an adaptive limit whose answer has not begun.',
    ({ adaptive }) => adaptive?.inFlight,
  );
}

function measureCosts(activity: Activity, registers: Registry[]): void {
  new Counter({
    name: 'sluicegate_cost_total',
    help: 'The settled costs of each rule that learns them from responses. Money is in whole currency.',
    labelNames: ['rule', 'unit'],
    registers,
    collect(): void {
      this.reset();
      for (const { rule, settled } of activity.tallies) {
        const unit = unitOf(rule);
        if (rule.metering) this.inc({ rule: rule.name, unit }, unit === 'money' ? settled / MILLION : settled);
      }
    },
  });
}

function measureReloads(runtime: Runtime, registers: Registry[]): void {
  const reloads = new Counter({
    name: 'sluicegate_reloads_total',
    help: 'Reloads of the rules file.',
    labelNames: ['result'],
    registers,
  });
  const lastSucceeded = new Gauge({
    name: 'sluicegate_last_reload_successful',
    help: '0 while the rules file has a mistake, and earlier rules are in force.',
    registers,
  });
  for (const result of ['success', 'failure']) reloads.inc({ result }, 0);
  lastSucceeded.set(1);
  runtime.onReload(({ ok }) => {
    reloads.inc({ result: ok ? 'success' : 'failure' });
    lastSucceeded.set(Number(ok));
  });
}

function measureWebhooks({ notifier }: Runtime, registers: Registry[]): void {
  new Counter({
    name: 'sluicegate_webhooks_total',
    help: 'Webhooks that were delivered or dropped, and attempts that failed.',
    labelNames: ['result'],
    registers,
    collect(): void {
      this.reset();
      for (const [result, count] of Object.entries(notifier.counts)) this.inc({ result }, count);
    },
  });
}

function measureLookups({ lookups }: Runtime, registers: Registry[]): void {
  new Counter({
    name: 'sluicegate_lookups_total',
    help: 'Lookups of API keys and verifications of tokens, which the cache could not answer.',
    labelNames: ['source', 'result'],
    registers,
    collect(): void {
      this.reset();
      for (const [source, counts] of lookups.counts) {
        for (const [result, count] of Object.entries(counts)) this.inc({ source, result }, count);
      }
    },
  });
}

function measureStore(runtime: Runtime, registers: Registry[]): Observer {
  new Gauge({
    name: 'sluicegate_store_breaker_open',
    help: '1 while the store counts as down, and onStoreFailure decides.',
    registers,
    collect(): void {
      this.set(Number(!runtime.storeIsUp));
    },
  });
  const outages = new Counter({
    name: 'sluicegate_store_outages_total',
    help: 'Times that the breaker opened.',
    registers,
  });
  const latency = new Histogram({
    name: 'sluicegate_store_latency_seconds',
    help: 'The time that the store took to answer a batch.',
    buckets: LATENCY_BUCKETS,
    registers,
  });
  const batchSize = new Histogram({
    name: 'sluicegate_store_batch_size',
    help: 'The calls that one round trip to the store carried.',
    buckets: exponentialBuckets(1, 2, 9),
    registers,
  });
  return {
    onEvent({ type }): void {
      if (type === 'store-down') outages.inc();
    },
    onBatch({ size, latencyMs }): void {
      latency.observe(latencyMs / 1000);
      batchSize.observe(size);
    },
  };
}
