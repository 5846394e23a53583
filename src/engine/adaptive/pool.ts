import { Controller } from '../../algorithms/adaptive/controller.js';
import type { AdaptiveConcurrency } from '../../algorithms/adaptive/index.js';
import { StampedStatus } from '../../algorithms/status.js';

/** Nobody can tell when a slot will be free. */
const RETRY_MS = 1000;

/** One key's slots under an adaptive limit. */
export class Pool {
  readonly controller: Controller;
  /** The calls not yet released. A stream counts here to its end, and for the controller only to its first byte. */
  held = 0;
  blockedUntil = 0;

  constructor(
    readonly scope: string,
    readonly key: string,
    limit: AdaptiveConcurrency,
    now: number,
  ) {
    this.controller = new Controller(limit, now);
  }

  /** Its figures, as they would be once `taking` more slots are taken. */
  status({ name, max }: AdaptiveConcurrency, taking: 0 | 1, now: number): StampedStatus {
    const quota = this.controller.limitAt(now);
    const room = this.blockedUntil > now ? 0 : Math.min(quota - this.controller.inFlight, max - this.held);
    const waitMs = room > 0 ? 0 : this.blockedUntil > now ? this.blockedUntil - now : RETRY_MS;
    return new StampedStatus({ name, quota }, Math.max(0, room - taking), waitMs, waitMs);
  }

  /** Whether forgetting it would change no decision. */
  isIdle(now: number): boolean {
    return this.held === 0 && this.blockedUntil <= now && this.controller.limitAt(now) === this.controller.bounds.max;
  }
}
