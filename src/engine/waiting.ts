import { type Charge, recordId } from '../stores/command.js';
import { Reading, Verdict } from '../stores/decision.js';

export interface WaitOptions {
  readonly maxWaitMs: number;
  /** The most calls that may wait for the same keys. */
  readonly maxQueue: number;
  readonly signal?: AbortSignal | undefined;
}

export const DEFAULT_MAX_QUEUE = 10_000;
const MAX_WAITERS = 100_000;
/** How many alike calls are tried together at first. */
const FIRST_STRIDE = 64;
/** A refund or a reset elsewhere can shorten a wait, so a line never sleeps for longer. */
const MAX_SLEEP_MS = 1000;
/** Nobody can tell when a concurrency slot will be released. */
const SLOT_POLL_MS = 20;

/** The engine, as a line needs it. */
export interface Counter {
  now(): number;
  consume(charges: readonly Charge[]): Verdict | Promise<Verdict>;
  peek(charges: readonly Charge[]): Promise<Verdict>;
  /** Counts a final refusal toward bans. */
  refuse(charges: readonly Charge[]): Promise<Verdict>;
  undo(verdict: Verdict): Promise<void>;
}

interface Waiter {
  readonly charges: readonly Charge[];
  /** The same without bans, since a try that leads to a wait is no refusal. */
  readonly tries: readonly Charge[];
  readonly deadline: number;
  readonly maxQueue: number;
  /** Whether it is known to have a place in the line, and a chance to make its deadline. */
  isVetted: boolean;
  readonly resolve: (verdict: Verdict | Promise<Verdict>) => void;
  readonly reject: (error: unknown) => void;
}

/** Holds calls in order, in one line for each set of keys. */
export class WaitingRoom {
  readonly #counter: Counter;
  readonly #lines = new Map<string, Line>();
  #waiters = 0;

  constructor(counter: Counter) {
    this.#counter = counter;
  }

  async wait(charges: readonly Charge[], { maxWaitMs, maxQueue, signal }: WaitOptions): Promise<Verdict> {
    signal?.throwIfAborted();
    if (this.#waiters >= MAX_WAITERS) return Verdict.unanswered(charges, 'overloaded');
    const deadline = this.#counter.now() + maxWaitMs;
    const tries = charges.map((charge) =>
      charge.policy.ban ? { ...charge, policy: charge.policy.with({ ban: undefined }) } : charge,
    );
    const id = JSON.stringify(charges.map(recordId));
    const line = this.#lines.get(id) ?? new Line(this.#counter, () => this.#lines.delete(id));
    this.#lines.set(id, line);
    let leave = (): void => {};
    this.#waiters++;
    try {
      return await new Promise<Verdict>((resolve, reject) => {
        const waiter = { charges, tries, deadline, maxQueue, isVetted: false, resolve, reject };
        leave = () => line.abandon(waiter, signal!.reason);
        signal?.addEventListener('abort', leave);
        line.join(waiter);
      });
    } finally {
      this.#waiters--;
      signal?.removeEventListener('abort', leave);
    }
  }
}

const areAlike = (a: Waiter, b: Waiter): boolean =>
  a.tries.every(
    ({ cost, policy }, i) => cost === b.tries[i]!.cost && policy.signature === b.tries[i]!.policy.signature,
  );

/** The calls that wait for the same keys. Only its front asks the store to be admitted. */
class Line {
  readonly #counter: Counter;
  readonly #waiters = new Set<Waiter>();
  #wake: (() => void) | undefined;

