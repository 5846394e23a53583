import type { Meter } from '../../algorithms/limit.js';
import { withDeadline } from '../../common/deadline.js';
import { type Charge, recordId } from '../../model/charge.js';
import { parseRecordName } from '../../model/keys.js';
import { Health } from '../remote/health.js';
import { Lane } from '../remote/lane.js';
import { ADMIN_TIMEOUT_MS, RemoteBackend } from '../remote/remote-backend.js';
import type { Store } from '../store.js';
import type { Decide, StoreDefinition } from './definition.js';
import { checkedPrefix } from './records.js';
import { TransactTransport } from './transport.js';
import { checkLogLength, isRecord } from './whole-records.js';

/** Small enough that this process and the database work on different batches at once. */
const BATCH_SIZE = 128;
const KEYS_PER_REMOVAL = 256;

/** A whole store, made from a definition. */
export class DefinedBackend extends RemoteBackend {
  readonly kind: Store['kind'];
  protected readonly lanes: readonly [Lane];
  protected readonly health: Health;
  readonly #definition: StoreDefinition;
  readonly #prefix: string;
  readonly #maxKeys: number;
  readonly #transport: TransactTransport;

  constructor(kind: Store['kind'], definition: StoreDefinition, batchSize = BATCH_SIZE) {
    super(definition.clock);
    this.kind = kind;
    this.#definition = definition;
    this.#prefix = checkedPrefix(definition.prefix);
    this.#maxKeys = definition.maxKeys ?? Infinity;
    this.health = new Health(definition.name, this.observers);
    this.#transport = new TransactTransport(definition, this.#prefix, this.health, batchSize);
    this.lanes = [new Lane(this.#transport, this.health)];
    this.#transport.connect();
  }

  override checkLimit(limit: Meter): void {
    checkLogLength(limit);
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

  // It lists them all first, since not every database can be changed under an open cursor.
  protected async removeAll(): Promise<void> {
    const found = new Set<string>();
    for await (const name of this.recordNames()) if (parseRecordName(name)) found.add(this.#prefix + name);
    const all = [...found].sort();
    while (all.length > 0) {
      const keys = all.splice(-Math.min(KEYS_PER_REMOVAL, this.#maxKeys));
      const decide: Decide = (records) =>
        keys.filter((_, i) => isRecord(records[i])).map((key) => ({ key, value: undefined, expiresAt: 0 }));
      await withDeadline(ADMIN_TIMEOUT_MS, (signal) => this.#definition.transact([...keys], decide, signal));
    }
  }

  protected async disconnect(): Promise<void> {
    this.#transport.close();
    await this.#definition.close?.();
  }
}
