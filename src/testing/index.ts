import { ArgumentError } from '../common/arguments.js';
import { CHECKS } from './checks.js';
import { type OpenStore, StoreTrial } from './trial.js';

export type { OpenStore } from './trial.js';

/**
 * Holds a store to the contract, under any test runner, and rejects with the first thing that fails.
 * `open({ prefix, clock })` must give a new store onto the same data each time.
 */
export async function checkStore(open: OpenStore): Promise<void> {
  if (typeof open !== 'function') {
    throw new ArgumentError('open', open, 'Pass a function that makes a store from { prefix, clock }.');
  }
  for (const [promise, check] of Object.entries(CHECKS)) {
    const trial = new StoreTrial(open);
    try {
      await check(trial);
    } catch (cause) {
      throw new Error(`The store failed the check "${promise}": ${(cause as Error).message}`, { cause });
    } finally {
      await trial.close();
    }
  }
}
