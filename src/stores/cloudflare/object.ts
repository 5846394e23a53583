import { MAX_PERIOD_MS } from '../../common/units.js';
import { decideWrites } from '../records/whole-records.js';
import { decodeCalls, encodeDecisions } from './messages.js';
import { earlierReply, type Receipts, withReceipt } from './receipts.js';

const MIN_ALARM_MS = 1000;

/** What the object uses of its `DurableObjectStorage`. */
export interface ObjectStorage {
  get(key: string): Promise<unknown>;
  put(key: string, value: unknown): Promise<void>;
  delete(key: string): Promise<unknown>;
  list(): Promise<Map<string, unknown>>;
  deleteAll(): Promise<void>;
  getAlarm(): Promise<number | null>;
  setAlarm(time: number): Promise<void>;
}

interface KeptRecord {
  readonly value: Uint8Array;
  readonly expiresAt: number;
  readonly receipts?: Receipts | undefined;
}

/** Holds one key's records. Export it from your Worker, and bind it. */
export class RateLimitObject {
  readonly #storage: ObjectStorage;

  constructor(state: { readonly storage: ObjectStorage }) {
    this.#storage = state.storage;
  }

  // While only storage is awaited, the runtime lets no other call in. Writes with no wait between them are atomic.
  async fetch(request: Request): Promise<Response> {
    const text = await request.text();
    const calls = decodeCalls(text);
    const { tag = { id: '' } } = JSON.parse(text);
    const keys = [...new Set(calls.flatMap((call) => call.keys))];
    const storage = this.#storage;
    const [alarm, stored] = await Promise.all([storage.getAlarm(), Promise.all(keys.map((key) => storage.get(key)))]);
    const receipts = stored.map((record) => (record as KeptRecord | undefined)?.receipts);
    const earlier = earlierReply(receipts, tag);
    if (earlier) return new Response(earlier);

    const records = stored.map((record) => (record as KeptRecord | undefined)?.value);
    const { decisions, writes } = decideWrites(calls, keys, records);

    const reply = encodeDecisions(decisions);
    const kept = writes.filter(({ value }) => value);
    const deleted = writes.filter(({ key, value }) => !value && records[keys.indexOf(key)]);
    await Promise.all([
      ...kept.map(({ key, value, expiresAt }, i) => {
        const own = receipts[keys.indexOf(key)];
        return storage.put(key, { value, expiresAt, receipts: i === 0 ? withReceipt(own, tag.id, reply) : own });
      }),
      ...deleted.map(({ key }) => storage.delete(key)),
      alarm === null && kept.length > 0 ? this.#wakeAfter(kept) : undefined,
    ]);
    return new Response(reply);
  }

  /** An object ceases to exist, and to be billed, only after `deleteAll`. */
  async alarm(): Promise<void> {
    const stored = [...(await this.#storage.list()).values()] as KeptRecord[];
    const isInUse = stored.some(({ expiresAt }) => expiresAt > Date.now());
    await (isInUse ? this.#wakeAfter(stored) : this.#storage.deleteAll());
  }

  #wakeAfter(stored: readonly { readonly expiresAt: number }[]): Promise<void> {
    const now = Date.now();
    const latest = Math.max(now + MIN_ALARM_MS, ...stored.map(({ expiresAt }) => expiresAt));
    return this.#storage.setAlarm(Math.min(latest, now + MAX_PERIOD_MS));
  }
}
