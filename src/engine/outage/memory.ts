import { andThen, type MaybePromise } from '../../common/promises.js';
import type { Charge, Operation } from '../../model/charge.js';
import type { EngineDecision } from '../../model/decision.js';
import { type Outcome, PartialFailure, StoreError } from '../../model/outcome.js';
import { TICK_MS } from '../../model/recovery.js';
import type { Backend } from '../../stores/store.js';
import { canBeNoted } from '../recent-records.js';
import { Shard } from './shard.js';
import type { Verdict } from './shard-watch.js';
import { LARGE_CLAIM, type RecordSighting, Sightings } from './sightings.js';
import { attempt } from './tallies.js';
import { TrafficShare } from './traffic-share.js';

const MAX_CLAIMS = 1024;
const CLOCK_ERROR_MS = 2;

/** What this instance remembers of its store: each record as last seen, and how far each shard can be trusted. */
export class StoreMemory {
  readonly sightings: Sightings = new Sightings();
  readonly traffic: TrafficShare = new TrafficShare();
  /** The records of which this instance has lately made a large part of the charges. */
  readonly claims: Set<RecordSighting> = new Set();
  /** Those that it has blocked or reset since the last beat. */
  readonly changed: Set<RecordSighting> = new Set();
  /** By number, from the first call that needs each. */
  readonly shards: (Shard | undefined)[] = [];
  /** That of the most patient limiter, for the calls that no limiter makes. */
  timeoutMs = 0;
  /** The records that will be read again once their shard has been checked. */
  readonly #unbelieved = new Set<RecordSighting>();
  readonly #store: Backend;
  readonly #instance: number;
  readonly #onReset: (digests: ReadonlyMap<number, number>) => void;

  /** @param onReset Hears when each of some records was reset by another instance. */
  constructor(store: Backend, instance: number, onReset: (digests: ReadonlyMap<number, number>) => void) {
    this.#store = store;
    this.#instance = instance;
    this.#onReset = onReset;
  }

  /** The store's time, as near as is known. */
  now(): number {
    return this.#store.now() + (this.shards[0]?.watch.skewMs ?? 0);
  }

  shardOf({ key }: Pick<Charge, 'key'>): Shard {
    return this.#shard(this.#store.shardOf(key));
  }

  /** Goes straight to the store, and notes what comes back. */
  send(operation: Operation, charges: readonly Charge[]): MaybePromise<Outcome> {
    // It is noted at once, or it would overwrite the later replies of its batch.
    return attempt(this.#store, operation, charges, (outcome) => this.note(operation, charges, outcome));
  }

  note(operation: Operation, charges: readonly Charge[], outcome: Outcome): void {
    if (outcome instanceof StoreError) {
      this.#noteFailure(charges, outcome);
      return;
    }
    const isCharged = operation === 'consume' && outcome.allowed;
    for (let i = 0, next = 0; i < charges.length; i++) {
      if (operation === 'block' || operation === 'reset') this.#seeChange(operation, charges[i]!);
      else this.#see(operation, charges[i]!, isCharged, outcome.limits, next);
      next += charges[i]!.policy.limits.length;
    }
  }

  /** Puts the record back if its shard may have lost it. */
  restore(charge: Charge): Verdict {
    const shard = this.shardOf(charge);
    const known = this.sightings.get(charge);
    const loss = known?.loss ?? shard.recentLoss;
    if (!loss || !this.mustRestore(charge)) return undefined;
    const record = known ?? this.sightings.add(charge, shard.number);
    for (const limit of charge.policy.limits) record.countOf(limit);
    const restoring = record.recall(loss, this.now(), record.loss !== undefined);
    const { recentLoss } = shard;
    // The marker does not show a loss of the last moments, but a record that changes does.
    const before = record.loss && !shard.isReported ? attempt(this.#store, 'peek', [record.charge]) : undefined;
    return andThen(attempt(this.#store, 'restore', [restoring]), (outcome) => {
      // What a store says that has failed again since is no sighting, and the record stays due.
      const isSound = shard.watch.isTrusted && shard.recentLoss === recentLoss;
      if (!(outcome instanceof StoreError) && isSound) shard.noteRestored(record);
      if (before) void andThen(before, (found) => shard.compare(found, restoring, outcome));
      this.note('restore', [restoring], outcome);
      if (outcome instanceof StoreError) return outcome;
      return isSound ? undefined : andThen(shard.watch.check(this.timeoutMs), (error) => error ?? this.restore(charge));
    }) as Verdict;
  }

  /** After a loss, even a record that is not remembered is marked first, since another instance may remember it. */
  mustRestore(charge: Charge): boolean {
    const record = this.sightings.get(charge);
    const { recentLoss } = this.shardOf(charge);
    if (record?.loss) return true;
    if (!recentLoss || record?.restoredFrom === recentLoss || !isRemembered(charge)) return false;
    return charge.policy.limits.some((limit) => limit.isCounter || (recentLoss.isCertain && !limit.isHeld));
  }

  #shard(number: number): Shard {
    // The first shard also counts the fleet's calls.
    if (number > 0 && !this.shards[0]) this.#shard(0);
    this.shards[number] ??= new Shard(this.#store, number, this.#instance, {
      sightings: this.sightings,
      traffic: this.traffic,
      now: () => this.now(),
      refresh: (record) => void this.send('peek', [record.charge]),
      onReset: this.#onReset,
    });
    return this.shards[number];
  }

