import { Counter, collectDefaultMetrics, exponentialBuckets, Gauge, Histogram, Registry } from 'prom-client';
import { MILLION } from '../../common/amounts.js';
import { unitOf } from '../../rules/rule.js';
import type { BatchReport, Observer, StoreEvent } from '../../stores/observers.js';
import type { Runtime } from '../runtime.js';
import type { Activity } from './activity.js';
import { loadsOf, type RuleLoad } from './load.js';
import type { RuleActivity } from './rule-activity.js';

const LATENCY_BUCKETS = [0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1];
/** prom-client names these gauges like counters, which `promtool check metrics` refuses. */
const MISNAMED_DEFAULTS = ['handles', 'requests', 'resources'].map((kind) => `nodejs_active_${kind}_total`);

/** A value, and then its labels' values. */
type MetricSample = readonly [number, ...string[]];

/** The Prometheus metrics of one server. */
export class Metrics implements Observer {
  readonly registry = new Registry();
  #outages = 0;
  #losses = 0;
  #droppedWrites = 0;
  readonly #latency = new Histogram({
    name: 'sluicegate_store_latency_seconds',
    help: 'The time that the store took to answer a batch.',
    buckets: LATENCY_BUCKETS,
    registers: [this.registry],
  });
  readonly #batchSize = new Histogram({
    name: 'sluicegate_store_batch_size',
    help: 'The calls that one round trip to the store carried.',
    buckets: exponentialBuckets(1, 2, 9),
    registers: [this.registry],
  });

  constructor(runtime: Runtime, activity: Activity) {
    this.#measureRules(runtime, activity);
    this.#measureServer(runtime, activity);
    runtime.store.observers.add(this);
    collectDefaultMetrics({ register: this.registry });
    for (const name of MISNAMED_DEFAULTS) this.registry.removeSingleMetric(name);
  }

  readonly onEvent = (event: StoreEvent): void => {
    if (event.type === 'store-down') this.#outages++;
    if (event.type === 'store-lost') this.#losses++;
    if (event.type === 'store-dropped') this.#droppedWrites += event.writes;
  };

  readonly onBatch = ({ size, latencyMs }: BatchReport): void => {
    this.#latency.observe(latencyMs / 1000);
    this.#batchSize.observe(size);
  };

  #measureRules(runtime: Runtime, activity: Activity): void {
    const each = (samplesOf: (ofRule: RuleActivity) => MetricSample[]) => () => activity.perRule.flatMap(samplesOf);
    const load = (valueIn: (load: RuleLoad) => number | undefined) => (): MetricSample[] =>
      loadsOf(runtime).flatMap((load) => (valueIn(load) === undefined ? [] : [[valueIn(load)!, load.rule]]));

    const decisions = each(decisionsOf);
    this.#add('decisions_total{rule,outcome,source}', 'Decisions, one for each rule that a request met.', decisions);
    const refusals = each(({ rule, refusals }) => samplesIn(refusals, rule.name));
    this.#add('refusals_total{rule,reason}', 'Decisions with the outcome refused, by their reason.', refusals);
    const costs = 'The settled costs of each rule that learns them from responses. Money is in whole currency.';
    this.#add('cost_total{rule,unit}', costs, each(costsOf));
    const waiting = load(({ waiting }) => waiting);
    this.#add('waiting_requests{rule}', 'Requests that a delay rule is holding.', waiting);
    const limit = load(({ adaptive }) => adaptive?.limit);
    this.#add('adaptive_limit{rule}', 'An adaptive limit now. It is max while the server keeps up.', limit);
    const inFlight = load(({ adaptive }) => adaptive?.inFlight);
    this.#add('adaptive_in_flight{rule}', 'Requests under an adaptive limit whose answer has not begun.', inFlight);
  }

  #measureServer(runtime: Runtime, activity: Activity): void {
    this.#add('reloads_total{result}', 'Reloads of the rules file.', () => samplesIn(activity.reloads));
    this.#add('last_reload_successful', '0 while the rules file has a mistake, and earlier rules are in force.', () => [
      [Number(activity.lastReload?.ok ?? true)],
    ]);
    const lookups = 'Lookups of API keys and verifications of tokens, which the cache could not answer.';
    this.#add('lookups_total{source,result}', lookups, () =>
      [...runtime.lookups.counts].flatMap(([source, counts]) => samplesIn(counts, source)),
    );
    this.#add('webhooks_total{result}', 'Webhooks that were delivered or dropped, and attempts that failed.', () =>
      samplesIn(runtime.notifier.counts),
    );
    this.#add('store_breaker_open', '1 while the store counts as down, and onStoreFailure decides.', () => [
      [Number(!runtime.storeIsUp)],
    ]);
    this.#add('store_outages_total', 'Times that the breaker opened.', () => [[this.#outages]]);
    this.#add('store_losses_total', 'Times that the store was found to have lost counts.', () => [[this.#losses]]);
    this.#add('store_waiting_writes', 'Changes that wait for the store to come back.', () => [
      [runtime.rules.engine.waitingWrites],
    ]);
    this.#add('store_dropped_writes_total', 'Changes that could not wait any longer.', () => [[this.#droppedWrites]]);
  }

  /** A name that ends in `_total` is a counter. Samples are read at each scrape, so a rule that is gone leaves none. */
  #add(signature: string, help: string, samples: () => MetricSample[]): void {
    const [name, ...labelNames] = signature.match(/\w+/g)!;
    const collect = (): void => {
      metric.reset();
      for (const [value, ...labels] of samples()) metric.labels(...labels).inc(value);
    };
    const options = { name: `sluicegate_${name}`, help, labelNames, registers: [this.registry], collect };
    const metric = name.endsWith('_total') ? new Counter(options) : new Gauge(options);
  }
}

/** One for each count, whose name is the last label. */
const samplesIn = (counts: Readonly<Record<string, number>>, ...labels: string[]): MetricSample[] =>
  Object.entries(counts).map(([name, count]) => [count, ...labels, name]);

/** A rule has its usual series from the start, so that `increase` sees its first refusal. */
function decisionsOf({ rule, decisions }: RuleActivity): MetricSample[] {
  const usual = ['allowed', rule.shadow ? 'shadowed' : rule.action === 'flag' ? 'flagged' : 'refused'];
  return Object.entries(decisions)
    .flatMap(([outcome, bySource]) => samplesIn(bySource, rule.name, outcome))
    .filter(([count, , outcome, source]) => count > 0 || (source === 'store' && usual.includes(outcome!)));
}

function costsOf({ rule, settled }: RuleActivity): MetricSample[] {
  const unit = unitOf(rule);
  return rule.metering ? [[unit === 'money' ? settled / MILLION : settled, rule.name, unit]] : [];
}
