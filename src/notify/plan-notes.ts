import { CEILING } from '../algorithms/exact.js';
import type { Meter } from '../algorithms/limit.js';
import { BoundedMap } from '../common/bounded-map.js';
import { type Outcome, StoreError } from '../model/outcome.js';
import { Policy } from '../model/policy.js';
import { companionOf, takesThresholds, type WatchedCharge } from '../model/thresholds.js';
import type { Backend } from '../stores/store.js';

// A store holds counts, not plans, and a percentage needs both. So a key's quota is noted beside its count, ahead of
// the charge: whoever finds the count after a crash can then tell which thresholds it has passed.

/** After this a note is written again, in case the key was reset, or charged under another plan elsewhere. */
const FRESH_MS = 60_000;
const MAX_REMEMBERED = 100_000;
const ANY_CHARGE = { at: CEILING, mark: 0 };

const noteOf = (limit: Meter): Meter => companionOf(limit, 'quota');

/** Notes the quotas under which this process charges keys. */
export class PlanNotes {
  readonly #store: Backend;
  readonly #written = new BoundedMap<string, { policy: WatchedCharge['policy']; until: number }>(MAX_REMEMBERED);
  readonly #policies = new WeakMap<object, { notes: Policy; watched: readonly Meter[] }>();

  constructor(store: Backend) {
    this.#store = store;
  }

  /** It does not wait, so the note and the charge that follows it leave in one batch. */
  write({ policy, key }: WatchedCharge): void {
    const id = `${policy.scope} ${key}`;
    const now = this.#store.now();
    const last = this.#written.get(id);
    if (last?.policy === policy && now < last.until) return;
    const { notes, watched } = this.#notesFor(policy);
    if (watched.length === 0) return;
    this.#written.set(id, {
      policy,
      until: Math.min(now + FRESH_MS, ...watched.map((each) => each.endOfPeriod(now)!)),
    });
    // One more than the quota, which may be 0.
    const adjustments = watched.map(({ quota }) => ({ giveBack: CEILING, take: quota + 1, stamp: ANY_CHARGE }));
    this.#store.run('adjust', [{ policy: notes, key, cost: 1, adjustments }], (outcome) => {
      if (outcome instanceof StoreError) this.#written.delete(id);
    });
  }

  /** Each of the policy's limits under which the key was charged in this period, with its quota. Rejects if the store fails. */
  async read(policy: Policy, key: string): Promise<[Meter, number][]> {
    const { notes, watched } = this.#notesFor(policy);
    const charges = [{ policy: notes, key, cost: 1 }];
    const outcome = await new Promise<Outcome>((resolve) => this.#store.run('peek', charges, resolve));
    if (outcome instanceof StoreError) throw outcome;
    return outcome.limits.flatMap(({ used }, i): [Meter, number][] => (used > 0 ? [[watched[i]!, used - 1]] : []));
  }

  #notesFor(policy: WatchedCharge['policy']): { notes: Policy; watched: readonly Meter[] } {
    if (!this.#policies.has(policy)) {
      const { scope, limits, timeoutMs } = policy;
      const watched = limits.filter(takesThresholds);
      this.#policies.set(policy, { notes: new Policy({ scope, limits: watched.map(noteOf), timeoutMs }), watched });
    }
    return this.#policies.get(policy)!;
  }
}
