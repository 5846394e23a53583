import { type Charge, recordId } from '../../model/charge.js';
import { digestOf, wireScope } from '../../model/keys.js';
import { DefinedBackend } from '../records/backend.js';
import type { StoreDefinition } from '../records/definition.js';
import { DEFAULT_PREFIX } from '../remote/options.js';
import type { Store } from '../store.js';
import { MemcachedConnection, PLAIN_KEY } from './connection.js';
import { listKeys } from './listing.js';
import { checkMemcachedOptions, type MemcachedStoreOptions } from './options.js';
import { readAndSwap } from './swap.js';

export type { MemcachedStoreOptions } from './options.js';

/** Shares counts between processes through Memcached, exactly, by compare-and-swap. */
export function memcachedStore(options: MemcachedStoreOptions): Store {
  const endpoint = checkMemcachedOptions(options);
  const { prefix = DEFAULT_PREFIX, clock } = options;
  const connection = new MemcachedConnection(endpoint, () => store.observers.interrupted());
  const definition: StoreDefinition = {
    name: endpoint.name,
    prefix,
    clock,
    maxKeys: 1,
    transact: ([key], decide) => readAndSwap(connection, key!, decide),
    list: (start) => listKeys(endpoint, start),
    close: () => connection.close(),
  };
  const store: DefinedBackend = new DefinedBackend('memcached', definition, {
    link: connection,
    // One pipelined socket carries every transaction, so there is no pool to wait for.
    maxRunning: Infinity,
    maxBatchWork: 256,
    maxBatchesInFlight: 8,
    keyOf: (charge) => itemKey(prefix, charge),
    run: (transaction) => readAndSwap(connection, transaction.keys[0]!, transaction.decide, transaction),
  });
  return store;
}

function itemKey(prefix: string, charge: Charge): string {
  const key = `${prefix}${wireScope(charge.policy.scope)}:${charge.key}`;
  return PLAIN_KEY.test(key) ? key : prefix + digestOf(recordId(charge));
}
