import { ArgumentError, checkedName, checkOptions, optionalFunction, wholeNumber } from '../../common/arguments.js';
import type { Store } from '../store.js';
import { DefinedBackend } from './backend.js';
import type { StoreDefinition } from './definition.js';

export type { Store } from '../store.js';
export type { Decide, StoreDefinition, Write } from './definition.js';

/** Turns one atomic `transact` into a store with every algorithm, batching, deadlines and a circuit breaker. */
export function defineStore(definition: StoreDefinition): Store {
  checkOptions('defineStore', definition, ['name', 'transact', 'maxKeys', 'list', 'open', 'close', 'prefix', 'clock']);
  const { name, transact, maxKeys = Infinity } = definition;
  checkedName(name);
  if (typeof transact !== 'function') throw new ArgumentError('transact', transact, 'Pass a function: (keys, decide).');
  if (maxKeys !== Infinity) wholeNumber('maxKeys', maxKeys, 1);
  for (const hook of ['list', 'open', 'close'] as const) optionalFunction(hook, definition[hook]);
  return new DefinedBackend('custom', definition);
}
