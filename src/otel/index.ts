import type { MeterProvider } from '@opentelemetry/api';
import { checkOptions } from '../common/arguments.js';
import { monitoring } from '../engine/monitor.js';
import { Telemetry } from './telemetry.js';

export interface InstrumentOptions {
  /** Default: the global one, even if it is registered later. */
  meterProvider?: MeterProvider;
}

/**
 * Reports every limiter and rule in this process through OpenTelemetry, in place of any earlier call: metrics, and an
 * event on the active span for each decision. Gives the function that stops it.
 */
export function instrument(options: InstrumentOptions = {}): () => void {
  checkOptions('instrument', options, ['meterProvider']);
  const telemetry = new Telemetry(options.meterProvider);
  monitoring.monitor = telemetry;
  return () => {
    if (monitoring.monitor === telemetry) monitoring.monitor = undefined;
  };
}
