import { withDeadline } from '../../common/deadline.js';
import { wireKey } from '../../model/keys.js';
import { PartialFailure } from '../../model/outcome.js';
import { outcomeOf } from '../records/whole-records.js';
import type { Call } from '../remote/batch.js';
import type { Health } from '../remote/health.js';
import type { Carrier } from '../remote/remote-backend.js';
import { decodeDecisions, encodeCalls } from './messages.js';
import type { BatchTag } from './receipts.js';

/** Any call may be the one that has to start its object. */
const MIN_TIMEOUT_MS = 1000;
/** Before each further try, after an error that Cloudflare marks as `retryable`. */
const RETRY_PAUSES_MS = [0, 50, 200];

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
      const reply = await withDeadline(Math.max(timeoutMs, MIN_TIMEOUT_MS), (signal) =>
        this.#deliver(key, calls, signal),
      );
      for (const [i, decision] of decodeDecisions(reply, calls).entries())
        calls[i]!.answer(outcomeOf(decision, this.#health));
      this.#health.observers.batch(calls.length, performance.now() - sentAt);
    } catch (cause) {
      const error = this.#health.callFailure(cause);
      for (const call of calls) call.answer(error);
    }
  }

  async #deliver(key: string, calls: readonly Call[], signal: AbortSignal): Promise<string> {
    const [id, sentAt] = [crypto.randomUUID(), Date.now()];
    // A batch that times out has probably reached its object, and must not be written back a second time.
    signal.addEventListener('abort', () => {
      for (const call of calls.filter(({ operation }) => operation === 'consume')) {
        const doubt = { charges: call.charges, chargedAt: async () => call.time ?? sentAt };
        call.witness = { failureOf: (_, error) => new PartialFailure(error, [], [doubt]) };
      }
    });
    for (let tries = 0; ; tries++) {
      try {
        return await this.#ask(key, calls, { id, firstSentAt: tries > 0 ? sentAt : undefined });
      } catch (error) {
        const { retryable, overloaded } = Object(error);
        if (!retryable || overloaded || tries === RETRY_PAUSES_MS.length) throw error;
      }
      await new Promise((resolve) => setTimeout(resolve, RETRY_PAUSES_MS[tries]));
      signal.throwIfAborted();
    }
  }

  // Each try takes a new stub, since one that has thrown stays broken.
  async #ask(key: string, calls: readonly Call[], tag: BatchTag): Promise<string> {
    const object = this.#namespace.get(this.#namespace.idFromName(this.#prefix + wireKey(key)));
    const response = await object.fetch('http://sluicegate/', {
      method: 'POST',
      body: encodeCalls(this.#prefix, calls, tag),
    });
    const text = await response.text();
    if (response.ok && text.startsWith('[')) return text;
    throw new Error('the reply is not from a RateLimitObject. Check the class_name of the binding.');
  }
}
