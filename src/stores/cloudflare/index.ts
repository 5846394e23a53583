import type { Meter } from '../../algorithms/limit.js';
import { ArgumentError, checkOptions } from '../../common/arguments.js';
import type { Charge } from '../../model/charge.js';
import { checkedPrefix } from '../records/keys.js';
import { checkLogLength } from '../records/whole-records.js';
import { Health } from '../remote/health.js';
import { RemoteBackend } from '../remote/remote-backend.js';
import type { Clock, Store } from '../store.js';
import { ObjectCarrier, type ObjectNamespace } from './carrier.js';

export { RateLimitObject } from './object.js';

export interface DurableObjectStoreOptions {
  /** The binding of `RateLimitObject`, such as `env.LIMITS`. */
  namespace: ObjectNamespace;
  /** Goes before every object's name. Default: `'sluicegate:'`. */
  prefix?: string | undefined;
  /** Returns epoch milliseconds, for tests. Default: each object's clock. */
  clock?: Clock | undefined;
}

const CANNOT_LIST = 'a Worker cannot list its objects. Give each test its own prefix, or reset the keys that it used.';

/** Shares counts between a Worker's isolates through Durable Objects, one for each key. */
export function durableObjectStore(options: DurableObjectStoreOptions): Store {
  checkOptions('durableObjectStore', options, ['namespace', 'prefix', 'clock']);
  if (typeof options.namespace?.idFromName !== 'function') {
    const remedy = 'Pass the Durable Object binding of RateLimitObject, such as env.LIMITS.';
    throw new ArgumentError('namespace', options.namespace, remedy);
  }
  return new DurableObjectBackend(options);
}

class DurableObjectBackend extends RemoteBackend {
  readonly kind = 'durable-object';
  override readonly canPoolWork = false;
  protected readonly health = new Health('Durable Objects', this.observers);
  /** None, since there is no connection to wait for. */
  protected readonly lanes = [];
  readonly #carrier: ObjectCarrier;

  constructor({ namespace, prefix, clock }: DurableObjectStoreOptions) {
    super(clock);
    this.#carrier = new ObjectCarrier(namespace, checkedPrefix(prefix), this.health);
  }

  override checkLimit(limit: Meter): void {
    checkLogLength(limit);
  }

  protected laneOf(): ObjectCarrier {
    return this.#carrier;
  }

  protected groupOf({ key }: Charge): string {
    return key;
  }

  protected recordNames(): never {
    throw new Error(CANNOT_LIST);
  }

  protected removeAll(): never {
    throw new Error(CANNOT_LIST);
  }

  protected disconnect(): void {}
}
