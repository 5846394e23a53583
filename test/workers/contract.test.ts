import { beforeAll, vi } from 'vitest';
import { workerStore } from '../../src/stores/workers/index.js';
import { storeContract } from '../stores/contract.js';
import { scratchFolder } from '../support/processes.js';

beforeAll(() => void vi.stubEnv('TMPDIR', scratchFolder()));

/** Two stores take calls in turn, so each decision rests on what the other wrote to the log. */
function twoWorkers(options) {
  const [store, other] = [workerStore(options), workerStore(options)];
  const [own, close] = [store.run.bind(store), store.close.bind(store)];
  let pending = 0;
  let run = own;
  store.run = (operation, charges, reply) => {
    if (pending++ === 0) run = run === own ? other.run.bind(other) : own;
    run(operation, charges, (outcome) => {
      pending--;
      reply(outcome);
    });
  };
  store.close = () => close().then(() => other.close());
  return store;
}

storeContract('two workers', twoWorkers, { numRuns: 20 });
