import { LRUCache } from 'lru-cache';
import type { Meter } from '../algorithms/limit.js';
import type { Engine } from '../engine/engine.js';
import type { Policy } from '../model/policy.js';
import type { ThresholdEvent, WatchedCharge } from '../model/thresholds.js';
import { CLAIM_MS, claimJob } from './claims.js';
import { MAX_QUEUED } from './outbox.js';
import { PlanNotes } from './plan-notes.js';
import { Search } from './search.js';
import { WebhookSender } from './sender.js';
import { identityOf, type Notify, webhookFor } from './webhook.js';

/** The process whose call crossed a threshold has this long to claim it first, and so to send that call's figures. */
const HEAD_START_MS = 1000;
const MAX_REMEMBERED = 100_000;
/** How many a search may find before it waits for their claims. */
const FOUND_AT_ONCE = 1000;
/** A webhook counts as sent for this long after its period, since clocks differ. */
const CLOCK_SKEW_MS = 300_000;

interface Notifying {
  readonly notify?: Notify | undefined;
  readonly shadow: boolean;
}

/**
 * Sees that each threshold's webhook is sent by one process on the store, and by another if that one dies first. A
 * webhook is owed while a count stands past its threshold and the store has no word of its delivery. One notifier
 * serves a process across reloads.
 */
export class Notifier {
  readonly #engine: Engine;
  readonly #sender: WebhookSender;
  readonly #notes: PlanNotes;
  readonly #search: Search;
  /** For each webhook, until when the store need not be asked about it. It takes its room when it is made. */
  #known: LRUCache<string, number> | undefined;
  /** By webhook: the claims that can wait, and the steps that the store has failed. */
  readonly #deferred = new Map<string, () => Promise<void>>();
  readonly #claiming = new Set<Promise<unknown>>();
  readonly #delivering = new Set<Promise<unknown>>();
  #cancelTimer: (() => void) | undefined;
  #isClosing = false;
  #hasLeftAny = false;

  /** `onError` hears when a URL starts to fail, and of each webhook that is dropped. It must not throw. */
  constructor(engine: Engine, onError: (error: Error) => void) {
    this.#engine = engine;
    this.#sender = new WebhookSender(onError, engine.store.scheduler);
    this.#notes = new PlanNotes(engine.store);
    this.#search = new Search(engine, this.#notes, async () => {
      if (this.#deferred.size >= FOUND_AT_ONCE) await this.#runDeferred();
    });
  }

  get counts(): WebhookSender['counts'] {
    return this.#sender.counts;
  }

  /** Call it whenever rules come into force. */
  follow(rules: Iterable<{ policy: Policy; plans: { allLimits: readonly Meter[] } }>): void {
    const onePerCount = (limits: readonly Meter[]) => [...new Map(limits.map((limit) => [limit.id, limit])).values()];
    const notifying = [...rules].filter(({ policy }) => policy.thresholds);
    this.#sender.forgetIdle();
    this.#search.follow(notifying.map(({ policy, plans }) => policy.with({ limits: onePerCount(plans.allLimits) })));
  }

  charging(charge: WatchedCharge): void {
    this.#notes.write(charge);
  }

  crossed(event: ThresholdEvent, rule: Notifying): void {
    if (!this.#isClosing) void this.#claim(identityOf(event), event, rule);
  }

  passed(event: ThresholdEvent, rule: Notifying): void {
    const identity = identityOf(event);
    if (this.#isKnown(identity) || this.#deferred.has(identity) || this.#deferred.size >= MAX_QUEUED) return;
    if (this.#sender.hasRoomFor(rule.notify!.url)) this.#defer(identity, () => this.#claim(identity, event, rule));
  }

  /** Makes a last attempt at each webhook, and leaves the rest to other processes. */
  async close(): Promise<void> {
    await this.#search.stop();
    await this.#runDeferred();
    this.#isClosing = true;
    await Promise.all(this.#claiming);
    await this.#sender.close();
    await Promise.all(this.#delivering);
    if (this.#hasLeftAny) await this.#search.hurry();
  }

  #isKnown(identity: string): boolean {
    return this.#engine.store.now() < (this.#known?.get(identity) ?? 0);
  }

  async #claim(identity: string, event: ThresholdEvent, rule: Notifying): Promise<void> {
    if (this.#isKnown(identity)) return;
    this.#known ??= new LRUCache({ max: MAX_REMEMBERED });
    const known = this.#known.set(identity, Infinity);
    const { store } = this.#engine;
    const webhook = webhookFor(event, rule.notify!, rule.shadow);
    const claiming = claimJob(this.#engine, webhook.id).then((claim) => {
      if (claim === 'done') return;
      if (claim === 'taken') return void known.set(identity, store.now() + CLAIM_MS);
      if (claim === 'unknown') {
        known.delete(identity);
        if (this.#deferred.size < MAX_QUEUED) this.#defer(identity, () => this.#claim(identity, event, rule));
        return;
      }
      // The claim is kept until the store has heard, or another process would send the webhook again.
      const finish = async (): Promise<void> => {
        const isNoted = await claim.finish(Math.max(0, event.resetAt - store.now()) + CLOCK_SKEW_MS);
        if (isNoted || this.#isClosing) await claim.release();
        else this.#defer(identity, finish);
      };
      const leave = (): Promise<void> => {
        this.#hasLeftAny = true;
        known.delete(identity);
        return claim.release();
      };
      const delivery = this.#sender.send(webhook).then((fate) => (fate === 'finished' ? finish() : leave()));
      keepWhilePending(this.#delivering, delivery);
    });
    await keepWhilePending(this.#claiming, claiming);
  }

  #defer(identity: string, step: () => Promise<void>): void {
    if (this.#isClosing) return;
    this.#deferred.set(identity, step);
    const { scheduler } = this.#engine.store;
    this.#cancelTimer ??= scheduler.after(HEAD_START_MS, () => this.#runDeferred(), { background: true });
  }

  async #runDeferred(): Promise<void> {
    this.#cancelTimer?.();
    this.#cancelTimer = undefined;
    const steps = [...this.#deferred.values()];
    this.#deferred.clear();
    await Promise.all(steps.map((step) => step()));
  }
}

function keepWhilePending(pending: Set<Promise<unknown>>, work: Promise<unknown>): Promise<unknown> {
  pending.add(work);
  return work.finally(() => pending.delete(work));
}