  constructor(counter: Counter, onEmpty: () => void) {
    this.#counter = counter;
    queueMicrotask(() => this.#serve(onEmpty));
  }

  join(waiter: Waiter): void {
    this.#waiters.add(waiter);
    this.#wake?.();
  }

  abandon(waiter: Waiter, reason: unknown): void {
    if (!this.#waiters.delete(waiter)) return;
    waiter.reject(reason);
    this.#wake?.();
  }

  async #serve(onEmpty: () => void): Promise<void> {
    try {
      for (let stride = FIRST_STRIDE; this.#waiters.size > 0; ) {
        const refusal = await this.#tryFront(stride);
        stride = refusal ? 1 : Math.min(2 * stride, FIRST_STRIDE);
        if (refusal) await this.#holdUntilDue(refusal);
      }
    } catch (error) {
      for (const waiter of this.#waiters) waiter.reject(error);
    }
    onEmpty();
  }

  /** Alike calls cannot overtake each other, so they may ask together. Returns the first refusal. */
  async #tryFront(stride: number): Promise<Verdict | undefined> {
    const front: Waiter[] = [];
    for (const waiter of this.#waiters) {
      if (front.length === stride || (front[0] && !areAlike(front[0], waiter))) break;
      front.push(waiter);
    }
    const verdicts = await Promise.all(front.map((waiter) => this.#counter.consume(waiter.tries)));
    let refusal: Verdict | undefined;
    for (const [i, verdict] of verdicts.entries()) {
      const waiter = front[i]!;
      if (!this.#waiters.has(waiter)) {
        if (verdict.allowed) await this.#counter.undo(verdict);
      } else if (verdict.reason !== 'limit') this.#answer(waiter, verdict);
      else if (this.#counter.now() + Math.max(1, certainWaitOf(verdict)) > waiter.deadline)
        this.#refuse(waiter, verdict);
      else refusal ??= verdict;
    }
    return refusal;
  }

  async #holdUntilDue(refusal: Verdict): Promise<void> {
    const [head] = this.#waiters;
    const sleepMs = Math.min(certainWaitOf(refusal) || SLOT_POLL_MS, MAX_SLEEP_MS);
    let isDue = false;
    const timer = setTimeout(() => {
      isDue = true;
      this.#wake?.();
    }, sleepMs);
    while (!isDue && head && this.#waiters.has(head)) {
      if (await this.#vet(refusal)) continue;
      if (!isDue && this.#waiters.has(head)) await new Promise<void>((wake) => (this.#wake = wake));
    }
    clearTimeout(timer);
  }

  /** Turns away those who find the line full or cannot make their deadline. Returns whether there were newcomers. */
  async #vet(refusal: Verdict): Promise<boolean> {
    const now = this.#counter.now();
    const ahead = new Map<string, number>();
    const forecasts = new Map<string, Promise<Verdict>>();
    const waiters = [...this.#waiters];
    const hasNewcomers = waiters.some((waiter) => !waiter.isVetted);
    let place = 0;
    for (const waiter of waiters) {
      if (waiter.deadline <= now) this.#refuse(waiter, refusal);
      else if (!waiter.isVetted && place >= waiter.maxQueue)
        this.#answer(waiter, Verdict.unanswered(waiter.charges, 'overloaded'));
      else if (!waiter.isVetted) {
        const id = waiter.tries.map(({ cost, policy }) => `${place} ${cost} ${policy.signature}`).join();
        if (!forecasts.has(id)) forecasts.set(id, this.#forecast(waiter, ahead));
        const forecast = await forecasts.get(id)!;
        if (now + certainWaitOf(forecast) > waiter.deadline) this.#refuse(waiter, forecast);
      }
      waiter.isVetted = true;
      if (!hasNewcomers || !this.#waiters.has(waiter)) continue;
      place++;
      for (const [i, { policy, cost }] of waiter.tries.entries()) {
        for (const { id } of policy.limits) ahead.set(`${i} ${id}`, (ahead.get(`${i} ${id}`) ?? 0) + cost);
      }
    }
    return hasNewcomers;
  }

  // Each whole quota that is ahead takes one more window. The store knows how long the rest takes.
  async #forecast({ tries }: Waiter, ahead: ReadonlyMap<string, number>): Promise<Verdict> {
    const windows: number[] = [];
    const rests = tries.flatMap(({ policy, key, cost }, i) =>
      policy.limits.map((limit) => {
        const total = cost + (ahead.get(`${i} ${limit.id}`) ?? 0);
        windows.push(limit.isHeld || cost > limit.quota ? 0 : Math.floor((total - 1) / limit.quota));
        return { policy: policy.with({ limits: [limit] }), key, cost: total - windows.at(-1)! * limit.quota };
      }),
    );
    const { limits } = await this.#counter.peek(rests);
    const readings = Verdict.readEach(tries, (limit, i) => {
      const { remaining, retryAfterMs, resetAfterMs } = limits[i]!;
      const waitMs = retryAfterMs + windows[i]! * limit.windowMs;
      return new Reading(limit, remaining, waitMs, Math.max(resetAfterMs, waitMs < Infinity ? waitMs : 0));
    });
    return new Verdict(tries, readings, 'limit');
  }

  #refuse(waiter: Waiter, verdict: Verdict): void {
    if (!this.#waiters.delete(waiter)) return;
    if (!waiter.charges.some(({ policy }) => policy.ban)) waiter.resolve(verdict);
    else
      waiter.resolve(this.#counter.refuse(waiter.charges).then((last) => (last.reason === 'blocked' ? last : verdict)));
  }

  #answer(waiter: Waiter, verdict: Verdict): void {
    this.#waiters.delete(waiter);
    waiter.resolve(verdict);
  }
}

/** The part of a refusal's wait that no release of a slot can shorten. */
function certainWaitOf({ charges, limits }: Verdict): number {
  const meters = charges.flatMap(({ policy }) => policy.limits);
  return Math.max(
    ...limits.map(({ retryAfterMs }, i) => (meters[i]!.isHeld && retryAfterMs < Infinity ? 0 : retryAfterMs)),
  );
}
