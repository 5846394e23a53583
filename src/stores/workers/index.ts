import { checkOptions, wholeNumber } from '../../common/arguments.js';
import { StoreError } from '../../model/outcome.js';
import type { Store } from '../store.js';
import { canShareCounts } from './app.js';
import { WorkerBackend, type WorkerStoreOptions } from './backend.js';

export type { WorkerStoreOptions };

/** Shares counts between one app's processes under node:cluster or PM2, with no server and nothing to set up. */
export function workerStore(options: WorkerStoreOptions = {}): Store {
  checkOptions('workerStore', options, ['prefix', 'maxKeys', 'clock']);
  if (options.maxKeys !== undefined) wholeNumber('maxKeys', options.maxKeys, 1, 1e9);
  if (!canShareCounts())
    throw new StoreError('workerStore needs Node on Linux or macOS. Use sqliteStore or redisStore.');
  return new WorkerBackend(options);
}
