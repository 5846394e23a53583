import type { RuleCharge } from '../rules/types.js';
import { recordId } from '../stores/command.js';
import type { MemoryBackend } from '../stores/memory/index.js';
import type { Schedule } from './schedule.js';

/** A concurrency slot may be freed at any moment. */
const SLOT_POLL_MS = 20;

interface Waiter {
  readonly charges: readonly RuleCharge[];
  readonly deadline: number;
  readonly onTurn: () => void;
}

/** Holds the requests of `delay` rules in order, as the engine's waiting room does, but by the log's clock. */
export class Queues {
  readonly #store: MemoryBackend;
  readonly #schedule: Schedule;
  readonly #queues = new Map<string, Waiter[]>();

  constructor(store: MemoryBackend, schedule: Schedule) {
    this.#store = store;
    this.#schedule = schedule;
  }

  /** Calls `onTurn` once the charges fit, or cannot in time. Returns false, and never calls it, if the queue is full. */
  join(charges: readonly RuleCharge[], onTurn: () => void): boolean {
    const id = JSON.stringify(charges.map(recordId));
    const queue = this.#queues.get(id) ?? [];
    if (charges.some(({ rule }) => queue.length >= rule.maxQueue)) return false;
    const deadline = this.#schedule.now + Math.min(...charges.map(({ rule }) => rule.maxWaitMs));
    if (queue.push({ charges, deadline, onTurn }) === 1) this.#serve(id, queue);
    return true;
  }

  #serve(id: string, queue: Waiter[]): void {
    for (let front = queue[0]; front; front = queue[0]) {
      const { reason, retryAfterMs } = this.#store.runSync('peek', front.charges);
      const holdsSlots = front.charges.some(({ policy }) => policy.holdsSlots);
      const waitMs = holdsSlots ? Math.min(retryAfterMs, SLOT_POLL_MS) : retryAfterMs;
      if (reason === 'limit' && this.#schedule.now + waitMs <= front.deadline) {
        this.#queues.set(id, queue);
        this.#schedule.after(waitMs, () => this.#serve(id, queue));
        return;
      }
      queue.shift();
      front.onTurn();
    }
    this.#queues.delete(id);
  }
}
