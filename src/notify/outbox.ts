import type { Scheduler } from '../common/scheduler.js';
import { type FailedAttempt, post, type Webhook } from './webhook.js';

export const MAX_QUEUED = 10_000;
const MAX_IN_FLIGHT = 8;
const MAX_ATTEMPTS = 13;
const TIMEOUT_MS = 10_000;
/** It doubles each time, so the attempts span about 68 minutes. */
const FIRST_RETRY_MS = 1000;
const STOPPING = 'the process is stopping';
const GONE = 'it answered 410, and gets no more until the rules are loaded again';
/** A retry that is due in an hour must not keep the process alive. */
const IN_BACKGROUND = { background: true };

/** `finished` was delivered, or has had all its attempts. One that is `left` is still owed. */
export type Fate = 'finished' | 'left';

export interface Pacing {
  readonly scheduler: Scheduler;
  /** From 0 to 1. It spreads retries, so that a receiver that returns is not met by all of them at once. */
  readonly random: () => number;
}

export interface DeliveryListener {
  delivered(webhook: Webhook): void;
  /** `isNews` if the attempt before it, at this URL, did not fail too. */
  failed(webhook: Webhook, problem: string, isNews: boolean): void;
  dropped(webhook: Webhook, why: string): void;
}

interface PendingWebhook {
  readonly webhook: Webhook;
  readonly end: (fate: Fate) => void;
  attempts: number;
}

/** The webhooks on their way to one URL. Each URL has its own bounds, so one that is down holds up no other. */
export class Outbox {
  readonly #pacing: Pacing;
  readonly #listener: DeliveryListener;
  readonly #ready: PendingWebhook[] = [];
  /** The webhooks that wait for a retry, each with what cancels its timer. */
  readonly #paused = new Map<PendingWebhook, () => void>();
  readonly #inFlight = new Map<AbortController, Promise<void>>();
  /** One for each `Retry-After` that has not run out. It speaks for the receiver, so nothing is sent meanwhile. */
  #holds = 0;
  #isFailing = false;
  #isGone = false;
  #isClosing = false;

  constructor(pacing: Pacing, listener: DeliveryListener) {
    this.#pacing = pacing;
    this.#listener = listener;
  }

  get size(): number {
    return this.#ready.length + this.#paused.size + this.#inFlight.size;
  }

  /** Why it would take no more, if so. */
  get objection(): string | undefined {
    return this.#isGone ? GONE : this.size >= MAX_QUEUED ? `${MAX_QUEUED} are waiting already` : undefined;
  }

  add(webhook: Webhook): Promise<Fate> {
    return new Promise((end) => {
      const delivery = { webhook, end, attempts: 0 };
      if (this.objection) return this.#drop(delivery, this.objection, 'left');
      this.#ready.push(delivery);
      // Sent in the next turn, since the request that crossed the threshold may be waiting for this to return.
      setImmediate(() => this.#sendReady());
    });
  }

  /** Gives each webhook one more attempt, for as long as `graceMs` allows. */
  async close(graceMs: number): Promise<void> {
    this.#isClosing = true;
    for (const delivery of this.#paused.keys()) this.#resume(delivery);
    this.#sendReady();
    const cancel = this.#pacing.scheduler.after(graceMs, () => {
      this.#leaveWaiting(STOPPING);
      for (const attempt of this.#inFlight.keys()) attempt.abort(new Error(STOPPING));
    });
    while (this.#inFlight.size > 0) await Promise.all(this.#inFlight.values());
    cancel();
    this.#leaveWaiting(STOPPING);
  }

  #sendReady(): void {
    if (this.#isGone) this.#leaveWaiting(GONE);
    while (this.#holds === 0 && this.#inFlight.size < MAX_IN_FLIGHT && this.#ready.length > 0) {
      const attempt = new AbortController();
      this.#inFlight.set(attempt, this.#send(this.#ready.shift()!, attempt));
    }
  }

  async #send(delivery: PendingWebhook, attempt: AbortController): Promise<void> {
    const giveUp = (): void => attempt.abort(new Error(`no answer in ${TIMEOUT_MS} ms`));
    const cancel = this.#pacing.scheduler.after(TIMEOUT_MS, giveUp, IN_BACKGROUND);
    const failure = await post(delivery.webhook, attempt.signal);
    cancel();
    this.#inFlight.delete(attempt);
    if (failure) this.#retry(delivery, failure);
    else {
      this.#listener.delivered(delivery.webhook);
      delivery.end('finished');
    }
    this.#isFailing = failure !== undefined;
    this.#sendReady();
  }

  #retry(delivery: PendingWebhook, { problem, isGone, retryAfterMs }: FailedAttempt): void {
    const { scheduler, random } = this.#pacing;
    this.#listener.failed(delivery.webhook, problem, !this.#isFailing);
    this.#isGone ||= isGone === true;
    if (retryAfterMs) this.#hold(retryAfterMs + random() * FIRST_RETRY_MS);
    if (isGone || ++delivery.attempts === MAX_ATTEMPTS) this.#drop(delivery, isGone ? GONE : problem, 'finished');
    else if (this.#isClosing) this.#drop(delivery, problem, 'left');
    else {
      const delayMs = FIRST_RETRY_MS * 2 ** (delivery.attempts - 1) * (0.5 + random());
      const cancel = scheduler.after(delayMs, () => this.#resume(delivery), IN_BACKGROUND);
      this.#paused.set(delivery, cancel);
    }
  }

  #hold(forMs: number): void {
    const lift = (): void => {
      this.#holds--;
      this.#sendReady();
    };
    this.#holds++;
    this.#pacing.scheduler.after(forMs, lift, IN_BACKGROUND);
  }

  #resume(delivery: PendingWebhook): void {
    this.#paused.get(delivery)!();
    this.#paused.delete(delivery);
    this.#ready.push(delivery);
    this.#sendReady();
  }

  #leaveWaiting(why: string): void {
    for (const cancel of this.#paused.values()) cancel();
    for (const delivery of [...this.#ready.splice(0), ...this.#paused.keys()]) this.#drop(delivery, why, 'left');
    this.#paused.clear();
  }

  #drop({ webhook, end }: PendingWebhook, why: string, fate: Fate): void {
    this.#listener.dropped(webhook, why);
    end(fate);
  }
}
