import type { Scheduler } from '../../common/scheduler.js';
import type { Charge } from '../../model/charge.js';
import type { EngineDecision } from '../../model/decision.js';
import type { Contention } from './contention.js';
import { FairOrder } from './fair-order.js';
import { certainWaitOf } from './forecast.js';
import { type Hold, Places } from './places.js';
import type { Waiter } from './waiter.js';

/** The most calls that ask the store together. */
const MAX_BATCH = 64;
/** A refund or a reset elsewhere can shorten a wait, so a queue never sleeps for longer. */
const MAX_SLEEP_MS = 1000;
/** Nobody can tell when another process will release a concurrency slot. */
const SLOT_POLL_MS = 20;

/** The engine, as a queue needs it. */
export interface Admitter {
  readonly scheduler: Scheduler;
  now(): number;
  consume(charges: readonly Charge[]): EngineDecision | Promise<EngineDecision>;
  peek(charges: readonly Charge[]): Promise<EngineDecision>;
  undo(decision: EngineDecision): Promise<void>;
}

interface QueueOptions {
  readonly admitter: Admitter;
  /** One for each of a waiter's charges. */
  readonly records: readonly Contention[];
  onLeave(): void;
  onEmpty(): void;
}

/** An adaptive limit says `overloaded` until a slot is free. A store that says so is not to be asked again. */
const canBeWaitedOut = ({ reason, source }: EngineDecision): boolean =>
  reason === 'limit' || (reason === 'overloaded' && source !== 'fallback');

/**
 * The calls that wait for the same keys under the same limits.
 *
 * A Cloudflare Worker drops a request's timers and I/O when it ends, and ends a request that has none. So a queue has
 * no task of its own. One waiter, the leader, does the work until it is answered, and every waiter keeps a timer.
 */
export class Queue {
  readonly #options: QueueOptions;
  readonly #admitter: Admitter;
  readonly #order: FairOrder;
  readonly #places: Places;
  #leader: Waiter | undefined;
  /** Goes up for as long as the leader lives. */
  #heartbeat = 0;
  /** The last refusal, until it has been waited out. */
  #hold: Hold | undefined;
  /** The records' releases when the front last asked. One may come while its refusal is on the way. */
  #releases = 0;
  #batchSize = MAX_BATCH;

  constructor(options: QueueOptions) {
    const { admitter, records } = options;
    this.#options = options;
    this.#admitter = admitter;
    this.#order = new FairOrder(records[0]!.virtualTimes);
    this.#places = new Places(this.#order, { ...admitter, refuse: (waiter, refusal) => this.#answer(waiter, refusal) });
  }

  get size(): number {
    return this.#order.size;
  }

  get front(): Waiter | undefined {
    return this.#order.front?.waiter;
  }

  /** Call it from the waiter's own request. */
  async join(waiter: Waiter): Promise<EngineDecision> {
    this.#order.add(waiter);
    this.#places.add(waiter);
    this.#leader ??= waiter;
    this.#leader.wake();
    const stopWatching = this.#watchLeader(waiter);
    // Calls that are made together ask together.
    await undefined;
    try {
      while (this.#has(waiter)) await (this.#leader === waiter ? this.#lead(waiter) : waiter.sleep());
    } catch (error) {
      this.abandon(waiter, error);
    }
    stopWatching();
    if (this.#leader === waiter) this.#handOver();
    if ('error' in waiter.outcome!) throw waiter.outcome.error;
    return waiter.outcome!.decision;
  }

  abandon(waiter: Waiter, reason: unknown): void {
    this.#remove(waiter, { error: reason });
    this.#leader?.wake();
  }

  #handOver(): void {
    this.#leader = this.front;
    if (this.#leader) this.#leader.wake();
    else this.#options.onEmpty();
  }

  #has(waiter: Waiter): boolean {
    return this.#order.flowOf(waiter) !== undefined;
  }

  #lead(leader: Waiter): Promise<void> {
    const hold = this.#hold;
    this.#hold = undefined;
    this.#heartbeat++;
    return hold ? this.#waitOut(hold, leader) : this.#askForFront();
  }

