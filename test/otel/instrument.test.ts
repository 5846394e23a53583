import { metrics, trace } from '@opentelemetry/api';
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';
import { expect, onTestFinished, test } from 'vitest';
import { rateLimit } from '../../src/adapters/fetch.js';
import { loadRules, settle } from '../../src/config/index.js';
import { consumeAll, createLimiter, memoryStore } from '../../src/index.js';
import { instrument } from '../../src/otel/index.js';
import { mapStore } from '../custom/map-store.js';
import { eventually } from '../support/processes.js';

const spans = new InMemorySpanExporter();
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(spans)] }).register();

class Reader extends MetricReader {
  async onForceFlush() {}
  async onShutdown() {}
}

/** Starts the SDK after `instrument()`. Gives the function that reads each series as "name values…". */
function instrumented() {
  const stop = instrument();
  const reader = new Reader();
  metrics.setGlobalMeterProvider(new MeterProvider({ readers: [reader] }));
  onTestFinished(() => {
    stop();
    metrics.disable();
  });
  async function read() {
    const all = (await reader.collect()).resourceMetrics.scopeMetrics.flatMap((scope) => scope.metrics);
    const series = all.flatMap(({ descriptor: { name }, dataPoints }) =>
      dataPoints.map(({ attributes, value }) => [
        [name.replace('sluicegate.', ''), ...Object.values(attributes)].join(' '),
        value.count ?? value,
      ]),
    );
    return Object.fromEntries(series);
  }
  return Object.assign(read, { stop });
}

const store = () => memoryStore({ clock: () => 0 });
const request = () => new Request('http://app.test/');

test('every way to decide is counted once, also by a limiter that was made earlier, until it is stopped', async () => {
  const limiter = createLimiter({ name: 'api', limits: '6/h', store: store() });
  const read = instrumented();
  limiter.consumeSync('ann');
  await limiter.consume('ann', 2);
  await limiter.wait('ann');
  await consumeAll([{ limiter, key: 'ann' }]);
  await rateLimit({ limiter, key: () => 'ann' })(() => new Response())(request());
  await limiter.peek('ann');
  await limiter.consume('ann');
  read.stop();
  await limiter.consume('ann');
  expect(await read()).toEqual({
    'decisions api allowed store': 5,
    'decisions api refused store limit': 1,
    'cost api requests': 6,
  });
});

test('costs less refunds are what was used', async () => {
  const read = instrumented();
  const limiter = createLimiter({ name: 'api', limits: '100/h' });
  await limiter.settle(await limiter.consume('ann', 10), 25);
  await limiter.settle(await limiter.consume('ann', 10), 4);
  await rateLimit({ limiter, key: () => 'ann', countStatuses: 401 })(() => new Response())(request());
  expect(await read()).toMatchObject({ 'cost api requests': 36, 'refunds api requests': 7 });
  expect(await limiter.usage('ann')).toMatchObject([{ used: 29 }]);
});

test("rules report each outcome, on the request's own span, and name no client", async () => {
  const read = instrumented();
  const rules = [
    { name: 'api', cost: { reserve: 1, actual: 'header:x-cost' }, limits: '3/h' },
    { name: 'roomy', limits: '9/h' },
    { name: 'trial', limits: '1/h', shadow: true },
  ];
  const limit = rateLimit({ rules: await loadRules({ rules }, { store: store() }), address: () => '203.0.113.7' });
  const handler = limit((request) => settle(request, { cost: 3 }).then(() => new Response()));
  spans.reset();
  for (const name of ['first', 'second'])
    await trace.getTracer('app').startActiveSpan(name, (span) => handler(request()).then(() => span.end()));

  expect(await read()).toEqual({
    'decisions api allowed store': 1,
    'decisions api refused store limit': 1,
    'decisions roomy allowed store': 1,
    'decisions roomy spared store': 1,
    'decisions trial allowed store': 1,
    'decisions trial shadowed store limit': 1,
    'cost api requests': 3,
    'cost roomy requests': 1,
    'cost trial requests': 1,
  });
  const [first, second] = spans.getFinishedSpans();
  expect([first.attributes, second.attributes]).toEqual([{}, { 'sluicegate.refused_by': 'api' }]);
  expect(second.events[1].attributes).toEqual({
    'sluicegate.name': 'api',
    'sluicegate.outcome': 'refused',
    'sluicegate.source': 'store',
    'sluicegate.reason': 'limit',
    'sluicegate.cost': 1,
    'sluicegate.remaining': 0,
    'sluicegate.retry_after_ms': 3_600_000,
  });
});

test('calls that share a round trip keep their own spans', async () => {
  const read = instrumented();
  const limiter = createLimiter({ name: 'api', limits: '9/h', store: mapStore(new Map()), timeoutMs: 30_000 });
  spans.reset();
  const traced = (cost) =>
    trace.getTracer('app').startActiveSpan(`${cost}`, (span) => limiter.consume('ann', cost).then(() => span.end()));
  await Promise.all([1, 2, 3].map(traced));
  const costs = spans
    .getFinishedSpans()
    .map(({ name, events }) => [name, ...events.map((e) => e.attributes['sluicegate.cost'])]);
  expect(costs).toEqual([1, 2, 3].map((cost) => [`${cost}`, cost]));
  await eventually(async () => (await read())['store.duration custom'] === 1);
});

test('an outage is counted, and so is its end', async () => {
  const read = instrumented();
  let isDown = true;
  const transact = async (keys, decide) => (isDown ? Promise.reject(new Error('down')) : decide(keys.map(() => null)));
  const failing = mapStore(new Map(), { transact });
  onTestFinished(() => failing.close());
  const limiter = createLimiter({ name: 'api', limits: '9/h', store: failing, onStoreFailure: 'deny' });
  for (let i = 0; i < 4; i++) await limiter.consume('ann');
  expect(await read()).toMatchObject({
    'decisions api refused fallback unavailable': 4,
    'store.outages custom': 1,
    'store.down custom': 1,
  });
  isDown = false;
  await eventually(async () => (await read())['store.down custom'] === 0);
});
