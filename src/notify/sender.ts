import { realTimers, type Scheduler } from '../common/scheduler.js';
import { type DeliveryListener, type Fate, Outbox, type Pacing } from './outbox.js';
import type { Webhook } from './webhook.js';

const CLOSING_GRACE_MS = 2000;

// A URL's path may be a secret.
const originOf = ({ to }: Webhook): string => new URL(to.url).origin;

/** Delivers webhooks, through an outbox for each URL. */
export class WebhookSender {
  /** `failed` counts attempts, and the others webhooks. */
  readonly counts = { delivered: 0, failed: 0, dropped: 0 };
  readonly #pacing: Pacing;
  readonly #listener: DeliveryListener;
  readonly #outboxes = new Map<string, Outbox>();

  /** `onError` hears when a URL starts to fail, and of each webhook that is dropped. It must not throw. */
  constructor(onError: (error: Error) => void, scheduler: Scheduler = realTimers, random: () => number = Math.random) {
    this.#pacing = { scheduler, random };
    this.#listener = {
      delivered: () => this.counts.delivered++,
      failed: (webhook, problem, isNews) => {
        this.counts.failed++;
        if (isNews) onError(new Error(`A webhook to ${originOf(webhook)} failed: ${problem}.`));
      },
      dropped: (webhook, why) => {
        this.counts.dropped++;
        onError(new Error(`A webhook to ${originOf(webhook)} was dropped: ${why}. It was ${webhook.body}`));
      },
    };
  }

  /** Whether a webhook to this URL would be tried. */
  hasRoomFor(url: string): boolean {
    return this.#outboxes.get(url)?.objection === undefined;
  }

  send(webhook: Webhook): Promise<Fate> {
    const { url } = webhook.to;
    if (!this.#outboxes.has(url)) this.#outboxes.set(url, new Outbox(this.#pacing, this.#listener));
    return this.#outboxes.get(url)!.add(webhook);
  }

  /** Forgets the URLs that have nothing on its way, and so any 410 of theirs. */
  forgetIdle(): void {
    for (const [url, { size }] of this.#outboxes) if (size === 0) this.#outboxes.delete(url);
  }

  async close(): Promise<void> {
    await Promise.all([...this.#outboxes.values()].map((outbox) => outbox.close(CLOSING_GRACE_MS)));
  }
}
