import { setTimeout as pause } from 'node:timers/promises';
import { type Charge, recordId } from '../../model/charge.js';
import { digestOf, wireScope } from '../../model/keys.js';
import { StoreError } from '../../model/outcome.js';
import { answerAll, type Change, decideBatch, workOf } from '../records/whole-records.js';
import type { Batch, Call, Transport } from '../remote/batch.js';
import type { Health } from '../remote/health.js';
import type { Connection, Item } from './connection.js';

const MAX_SWAPS = 32;
const MAX_BACKOFF_MS = 20;
const CONTENDED = new StoreError(`Other processes changed the key ${MAX_SWAPS} times in a row.`, { overloaded: true });
const TOO_LARGE = new StoreError("The key's counts would not fit in a Memcached item.", { overloaded: true });

/** Memcached's default item size, less room for the key and its own header. */
const MAX_RECORD_BYTES = 1024 * 1024 - 1024;
export const PLAIN_KEY: RegExp = /^[!-~]{1,250}$/;
const DAY_SECONDS = 86_400;

/** One batch's calls on one key. */
interface Share {
  readonly batch: Batch;
  readonly calls: Call[];
  lostSwaps: number;
  resolve(): void;
  reject(cause: unknown): void;
}

/** Reads an item, decides every call that waits for it, and swaps the result in. */
export class MemcachedTransport implements Transport {
  readonly maxBatchWork = 256;
  readonly maxBatchesInFlight = 8;
  readonly waitsToFill = false;
  readonly workOf = workOf;
  readonly #connection: Connection;
  readonly #prefix: string;
  readonly #health: Health;
  /** A key has one swap under way at most. Later calls join the next, so a process never races with itself. */
  readonly #queues = new Map<string, Set<Share>>();

  constructor(connection: Connection, prefix: string, health: Health) {
    this.#connection = connection;
    this.#prefix = prefix;
    this.#health = health;
  }

  get state(): Transport['state'] {
    return this.#connection.state;
  }

  get lastError(): Error | undefined {
    return this.#connection.lastError;
  }

  connect(): void {
    this.#connection.connect();
  }

  reconnect(): void {
    this.#connection.close();
  }

  async send(batch: Batch): Promise<void> {
    const callsByKey = new Map<string, Call[]>();
    for (const call of batch.calls) {
      const key = this.#keyOf(call.charges[0]!);
      if (!callsByKey.get(key)?.push(call)) callsByKey.set(key, [call]);
    }
    await Promise.all(Array.from(callsByKey, ([key, calls]) => this.#join(key, batch, calls)));
  }

  #keyOf(charge: Charge): string {
    const key = `${this.#prefix}${wireScope(charge.policy.scope)}:${charge.key}`;
    return PLAIN_KEY.test(key) ? key : this.#prefix + digestOf(recordId(charge));
  }

  #join(key: string, batch: Batch, calls: Call[]): Promise<void> {
    return new Promise((resolve, reject) => {
      const share = { batch, calls, lostSwaps: 0, resolve, reject };
      if (!this.#queues.get(key)?.add(share)) void this.#serve(key, new Set([share]));
    });
  }

  async #serve(key: string, queue: Set<Share>): Promise<void> {
    this.#queues.set(key, queue);
    try {
      for (let losses = 0; queue.size > 0; ) {
        if (losses > 0) await pause(Math.random() * Math.min(2 ** losses, MAX_BACKOFF_MS));
        losses = (await this.#attempt(key, queue)) ? 0 : losses + 1;
      }
    } catch (cause) {
      for (const share of queue) share.reject(cause);
    }
    this.#queues.delete(key);
  }

  /** Returns false if another process changed the item first. */
  async #attempt(key: string, queue: Set<Share>): Promise<boolean> {
    const item = await this.#connection.get(key);
    restartDeadlines(queue);
    const shares = [...queue];
    // A call that has timed out was decided elsewhere, and must not be charged here too.
    const calls = shares.flatMap(({ batch: { time }, calls }) =>
      calls.flatMap((call) => {
        const { operation, charges } = call;
        return call.isAnswered ? [] : { call, operation, charges, keys: charges.map(() => key), time };
      }),
    );
    const { decisions, changes } = decideBatch(calls, [key], [item?.bytes], Date.now());

    const failure = changes[0] && (await this.#store(changes[0], item));
    restartDeadlines(queue);
    if (!failure) answerAll(calls, decisions, this.#health);
    for (const share of shares) {
      if (failure === CONTENDED && ++share.lostSwaps < MAX_SWAPS) continue;
      queue.delete(share);
      if (failure) for (const call of share.calls) call.answer(failure);
      share.resolve();
    }
    return failure !== CONTENDED;
  }

  async #store({ key, bytes, keepMs }: Change, seen: Item | undefined): Promise<StoreError | undefined> {
    // Memcached would not only refuse an item that is too large, but also delete the one that it was to replace.
    if (bytes.length > MAX_RECORD_BYTES) return TOO_LARGE;
    return (await this.#connection.swap(key, seen, Buffer.from(bytes.buffer), expiryFor(keepMs)))
      ? undefined
      : CONTENDED;
  }
}

/** The server is answering, and a deadline is for one round trip. */
function restartDeadlines(queue: Set<Share>): void {
  for (const { batch } of queue) batch.waitedMs = 0;
}

/** Memcached counts in whole seconds, and may be one early. It reads more than 30 days as a 32-bit date. */
function expiryFor(ttlMs: number): number {
  const seconds = Math.ceil(ttlMs / 1000) + 1;
  if (seconds <= 30 * DAY_SECONDS) return seconds;
  // The date is read by the server's clock, which the extra day allows to differ from ours. 0 is never.
  const date = Math.ceil(Date.now() / 1000) + seconds + DAY_SECONDS;
  return date < 2 ** 31 ? date : 0;
}
