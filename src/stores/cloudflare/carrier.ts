import { withDeadline } from '../../common/deadline.js';
import { wireKey } from '../../model/keys.js';
import { outcomeOf } from '../records/whole-records.js';
import type { Call } from '../remote/batch.js';
import type { Health } from '../remote/health.js';
import type { Carrier } from '../remote/remote-backend.js';
import { decodeDecisions, encodeCalls } from './messages.js';

/** Any call may be the one that has to start its object. */
const MIN_TIMEOUT_MS = 1000;

/** What the store uses of a `DurableObjectNamespace`. */
export interface ObjectNamespace {
  idFromName(name: string): unknown;
  get(id: unknown): {
    fetch(url: string, init: { method: string; body: string }): Promise<{ ok: boolean; text(): Promise<string> }>;
  };
}

/**
 * Takes calls to their keys' objects. A Worker's requests may have no timer and no I/O in common, so a batch holds only the
 * calls of one turn, which are all one request's. There is no breaker, since each object fails alone.
 */
export class ObjectCarrier implements Carrier {
  readonly #namespace: ObjectNamespace;
  readonly #prefix: string;
  readonly #health: Health;
  readonly #batches = new Map<string, Call[]>();

  constructor(namespace: ObjectNamespace, prefix: string, health: Health) {
    this.#namespace = namespace;
    this.#prefix = prefix;
    this.#health = health;
  }

  submit(call: Call): void {
    const { key } = call.charges[0]!;
    if (this.#batches.get(key)?.push(call)) return;
    this.#batches.set(key, [call]);
    queueMicrotask(() => this.#send(key));
  }

  /** There is no connection to close, so the calls under way end by themselves. */
  async drain(): Promise<void> {}

  async #send(key: string): Promise<void> {
    const calls = this.#batches.get(key)!;
    this.#batches.delete(key);
    const timeoutMs = calls.reduce((least, call) => Math.min(least, call.timeoutMs), Infinity);
    const sentAt = performance.now();
    try {
      const reply = await withDeadline(Math.max(timeoutMs, MIN_TIMEOUT_MS), () => this.#ask(key, calls));
      for (const [i, decision] of decodeDecisions(reply, calls).entries())
        calls[i]!.answer(outcomeOf(decision, this.#health));
      this.#health.observers.batch(calls.length, performance.now() - sentAt);
    } catch (cause) {
      const error = this.#health.callFailure(cause);
      for (const call of calls) call.answer(error);
    }
  }

  // A batch is never sent again, since it may have been applied.
  async #ask(key: string, calls: readonly Call[]): Promise<string> {
    const object = this.#namespace.get(this.#namespace.idFromName(this.#prefix + wireKey(key)));
    const response = await object.fetch('http://sluicegate/', {
      method: 'POST',
      body: encodeCalls(this.#prefix, calls),
    });
    const text = await response.text();
    if (response.ok && text.startsWith('[')) return text;
    throw new Error('the reply is not from a RateLimitObject. Check the class_name of the binding.');
  }
}
