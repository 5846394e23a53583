import type { Store } from '../store.js';
import { canShareCounts, isOneOfSeveral } from './app.js';
import { WorkerBackend } from './backend.js';

/** Whether middleware and rules that name no store need the workers' own. */
export const needsWorkerStore = (): boolean => isOneOfSeveral() && canShareCounts();

let shared: Store | undefined;

/** The one store of all such middleware. Undefined in a lone process. */
export function impliedStore(): Store | undefined {
  if (needsWorkerStore()) shared ??= new WorkerBackend({ prefix: 'middleware' });
  return shared;
}
