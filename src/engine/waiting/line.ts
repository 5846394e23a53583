import type { Charge } from '../../stores/command.js';
import { Verdict } from '../../stores/decision.js';
import { Backlog, certainWaitOf } from './forecast.js';

/** The most calls that ask the store together. */
const MAX_STRIDE = 64;
/** A refund or a reset elsewhere can shorten a wait, so a line never sleeps for longer. */
const MAX_SLEEP_MS = 1000;
/** Nobody can tell when a concurrency slot will be released. */
const SLOT_POLL_MS = 20;

/** The engine, as a line needs it. */
export interface Counter {
  now(): number;
  consume(charges: readonly Charge[]): Verdict | Promise<Verdict>;
  peek(charges: readonly Charge[]): Promise<Verdict>;
  undo(verdict: Verdict): Promise<void>;
}

export interface Waiter {
  readonly charges: readonly Charge[];
  readonly deadline: number;
  readonly maxQueue: number;
  readonly resolve: (verdict: Verdict) => void;
  readonly reject: (error: unknown) => void;
}

const areAlike = (a: Waiter, b: Waiter): boolean =>
  a.charges.every(
    ({ cost, policy }, i) => cost === b.charges[i]!.cost && policy.signature === b.charges[i]!.policy.signature,
  );

/** The calls that wait for the same keys. Only its front asks the store to be admitted. */
export class Line {
  readonly #counter: Counter;
  /** In order of arrival. */
  readonly #waiters = new Set<Waiter>();
  /** Those at the back who are not yet known to have a place, and a chance to make their deadline. */
  readonly #newcomers = new Set<Waiter>();
  /** Of everyone else. */
  readonly #backlog = new Backlog();
  /** No deadline is before this. */
  #firstDeadline = Infinity;
  #wake: (() => void) | undefined;

  constructor(counter: Counter, onEmpty: () => void) {
    this.#counter = counter;
    queueMicrotask(() => this.#serve(onEmpty));
  }

  join(waiter: Waiter): void {
    this.#waiters.add(waiter);
    this.#newcomers.add(waiter);
    this.#wake?.();
  }

  abandon(waiter: Waiter, reason: unknown): void {
    this.#remove(waiter);
    waiter.reject(reason);
    this.#wake?.();
  }

  async #serve(onEmpty: () => void): Promise<void> {
    try {
      for (let stride = MAX_STRIDE; this.#waiters.size > 0; ) {
        const refusal = await this.#tryFront(stride);
        stride = refusal ? 1 : Math.min(2 * stride, MAX_STRIDE);
        if (refusal) await this.#holdUntilDue(refusal);
      }
    } catch (error) {
      for (const waiter of this.#waiters) waiter.reject(error);
    }
    onEmpty();
  }

  /** Alike calls cannot overtake each other, so they may ask together. Returns the refusal to wait out, if any. */
  async #tryFront(stride: number): Promise<Verdict | undefined> {
    const front: Waiter[] = [];
    for (const waiter of this.#waiters) {
      if (front.length === stride || (front[0] && !areAlike(front[0], waiter))) break;
      front.push(waiter);
    }
    const verdicts = await Promise.all(front.map((waiter) => this.#counter.consume(waiter.charges)));
    const now = this.#counter.now();
    const abandoned = verdicts.filter((verdict, i) => verdict.allowed && !this.#waiters.has(front[i]!));
    let refusal: Verdict | undefined;
    for (const [i, verdict] of verdicts.entries()) {
      const waiter = front[i]!;
      const mayWait = verdict.reason === 'limit' && now + Math.max(1, certainWaitOf(verdict)) <= waiter.deadline;
      if (mayWait && this.#waiters.has(waiter)) refusal ??= verdict;
      else this.#answer(waiter, verdict);
    }
    if (abandoned.length === 0) return refusal;
    await Promise.all(abandoned.map((verdict) => this.#counter.undo(verdict)));
    return undefined;
  }

  /** Returns when the front should ask again. Until then nothing is charged, so forecasts hold. */
  async #holdUntilDue(refusal: Verdict): Promise<void> {
    const [head] = this.#waiters;
    let isDue = false;
    const timer = setTimeout(
      () => {
        isDue = true;
        this.#wake?.();
      },
      Math.min(certainWaitOf(refusal) || SLOT_POLL_MS, MAX_SLEEP_MS),
    );
    this.#turnAwayLate(refusal);
    do {
      if (this.#newcomers.size > 0) await this.#vetNewcomers();
      else if (this.#waiters.has(head!)) await new Promise<void>((wake) => (this.#wake = wake));
    } while (!isDue && this.#waiters.has(head!));
    clearTimeout(timer);
  }

  async #vetNewcomers(): Promise<void> {
    // Those who are turned away leave the backlog as it was, so a flood of them shares one forecast.
    let last: { waiter: Waiter; forecast: Verdict } | undefined;
    for (const waiter of [...this.#newcomers]) {
      if (this.#waiters.size - this.#newcomers.size >= waiter.maxQueue) {
        this.#answer(waiter, Verdict.unanswered(waiter.charges, 'overloaded'));
        continue;
      }
      if (!last || !areAlike(last.waiter, waiter)) {
        last = { waiter, forecast: await this.#backlog.forecast(waiter.charges, this.#counter.peek) };
      }
      if (this.#counter.now() + certainWaitOf(last.forecast) > waiter.deadline) {
        this.#answer(waiter, new Verdict(waiter.charges, last.forecast.limits, 'limit'));
      } else if (this.#newcomers.delete(waiter)) {
        this.#backlog.add(waiter.charges, 1);
        this.#firstDeadline = Math.min(this.#firstDeadline, waiter.deadline);
        last = undefined;
      }
    }
  }

  /** Other processes may have taken what the forecast counted on. */
  #turnAwayLate(refusal: Verdict): void {
    const nextTryAt = this.#counter.now() + Math.max(1, certainWaitOf(refusal));
    if (this.#firstDeadline >= nextTryAt) return;
    this.#firstDeadline = Infinity;
    for (const waiter of this.#waiters) {
      if (waiter.deadline < nextTryAt && !this.#newcomers.has(waiter)) this.#answer(waiter, refusal);
      else this.#firstDeadline = Math.min(this.#firstDeadline, waiter.deadline);
    }
  }

  #answer(waiter: Waiter, verdict: Verdict): void {
    this.#remove(waiter);
    waiter.resolve(verdict);
  }

  #remove(waiter: Waiter): void {
    if (this.#waiters.delete(waiter) && !this.#newcomers.delete(waiter)) this.#backlog.add(waiter.charges, -1);
  }
}
