import { concurrency } from '../algorithms/concurrency.js';
import type { Meter } from '../algorithms/limit.js';
import type { Engine } from '../engine/engine.js';
import { Policy } from '../model/policy.js';

/** How long a claim outlives a process that died. */
export const CLAIM_MS = 10_000;
const TIMEOUT_MS = 2000;

// A claim is a concurrency slot, which the engine renews, and a job that is done is a key that is blocked.
const POLICY = new Policy({
  scope: 'sluicegate:webhooks',
  limits: [concurrency({ name: 'claim', limit: 1, ttl: CLAIM_MS }) as Meter],
  onStoreFailure: 'deny',
  timeoutMs: TIMEOUT_MS,
});

export interface Claim {
  /** Keeps every process from the job for that long. False if the store failed. */
  finish(forMs: number): Promise<boolean>;
  release(): Promise<void>;
}

/** Takes a job that one process on the store should do, or says why not. */
export async function claimJob(engine: Engine, key: string): Promise<Claim | 'done' | 'taken' | 'unknown'> {
  const decision = await engine.consume([{ policy: POLICY, key, cost: 1 }]);
  if (!decision.allowed)
    return decision.reason === 'blocked' ? 'done' : decision.reason === 'limit' ? 'taken' : 'unknown';
  return {
    finish: (forMs) => setDone(engine, key, Math.ceil(forMs)),
    release: () => engine.release(decision, 'unused'),
  };
}

/** Makes a job due again at once. */
export const reopenJob = (engine: Engine, key: string): Promise<boolean> => setDone(engine, key, 0);

const setDone = (engine: Engine, key: string, forMs: number): Promise<boolean> =>
  engine.block(POLICY, key, forMs).then(
    () => true,
    () => false,
  );
