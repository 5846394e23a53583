import type { Meter } from '../../../algorithms/limit.js';
import { DAY_MS } from '../../../common/units.js';
import type { Charge, Operation } from '../../../model/charge.js';
import type { EngineDecision } from '../../../model/decision.js';
import { boundedKey } from '../../../model/keys.js';
import type { Policy } from '../../../model/policy.js';
import { MemoryBackend, type MemoryStoreOptions } from '../index.js';
import type { SavedRecord } from './format.js';

/** With more changed keys than this, writing every record is as quick as keeping track. */
const MAX_CHANGES = 250_000;
const MAX_BRIEF_IDS = 100_000;

/** Whether the limit's count must outlive a restart. A briefer one is soon whole again anyway. */
export const outlivesRestart = ({ windowMs, isHeld }: Meter): boolean => windowMs >= DAY_MS && !isHeld;

/**
 * A memory store that knows which of its records have changed in a way that must last. Every part of a record lasts,
 * whatever it is for, but the counts of brief limits.
 */
export class TrackedBackend extends MemoryBackend {
  /** Runs first when the store closes. */
  onClose: (() => Promise<void>) | undefined;
  readonly #lasts = new WeakMap<Policy, boolean>();
  readonly #briefIds = new Set<number>();
  #changed = new Map<string, Set<string>>();
  #changes = 0;

  constructor(options: MemoryStoreOptions) {
    super(options);
  }

  override consumeOne(charge: Charge): EngineDecision {
    const decision = super.consumeOne(charge);
    this.#track('consume', charge, decision);
    return decision;
  }

  override runSync(operation: Operation, charges: readonly Charge[]): EngineDecision {
    if (operation === 'consume' && charges.length === 1) return this.consumeOne(charges[0]!);
    const decision = super.runSync(operation, charges);
    if (operation !== 'peek') for (const charge of charges) this.#track(operation, charge, decision);
    return decision;
  }

  override async clear(): Promise<void> {
    await super.clear();
    this.#changes = MAX_CHANGES;
  }

  override async close(): Promise<void> {
    await this.onClose?.();
    await super.close();
  }

  /** The records that have changed since it was last asked, or `all`. Each is read only as it is reached. */
  takeChanges(): Iterable<SavedRecord> | 'all' {
    const [changed, isAll] = [this.#changed, this.#changes >= MAX_CHANGES];
    this.#changed = new Map();
    this.#changes = 0;
    return isAll ? 'all' : this.#read(namesIn(changed));
  }

  /** Also those that have nothing to keep, so that whoever goes through them can pause. */
  everyRecord(): Iterable<SavedRecord> {
    return this.#read(this.table.records());
  }

  load({ scope, key, counts }: SavedRecord): void {
    this.table.now = this.now();
    this.table.replace(scope, key, counts);
  }

  *#read(names: Iterable<[scope: string, key: string]>): Generator<SavedRecord> {
    for (const [scope, key] of names) {
      const now = this.now();
      const counts = this.table.countsOf(scope, key);
      yield { scope, key, counts: counts.filter(({ id, keepUntil }) => keepUntil > now && !this.#briefIds.has(id)) };
    }
  }

  #track(operation: Operation, { policy, key }: Charge, { allowed, reason }: EngineDecision): void {
    const lasts = this.#lasts.get(policy) ?? this.#learn(policy);
    const onlyCounts = operation === 'consume' || operation === 'refuse' || operation === 'adjust';
    const hasChanged = !onlyCounts || (allowed ? lasts : reason === 'blocked' && policy.ban !== undefined);
    if (!hasChanged || this.#changes >= MAX_CHANGES) return;
    const keys = this.#changed.get(policy.scope) ?? new Set();
    const { size } = keys;
    if (size === 0) this.#changed.set(policy.scope, keys);
    this.#changes += keys.add(boundedKey(key)).size - size;
  }

  #learn(policy: Policy): boolean {
    const brief = policy.limits.filter((limit) => !outlivesRestart(limit));
    if (this.#briefIds.size < MAX_BRIEF_IDS) for (const { id } of brief) this.#briefIds.add(id);
    this.#lasts.set(policy, brief.length < policy.limits.length);
    return brief.length < policy.limits.length;
  }
}

function* namesIn(keysByScope: ReadonlyMap<string, ReadonlySet<string>>): Generator<[scope: string, key: string]> {
  for (const [scope, keys] of keysByScope) for (const key of keys) yield [scope, key];
}
