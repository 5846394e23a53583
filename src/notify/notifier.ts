import { LRUCache } from 'lru-cache';
import type { Scheduler } from '../common/scheduler.js';
import { inBackground } from '../common/timers.js';
import type { ThresholdEvent } from '../model/thresholds.js';
import { type DeliveryListener, MAX_QUEUED, Outbox } from './outbox.js';
import { type Notify, type Webhook, webhookFor } from './webhook.js';

const CLOSING_GRACE_MS = 2000;

/** A retry that is due in an hour must not keep the process alive. */
const backgroundTimers: Scheduler = {
  after(delayMs, run) {
    const timer = inBackground(setTimeout(run, delayMs));
    return () => clearTimeout(timer);
  },
};

// A URL's path may be a secret.
const originOf = ({ to }: Webhook): string => new URL(to.url).origin;

/** Sends the webhooks of `notify`. One serves a process across reloads. */
export class Notifier {
  /** `failed` counts attempts, and the others webhooks. */
  readonly counts = { delivered: 0, failed: 0, dropped: 0 };
  readonly #scheduler: Scheduler;
  readonly #listener: DeliveryListener;
  readonly #outboxes = new Map<string, Outbox>();
  /** Webhooks are not repeated, though a client whose calls are refunded can cross one threshold with every call. */
  #recentIds: LRUCache<string, true> | undefined;

  /** `onError` hears when a URL starts to fail, and of each webhook that is given up. It must not throw. */
  constructor(onError: (error: Error) => void, scheduler: Scheduler = backgroundTimers) {
    this.#scheduler = scheduler;
    this.#listener = {
      delivered: () => this.counts.delivered++,
      failed: (webhook, problem, isNews) => {
        this.counts.failed++;
        if (isNews) onError(new Error(`A webhook to ${originOf(webhook)} failed: ${problem}.`));
      },
      dropped: (webhook, why) => {
        this.counts.dropped++;
        this.#recentIds!.delete(webhook.id);
        onError(new Error(`A webhook to ${originOf(webhook)} was dropped: ${why}. It was ${webhook.body}`));
      },
    };
  }

  readonly crossed = (
    event: ThresholdEvent,
    { notify, shadow }: { notify?: Notify | undefined; shadow: boolean },
  ): void => {
    const webhook = webhookFor(event, notify!, shadow);
    this.#recentIds ??= new LRUCache({ max: MAX_QUEUED });
    if (this.#recentIds.get(webhook.id)) return;
    this.#recentIds.set(webhook.id, true);
    this.#outboxFor(notify!.url).add(webhook);
  };

  async close(): Promise<void> {
    await Promise.all([...this.#outboxes.values()].map((outbox) => outbox.close(CLOSING_GRACE_MS)));
  }

  #outboxFor(url: string): Outbox {
    if (!this.#outboxes.has(url)) {
      for (const [other, { size }] of this.#outboxes) if (size === 0) this.#outboxes.delete(other);
      this.#outboxes.set(url, new Outbox(this.#scheduler, this.#listener));
    }
    return this.#outboxes.get(url)!;
  }
}
