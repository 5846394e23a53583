import type { Scheduler } from '../common/scheduler.js';
import { post, type Webhook } from './webhook.js';

export const MAX_QUEUED = 10_000;
const MAX_IN_FLIGHT = 8;
const MAX_ATTEMPTS = 13;
const TIMEOUT_MS = 10_000;
/** It doubles each time, so the attempts span 68 minutes. */
const FIRST_RETRY_MS = 1000;

export interface DeliveryListener {
  delivered(webhook: Webhook): void;
  /** `isNews` if the attempt before it, at this URL, did not fail too. */
  failed(webhook: Webhook, problem: string, isNews: boolean): void;
  dropped(webhook: Webhook, why: string): void;
}

interface PendingWebhook {
  readonly webhook: Webhook;
  attempts: number;
}

/** The webhooks on their way to one URL. Each URL has its own bounds, so one that is down holds up no other. */
export class Outbox {
  readonly #scheduler: Scheduler;
  readonly #listener: DeliveryListener;
  readonly #ready: PendingWebhook[] = [];
  /** The webhooks that wait for a retry, each with what cancels its timer. */
  readonly #paused = new Map<PendingWebhook, () => void>();
  readonly #inFlight = new Map<AbortController, Promise<void>>();
  #isFailing = false;
  #isClosing = false;

  constructor(scheduler: Scheduler, listener: DeliveryListener) {
    this.#scheduler = scheduler;
    this.#listener = listener;
  }

  get size(): number {
    return this.#ready.length + this.#paused.size + this.#inFlight.size;
  }

  add(webhook: Webhook): void {
    if (this.size >= MAX_QUEUED) {
      this.#listener.dropped(webhook, `${MAX_QUEUED} are waiting already`);
      return;
    }
    this.#ready.push({ webhook, attempts: 0 });
    // Sent in the next turn, since the request that crossed the threshold is waiting for this to return.
    setImmediate(() => this.#sendReady());
  }

  /** Gives each webhook one more attempt, for as long as `graceMs` allows. */
  async close(graceMs: number): Promise<void> {
    this.#isClosing = true;
    for (const delivery of this.#paused.keys()) this.#resume(delivery);
    this.#sendReady();
    const cancel = this.#scheduler.after(graceMs, () => {
      for (const { webhook } of this.#ready.splice(0)) this.#listener.dropped(webhook, 'the process is stopping');
      for (const attempt of this.#inFlight.keys()) attempt.abort(new Error('the process is stopping'));
    });
    while (this.#inFlight.size > 0) await Promise.all(this.#inFlight.values());
    cancel();
  }

  #sendReady(): void {
    while (this.#inFlight.size < MAX_IN_FLIGHT && this.#ready.length > 0) {
      const attempt = new AbortController();
      this.#inFlight.set(attempt, this.#send(this.#ready.shift()!, attempt));
    }
  }

  async #send(delivery: PendingWebhook, attempt: AbortController): Promise<void> {
    const cancel = this.#scheduler.after(TIMEOUT_MS, () => attempt.abort(new Error(`no answer in ${TIMEOUT_MS} ms`)));
    const problem = await post(delivery.webhook, attempt.signal);
    cancel();
    this.#inFlight.delete(attempt);
    if (problem === undefined) this.#listener.delivered(delivery.webhook);
    else this.#retry(delivery, problem);
    this.#isFailing = problem !== undefined;
    this.#sendReady();
  }

  #retry(delivery: PendingWebhook, problem: string): void {
    this.#listener.failed(delivery.webhook, problem, !this.#isFailing);
    if (this.#isClosing || ++delivery.attempts === MAX_ATTEMPTS) {
      this.#listener.dropped(delivery.webhook, problem);
      return;
    }
    const delayMs = FIRST_RETRY_MS * 2 ** (delivery.attempts - 1);
    this.#paused.set(
      delivery,
      this.#scheduler.after(delayMs, () => this.#resume(delivery)),
    );
  }

  #resume(delivery: PendingWebhook): void {
    this.#paused.get(delivery)!();
    this.#paused.delete(delivery);
    this.#ready.push(delivery);
    this.#sendReady();
  }
}
