import { type Attributes, type MeterProvider, metrics, trace } from '@opentelemetry/api';
import { type Monitor, monitoring, type Ruling } from '../engine/monitor.js';
import type { Charge } from '../model/charge.js';
import type { Observer } from '../stores/observers.js';
import type { Backend } from '../stores/store.js';
import { type Instruments, instrumentsOf } from './instruments.js';

/** No key, address or error text goes into an attribute: each would make series without bound, or name a person. */
export class Telemetry implements Monitor {
  readonly #provider: MeterProvider | undefined;
  #known: Instruments | undefined;
  /** A store holds its observers weakly. */
  readonly #observers = new WeakMap<Backend, Observer>();
  /** What has been reported of each admitted charge, so that a settlement adds only the difference. */
  readonly #reported = new WeakMap<Charge, { cost: number; readonly attributes: Attributes }>();

  constructor(provider: MeterProvider | undefined) {
    this.#provider = provider;
  }

  using(store: Backend): void {
    if (this.#observers.has(store)) return;
    const observer = this.#observerOf({ 'sluicegate.store': store.kind });
    this.#observers.set(store, observer);
    store.observers.add(observer);
  }

  decided({ name, outcome, unit, charge, decision }: Ruling): void {
    const { allowed, reason, source, remaining, retryAfterMs } = decision;
    const isOver = !allowed && outcome !== 'spared';
    const attributes: Attributes = {
      'sluicegate.name': name,
      'sluicegate.outcome': outcome,
      'sluicegate.source': source,
      ...(isOver && { 'sluicegate.reason': reason }),
    };
    this.#instruments.decisions.add(1, attributes);
    if (allowed) {
      this.#reported.set(charge, { cost: 0, attributes: { 'sluicegate.name': name, 'sluicegate.unit': unit } });
      this.settled(charge, charge.cost);
    }

    const span = trace.getActiveSpan();
    if (!span?.isRecording()) return;
    span.addEvent('sluicegate.decision', {
      ...attributes,
      'sluicegate.cost': charge.cost,
      'sluicegate.remaining': remaining,
      ...(isOver && retryAfterMs < Infinity && { 'sluicegate.retry_after_ms': retryAfterMs }),
    });
    if (outcome === 'refused') span.setAttribute('sluicegate.refused_by', name);
  }

  settled(charge: Charge, cost: number): void {
    const reported = this.#reported.get(charge);
    if (!reported || reported.cost === cost) return;
    const counter = cost > reported.cost ? this.#instruments.cost : this.#instruments.refunds;
    counter.add(Math.abs(cost - reported.cost), reported.attributes);
    reported.cost = cost;
  }

  // An instrument that was made before the SDK started would do nothing for good.
  get #instruments(): Instruments {
    const provider = this.#provider ?? metrics.getMeterProvider();
    if (this.#known?.provider !== provider) this.#known = instrumentsOf(provider);
    return this.#known;
  }

  #observerOf(attributes: Attributes): Observer {
    const isOn = (): boolean => monitoring.monitor === this;
    let isDown = false;
    return {
      onBatch: ({ latencyMs }) => isOn() && this.#instruments.duration.record(latencyMs / 1000, attributes),
      onEvent: ({ type }) => {
        if (!isOn() || type !== (isDown ? 'store-up' : 'store-down')) return;
        isDown = !isDown;
        this.#instruments.down.add(isDown ? 1 : -1, attributes);
        if (isDown) this.#instruments.outages.add(1, attributes);
      },
    };
  }
}
