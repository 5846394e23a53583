import { checkOptions, wholeNumber } from '../common/arguments.js';
import { DAY_MS, type Duration, parseDuration } from '../common/units.js';
import type { Limit, Meter } from './limit.js';
import { SlidingLog } from './sliding-log.js';

export interface ConcurrencyOptions {
  /** The most calls in flight at once. */
  limit: number;
  /** How long a slot outlives a holder that died. A live holder renews it. Default: 30 seconds. */
  ttl?: Duration;
  name?: string;
}

/** Limits calls in flight. Each admitted call takes one slot, whatever its cost, until `release`. */
export function concurrency(options: ConcurrencyOptions): Limit {
  checkOptions('concurrency', options, ['limit', 'ttl', 'name']);
  return new Concurrency('concurrency', {
    name: options.name,
    period: '',
    quota: wholeNumber('limit', options.limit, 0),
    windowMs: parseDuration('ttl', options.ttl ?? '30s', DAY_MS),
  });
}

// A slot is a log entry: releasing gives it back, and renewing gives it back and charges it again.
export class Concurrency extends SlidingLog {
  override unitsFor(): number {
    return 1;
  }

  override get isHeld(): boolean {
    return true;
  }

  protected override resize(quota: number): Meter {
    return new Concurrency('concurrency', { name: this.name, period: '', quota, windowMs: this.windowMs });
  }

  override get options(): object {
    return { limit: this.quota, ttl: this.windowMs };
  }

  override describe(): string {
    return `${this.quota} at a time (concurrency)`;
  }
}
