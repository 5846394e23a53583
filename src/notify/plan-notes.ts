import { CEILING } from '../algorithms/exact.js';
import type { Meter } from '../algorithms/limit.js';
import { BoundedMap } from '../common/bounded-map.js';
import type { Adjustment } from '../model/charge.js';
import { type Outcome, StoreError } from '../model/outcome.js';
import { Policy } from '../model/policy.js';
import { companionOf, type Spending, takesThresholds, type WatchedCharge } from '../model/thresholds.js';
import type { Backend } from '../stores/store.js';

// A store holds counts, not plans, and a percentage needs both. So a key's quota and the end of its period are noted
// beside its count, ahead of the charge: whoever finds the count after a crash can tell which thresholds it has passed.

/** After this a note is written again, in case the key was reset, or charged under another plan elsewhere. */
const FRESH_MS = 60_000;
const MAX_REMEMBERED = 100_000;

/** Gives back all that a count holds, and so sets it. */
const setting = (take: number): Adjustment => ({ giveBack: CEILING, take, stamp: { at: CEILING, mark: 0 } });
const notesOf = (limit: Meter): Meter[] => [companionOf(limit, 'quota'), companionOf(limit, 'end')];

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
    const ends = watched.map((limit) => limit.endOfPeriod(now)!);
    this.#written.set(id, { policy, until: Math.min(now + FRESH_MS, ...ends) });
    const adjustments = watched.flatMap(({ quota }, i) => [quota, ends[i]!].map(setting));
    this.#store.run('adjust', [{ policy: notes, key, cost: 1, adjustments }], (outcome) => {
      if (outcome instanceof StoreError) this.#written.delete(id);
    });
  }

  /** What was noted under each of the policy's limits that the key has been charged to. Rejects if the store fails. */
  async read(policy: Policy, key: string): Promise<Omit<Spending, 'used'>[]> {
    const { notes, watched } = this.#notesFor(policy);
    const charges = [{ policy: notes, key, cost: 1 }];
    const outcome = await new Promise<Outcome>((resolve) => this.#store.run('peek', charges, resolve));
    if (outcome instanceof StoreError) throw outcome;
    const noted = (i: number): number => outcome.limits[i]!.used;
    return watched
      .map((limit, i) => ({ limit, quota: noted(2 * i), resetAt: noted(2 * i + 1) }))
      .filter(({ resetAt }) => resetAt > 0);
  }

  #notesFor(policy: WatchedCharge['policy']): { notes: Policy; watched: readonly Meter[] } {
    if (!this.#policies.has(policy)) {
      const { scope, limits, timeoutMs } = policy;
      const watched = limits.filter(takesThresholds);
      this.#policies.set(policy, {
        notes: new Policy({ scope, limits: watched.flatMap(notesOf), timeoutMs }),
        watched,
      });
    }
    return this.#policies.get(policy)!;
  }
}
