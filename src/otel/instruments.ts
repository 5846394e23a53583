import { type MeterProvider, ValueType } from '@opentelemetry/api';

/** The SDK's own boundaries are meant for milliseconds. */
const LATENCY_SECONDS = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5];

export type Instruments = ReturnType<typeof instrumentsOf>;

export function instrumentsOf(provider: MeterProvider) {
  const meter = provider.getMeter('sluicegate');
  const whole = (description: string, unit: string) => ({ description, unit, valueType: ValueType.INT });
  return {
    provider,
    decisions: meter.createCounter('sluicegate.decisions', whole('Decisions of limiters and rules.', '{decision}')),
    cost: meter.createCounter('sluicegate.cost', whole('What was charged, at admission or by settling.', '{unit}')),
    refunds: meter.createCounter('sluicegate.refunds', whole('What was given back of that.', '{unit}')),
    duration: meter.createHistogram('sluicegate.store.duration', {
      description: 'Round trips to the store.',
      unit: 's',
      advice: { explicitBucketBoundaries: LATENCY_SECONDS },
    }),
    outages: meter.createCounter('sluicegate.store.outages', whole('How often a store went down.', '{outage}')),
    down: meter.createUpDownCounter('sluicegate.store.down', whole('The stores that are down now.', '{store}')),
  };
}