  #noteFailure(charges: readonly Charge[], error: StoreError): void {
    const admitted = error instanceof PartialFailure ? error.admitted : [];
    for (const { charge, limits } of admitted) this.#see('consume', charge, true, limits, 0);
    if (error.overloaded || error.isAlone || !this.#store.canPoolWork) return;
    for (const charge of charges) {
      if (!admitted.some((result) => result.charge === charge)) this.shardOf(charge).watch.interrupt();
    }
  }

  #see(operation: Operation, charge: Charge, isCharged: boolean, all: EngineDecision['limits'], first: number): void {
    const record = this.sightings.get(charge) ?? this.#add(charge);
    if (!record) return;
    const shard = this.#shard(record.shard);
    const { watch } = shard;
    const { limits } = charge.policy;
    if (all[first]?.wholeAt === undefined || record.loss) return;

    for (let i = 0; i < limits.length; i++) {
      const limit = limits[i]!;
      const status = all[first + i]!;
      const count = record.countOf(limit);
      // A report may read a count under another plan's limit.
      if (operation === 'consume') count.limit = limit;
      const change = charge.adjustments?.[i];
      const units = change ? change.take - change.giveBack : isCharged ? limit.unitsFor(charge.cost) : 0;
      const wasLive = count.seenAt > 0 && status.seenAt < count.resetAt;
      // A reply that may come from a store that has just lost data is believed only if it shows no loss.
      if (!watch.isTrusted && count.maybeLostIn(status, units)) {
        if (units !== 0 && this.#store.canPoolWork) void this.#readAgain(record);
        return;
      }
      if ((status.isFirst && wasLive && count.used > 0 && !limit.isHeld) || count.missesEntitlement(status))
        shard.noteMissing(record, status.seenAt);
      const others = count.see(status, units);
      if (!isCharged) continue;
      this.traffic.noteUnits(units, others);
      if (count.own > LARGE_CLAIM) this.#claim(record, status.seenAt);
    }
    const { seenAt, blockedUntil, isBanned } = all[first]!;
    if (operation !== 'adjust' && (watch.isTrusted || blockedUntil > 0))
      record.seeBlock(blockedUntil, seenAt, isBanned);
    if (watch.isTrusted && seenAt >= watch.soundAt + 1) watch.soundAt = Math.floor(seenAt);
    record.beat = watch.beat;
  }

  /** A change whose reply was not believed is in no sighting, so a loss before the next one would take it. */
  async #readAgain(record: RecordSighting): Promise<void> {
    if (this.#unbelieved.has(record)) return;
    this.#unbelieved.add(record);
    const failure = await this.#shard(record.shard).watch.check(this.timeoutMs);
    this.#unbelieved.delete(record);
    if (!(failure ?? (await this.restore(record.charge)))) await this.send('peek', [record.charge]);
  }

  #claim(record: RecordSighting, now: number): void {
    if (record.claimedAt === 0 && this.claims.size < MAX_CLAIMS && this.#store.canPoolWork) this.claims.add(record);
    else if (record.claimedAt === 0) return;
    record.claimedAt = now;
  }

  #seeChange(operation: 'block' | 'reset', charge: Charge): void {
    const record = this.sightings.get(charge) ?? this.#add(charge);
    if (!record) return;
    const { watch } = this.#shard(record.shard);
    const now = this.now();
    // The reply has no time. Until the record is read again, this outranks all that others saw just before.
    const at = Math.floor(Math.max(now, watch.soundAt)) + (this.#store.clock ? 0 : CLOCK_ERROR_MS) + 1 - TICK_MS;
    if (operation === 'reset') record.seeReset(at);
    else record.blockSeenAt = at;
    if (this.changed.size < MAX_CLAIMS && this.#store.canPoolWork) this.changed.add(record);
    record.blockedUntil = operation === 'block' && charge.cost > 0 ? now + charge.cost : 0;
    record.isBanned = false;
    record.beat = watch.beat;
  }

  #add(charge: Charge): RecordSighting | undefined {
    return isRemembered(charge) ? this.sightings.add(charge, this.#store.shardOf(charge.key)) : undefined;
  }
}

export const isRemembered = (charge: Charge): boolean => canBeNoted(charge) && !charge.policy.isForOneUse;