  /**
   * Has the waiter take over from a leader whose request was cut off. A long queue looks less often, so that its
   * timers stay cheap. Returns a function that stops it.
   */
  #watchLeader(waiter: Waiter): () => void {
    let cancel: () => void;
    const watch = (heartbeat: number): void => {
      const patienceMs = MAX_SLEEP_MS + 2 * waiter.charges[0]!.policy.timeoutMs + this.size;
      cancel = this.#admitter.scheduler.after(patienceMs, () => {
        if (this.#heartbeat === heartbeat && this.#has(waiter)) {
          this.#heartbeat++;
          this.#leader = waiter;
          waiter.wake();
        }
        watch(this.#heartbeat);
      });
    };
    watch(this.#heartbeat);
    return () => cancel();
  }

  /** Calls of one cost cannot overtake each other, so they may ask together. */
  async #askForFront(): Promise<void> {
    const upcoming = this.#order.upcoming(this.#batchSize);
    const end = upcoming.findIndex((waiter) => !waiter.costsTheSameAs(upcoming[0]!));
    const batch = end < 0 ? upcoming : upcoming.slice(0, end);
    this.#releases = this.#countReleases();
    const decisions = await Promise.all(batch.map((waiter) => this.#admitter.consume(waiter.charges)));
    const now = this.#admitter.now();
    const unwanted = decisions.filter((decision, i) => decision.allowed && !this.#has(batch[i]!));
    for (const [i, decision] of decisions.entries()) {
      const waiter = batch[i]!;
      const until = canBeWaitedOut(decision) ? now + Math.max(1, certainWaitOf(decision)) : Infinity;
      if (until > waiter.deadline) this.#answer(waiter, decision);
      else if (this.#has(waiter) && unwanted.length === 0) this.#hold ??= { front: waiter, refusal: decision, until };
    }
    this.#batchSize = this.#hold ? 1 : Math.min(2 * this.#batchSize, MAX_BATCH);
    if (unwanted.length > 0) await Promise.all(unwanted.map((decision) => this.#admitter.undo(decision)));
  }

  /** Returns when the front should ask again. Until then nothing is charged, so forecasts hold. */
  async #waitOut(hold: Hold, leader: Waiter): Promise<void> {
    const { front, refusal } = hold;
    if (this.front !== front) return;
    let isDue = this.#releases !== this.#countReleases();
    const wake = (): void => {
      isDue = true;
      leader.wake();
    };
    const sleeper = { waiter: front, finish: this.#order.front!.finish, wake };
    const cancels = refusal.storedResults.flatMap(({ charge, allowed }, i) =>
      allowed ? [] : this.#options.records[i]!.watch(charge.policy.signature, sleeper),
    );
    this.#places.refuseLate(hold);
    const timeLeftMs = Math.min(front.deadline, this.#places.firstDeadline) - this.#admitter.now();
    const sleepMs = certainWaitOf(refusal) || Math.max(1, Math.min(SLOT_POLL_MS, timeLeftMs));
    cancels.push(this.#admitter.scheduler.after(Math.min(sleepMs, MAX_SLEEP_MS), wake));
    try {
      // Newcomers are looked at even if the front is due already, or a busy queue would have no bound.
      do await (this.#places.hasNewcomers ? this.#places.placeNewcomers(hold) : isDue || this.#sleep(leader));
      while (!isDue && this.front === front && this.#has(leader));
    } finally {
      for (const cancel of cancels) cancel();
    }
  }

  #sleep(leader: Waiter): Promise<void> | undefined {
    return this.#has(leader) ? leader.sleep() : undefined;
  }

  #countReleases(): number {
    return this.#options.records.reduce((sum, { releases }) => sum + releases, 0);
  }

  #answer(waiter: Waiter, decision: EngineDecision): void {
    this.#remove(waiter, { decision });
  }

  #remove(waiter: Waiter, outcome: NonNullable<Waiter['outcome']>): void {
    if (!this.#has(waiter)) return;
    this.#places.remove(waiter);
    this.#order.remove(waiter, 'decision' in outcome && outcome.decision.allowed);
    waiter.outcome = outcome;
    this.#options.onLeave();
    waiter.wake();
  }
}
