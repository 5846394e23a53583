import type { Meter } from '../../algorithms/limit.js';
import { withDeadline } from '../../common/deadline.js';
import { type Charge, recordId } from '../../model/charge.js';
import { parseRecordName } from '../../model/keys.js';
import { isRecord } from '../records/whole-records.js';
import { Health } from '../remote/health.js';
import { Lane } from '../remote/lane.js';
import { DEFAULT_PREFIX, type Endpoint } from '../remote/options.js';
import { ADMIN_TIMEOUT_MS, RemoteBackend } from '../remote/remote-backend.js';
import type { Store } from '../store.js';
import { Connection } from './connection.js';
import { listKeys } from './listing.js';
import { checkMemcachedLimit, checkMemcachedOptions, type MemcachedStoreOptions } from './options.js';
import { MemcachedTransport } from './transport.js';

export type { MemcachedStoreOptions } from './options.js';

/** Shares counts between processes through Memcached, exactly, by compare-and-swap. */
export function memcachedStore(options: MemcachedStoreOptions): Store {
  return new MemcachedBackend(options);
}

const KEYS_PER_STEP = 256;
/** The digest that stands for a name which Memcached would refuse, and the key of a ping. */
const OTHER_NAMES = /^(#[\da-f]{64}|:probe)$/;

class MemcachedBackend extends RemoteBackend {
  readonly kind = 'memcached';
  protected readonly lanes: readonly [Lane];
  protected readonly health: Health;
  readonly #connection: Connection;
  readonly #endpoint: Endpoint;
  readonly #prefix: string;

  constructor(options: MemcachedStoreOptions) {
    const endpoint = checkMemcachedOptions(options);
    super(options.clock);
    this.health = new Health(endpoint.name, this.observers);
    this.#endpoint = endpoint;
    this.#prefix = options.prefix ?? DEFAULT_PREFIX;
    this.#connection = new Connection(endpoint);
    this.lanes = [new Lane(new MemcachedTransport(this.#connection, this.#prefix, this.health), this.health)];
    this.#connection.connect();
  }

  override checkLimit(limit: Meter): void {
    checkMemcachedLimit(limit);
  }

  protected laneOf(): Lane {
    return this.lanes[0];
  }

  protected groupOf(charge: Charge): string {
    return recordId(charge);
  }

  protected async *recordNames(): AsyncGenerator<string> {
    for (const key of await listKeys(this.#endpoint, this.#prefix)) yield key.slice(this.#prefix.length);
  }

  protected async removeAll(): Promise<void> {
    const isOwn = (name: string): boolean => OTHER_NAMES.test(name) || parseRecordName(name) !== undefined;
    const keys = (await listKeys(this.#endpoint, this.#prefix)).filter((key) => isOwn(key.slice(this.#prefix.length)));
    const remove = async (key: string): Promise<void> => {
      if (isRecord((await this.#connection.get(key))?.bytes)) await this.#connection.delete(key);
    };
    while (keys.length > 0) {
      await withDeadline(ADMIN_TIMEOUT_MS, () => Promise.all(keys.splice(-KEYS_PER_STEP).map(remove)));
    }
  }

  protected disconnect(): void {
    this.#connection.close();
  }
}
