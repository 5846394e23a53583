import type { Meter } from '../../algorithms/limit.js';
import { withDeadline } from '../../common/deadline.js';
import { type Charge, recordId } from '../../model/charge.js';
import { parseRecordName } from '../../model/keys.js';
import { Health } from '../remote/health.js';
import { Lane } from '../remote/lane.js';
import { ADMIN_TIMEOUT_MS, RemoteBackend } from '../remote/remote-backend.js';
import type { Store } from '../store.js';
import { Aborter, type StopSignal } from './aborter.js';
import type { Decide, StoreDefinition } from './definition.js';
import { checkedPrefix, keysUnder } from './keys.js';
import { openerOf } from './opener.js';
import type { Progress } from './transaction.js';
import { type QueueSettings, TransactionQueue } from './transaction-queue.js';
import { checkLogLength, isRecord } from './whole-records.js';

/** Small enough that this process and the database work on different batches at once. */
const BATCH_SIZE = 128;
const KEYS_PER_REMOVAL = 256;
const MAX_REMOVALS_AT_ONCE = 64;
/** Memcached's digest of a name that it would refuse, the key of a ping, and what instances keep for themselves. */
const UNSCOPED_NAME = /^(#[\da-f]{64}|:probe|:(marker|fleet|notice)[.\w]+)$/;

/** A built-in store's `transact` may also report its progress. */
export interface BuiltInDefinition extends StoreDefinition {
  transact(keys: string[], decide: Decide, signal: StopSignal, progress?: Progress): unknown;
}

/** A store that reads records, decides in this process, and writes them back. */
export class DefinedBackend extends RemoteBackend {
  readonly kind: Store['kind'];
  protected readonly lanes: readonly [Lane];
  protected readonly health: Health;
  readonly #definition: StoreDefinition;
  readonly #prefix: string;
  readonly #maxKeys: number;
  readonly #queue: TransactionQueue;

  /** @param tuning Where a built-in store differs from one that a user defines. */
  constructor(kind: Store['kind'], definition: BuiltInDefinition, tuning: Partial<QueueSettings> = {}) {
    super(definition.clock);
    this.kind = kind;
    this.#definition = definition;
    this.#prefix = checkedPrefix(definition.prefix);
    this.#maxKeys = definition.maxKeys ?? Infinity;
    this.health = new Health(definition.name, this.observers);
    const settings: QueueSettings = {
      link: openerOf(definition),
      maxBatchWork: BATCH_SIZE,
      maxBatchesInFlight: 4,
      maxKeys: this.#maxKeys,
      keyOf: keysUnder(this.#prefix),
      run(transaction) {
        const isBuiltIn = kind !== 'custom';
        const aborter = isBuiltIn ? new Aborter() : new AbortController();
        transaction.aborter = aborter;
        const keys = [...transaction.keys.sort()];
        return definition.transact(keys, transaction.decide, aborter.signal, isBuiltIn ? transaction : undefined);
      },
      ...tuning,
    };
    this.#queue = new TransactionQueue(settings, this.health);
    this.lanes = [new Lane(this.#queue, this.health)];
    settings.link.connect();
  }

  override checkLimit(limit: Meter): void {
    checkLogLength(limit, this.kind === 'memcached' ? 'a Memcached item' : undefined);
  }

  /** For a fault that no call meets. */
  report(cause: unknown): void {
    this.health.callFailure(cause);
  }

  protected laneOf(): Lane {
    return this.lanes[0];
  }

  protected groupOf(charge: Charge, charges: readonly Charge[]): string | undefined {
    return charges.length > this.#maxKeys ? recordId(charge) : undefined;
  }

  protected async *recordNames(): AsyncGenerator<string> {
    if (!this.#definition.list) throw new Error('it cannot list its keys. Give defineStore a list(prefix).');
    for await (const key of await this.#definition.list(this.#prefix)) {
      // A careless pattern, as in LIKE, must not reach another prefix.
      if (key.startsWith(this.#prefix)) yield key.slice(this.#prefix.length);
    }
  }

  // The keys are all listed first, since not every database can be changed under an open cursor.
  protected async removeAll(): Promise<void> {
    const found = new Set<string>();
    for await (const name of this.recordNames()) {
      if (parseRecordName(name) || UNSCOPED_NAME.test(name)) found.add(this.#prefix + name);
    }
    const all = [...found].sort();
    const removeRest = async (): Promise<void> => {
      while (all.length > 0) {
        const keys = all.splice(-Math.min(KEYS_PER_REMOVAL, this.#maxKeys));
        const decide: Decide = (records) =>
          keys.filter((_, i) => isRecord(records[i])).map((key) => ({ key, value: undefined, expiresAt: 0 }));
        await withDeadline(ADMIN_TIMEOUT_MS, (signal) => this.#definition.transact([...keys], decide, signal));
      }
    };
    await Promise.all(Array.from({ length: this.#maxKeys === 1 ? MAX_REMOVALS_AT_ONCE : 1 }, removeRest));
  }

  protected async disconnect(): Promise<void> {
    this.#queue.close();
    await this.#definition.close?.();
  }
}
