import { Heap, type HeapNode } from '../../common/heap.js';
import type { Charge } from '../../model/charge.js';
import { EngineDecision } from '../../model/decision.js';
import type { FairOrder, Flow } from './fair-order.js';
import { type Backlog, certainWaitOf, heldUp } from './forecast.js';
import type { Waiter } from './waiter.js';

/** The most calls that ask the store for a forecast together. */
const MAX_FORECASTS = 512;

/** What holds a queue up. */
export interface Hold {
  readonly front: Waiter;
  readonly refusal: EngineDecision;
  /** Nobody behind the front can be admitted before this. */
  readonly until: number;
}

interface QueueHooks {
  now(): number;
  peek(charges: readonly Charge[]): Promise<EngineDecision>;
  refuse(waiter: Waiter, refusal: EngineDecision): void;
}

/** Decides who may stay in a queue that is held up: those who have a place, and a chance to make their deadline. */
export class Places {
  readonly #order: FairOrder;
  readonly #queue: QueueHooks;
  /** The waiters who have not been looked at, in order of arrival. */
  readonly #newcomers = new Set<Waiter>();
  readonly #placed = new Map<Waiter, HeapNode<Waiter>>();
  readonly #deadlines = new Heap<Waiter>((a, b) => a.deadline - b.deadline);
  #forecastCount = 1;

  constructor(order: FairOrder, queue: QueueHooks) {
    this.#order = order;
    this.#queue = queue;
  }

  get hasNewcomers(): boolean {
    return this.#newcomers.size > 0;
  }

  get firstDeadline(): number {
    return this.#deadlines.first?.deadline ?? Infinity;
  }

  add(waiter: Waiter): void {
    this.#newcomers.add(waiter);
  }

  /** Call it before the waiter leaves the order. */
  remove(waiter: Waiter): void {
    this.#newcomers.delete(waiter);
    const deadline = this.#placed.get(waiter);
    if (!deadline) return;
    this.#placed.delete(waiter);
    this.#deadlines.remove(deadline);
    this.#order.flowOf(waiter)!.backlog.add(waiter.charges, -1);
  }

  /** A forecast is only the least wait: other clients and other processes may take what it counted on. */
  refuseLate(hold: Hold): void {
    for (let late = this.#deadlines.first; late && late.deadline < hold.until; late = this.#deadlines.first) {
      this.#refuseHeldUp(late, hold);
    }
  }

  /** Looks at some of the newcomers. Slots alone allow no forecast. */
  async placeNewcomers(hold: Hold): Promise<void> {
    if (!hold.front.charges.every(({ policy }) => policy.limits.every(({ isHeld }) => isHeld)))
      return this.#placeByForecast(hold);
    for (const waiter of this.#newcomers) this.#place(waiter, hold);
  }

  /** Each forecast assumes that its client's earlier calls stay. After one that does not, the rest are out of date. */
  async #placeByForecast(hold: Hold): Promise<void> {
    const group: Waiter[] = [];
    for (const waiter of this.#newcomers) if (group.push(waiter) === this.#forecastCount) break;
    const backlogs = new Map<Flow, Backlog>();
    const forecasts = await Promise.all(
      group.map((waiter) => {
        const flow = this.#order.flowOf(waiter)!;
        const backlog = backlogs.get(flow) ?? flow.backlog.copy();
        const forecast = backlog.forecast(waiter.charges, this.#queue.peek);
        backlogs.set(flow, backlog);
        backlog.add(waiter.charges, 1);
        return forecast;
      }),
    );
    const outdated = new Set<Flow>();
    for (const [i, first] of group.entries()) {
      const flow = this.#order.flowOf(first);
      if (!flow || outdated.has(flow)) continue;
      // Waiters just like one that is refused would get the same forecast, so a flood of them needs no more.
      for (let waiter: Waiter | undefined = first; waiter?.costsTheSameAs(first); ) {
        const next: Waiter | undefined = waiter.newer;
        if (this.#place(waiter, hold, forecasts[i]!)) break;
        outdated.add(flow);
        waiter = next;
      }
    }
    this.#forecastCount = Math.min(outdated.size > 0 ? 2 * outdated.size - 1 : 4 * this.#forecastCount, MAX_FORECASTS);
  }

  /** Returns whether the newcomer stays. */
  #place(waiter: Waiter, hold: Hold, forecast?: EngineDecision): boolean {
    if (!this.#newcomers.has(waiter)) return this.#placed.has(waiter);
    const { charges, deadline, maxQueue } = waiter;
    const isFull = this.#placed.size >= maxQueue;
    if (isFull && this.#order.victimFor(waiter) === waiter) this.#shed(waiter);
    else if (forecast && this.#queue.now() + certainWaitOf(forecast) > deadline)
      this.#queue.refuse(waiter, new EngineDecision(charges, forecast.limits, 'limit'));
    // A newcomer that has gone to the front may have room.
    else if (hold.until > deadline && this.#order.front!.waiter === hold.front) this.#refuseHeldUp(waiter, hold);
    else if (isFull) this.#makeRoomFor(waiter);
    if (!this.#newcomers.delete(waiter)) return false;
    this.#order.flowOf(waiter)!.backlog.add(charges, 1);
    this.#placed.set(waiter, this.#deadlines.add(waiter));
    waiter.onHeld?.();
    return true;
  }

  #makeRoomFor(waiter: Waiter): void {
    const placed = this.#placed.size;
    while (this.#placed.size === placed && this.#newcomers.has(waiter)) this.#shed(this.#order.victimFor(waiter));
  }

  #shed(waiter: Waiter): void {
    this.#queue.refuse(waiter, EngineDecision.unanswered(waiter.charges, 'overloaded'));
  }

  #refuseHeldUp(waiter: Waiter, { refusal, until }: Hold): void {
    if (refusal.reason === 'overloaded') this.#shed(waiter);
    else this.#queue.refuse(waiter, heldUp(waiter.charges, Math.max(1, until - this.#queue.now())));
  }
}
