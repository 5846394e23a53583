import type { Charge } from '../../model/charge.js';
import { type Outcome, StoreError } from '../../model/outcome.js';
import type { Backend } from '../../stores/store.js';
import type { Notice } from './bulletin.js';
import { type Findings, ShardWatch } from './shard-watch.js';
import type { Loss, RecordSighting, Sightings } from './sightings.js';
import type { TrafficShare } from './traffic-share.js';

/** By then every instance that can reach the store has put back what it remembers. */
const LOSS_IS_RECENT_MS = 10_000;
/** A reply that came during one beat is surely in a store that has the beat this many later. */
const SAFE_BEATS = 3;
/** The notice of a reset follows it, so a record that has gone is given this long to be explained. */
const BEATS_TO_EXPLAIN = 2;
const MAX_MISSING = 10_000;

export interface ShardContext {
  readonly sightings: Sightings;
  readonly traffic: TrafficShare;
  now(): number;
  /** Reads the record again. */
  refresh(record: RecordSighting): void;
  onReset(digests: ReadonlyMap<number, number>): void;
}

/** Acts on what one shard's watch finds: which records to put back, and which to forget. */
export class Shard implements Findings {
  readonly number: number;
  readonly watch: ShardWatch;
  recentLoss: Loss | undefined;
  /** Whether `store-lost` has been sent for it. */
  isReported = false;
  /** The records that have yet to be put back. */
  readonly due: Set<RecordSighting> = new Set();
  readonly #store: Backend;
  readonly #context: ShardContext;
  #lossAt = 0;
  /** Records that were live and have gone, by digest, each with the charge that would put it back. */
  readonly #missing = new Map<number, { charge: Charge; beat: number }>();

  constructor(store: Backend, number: number, instance: number, context: ShardContext) {
    this.number = number;
    this.watch = new ShardWatch(store, number, instance, context.traffic, this);
    this.#store = store;
    this.#context = context;
  }

  /** Whether calls can go straight to the store. */
  get isCalm(): boolean {
    return this.watch.isTrusted && this.recentLoss === undefined && this.due.size === 0;
  }

  onLoss(loss: Loss, beat: number): void {
    const now = this.#context.now();
    // A check that failed half-way is made again, and finds the same loss.
    const isRepeat = this.recentLoss?.soundAt === loss.soundAt && this.recentLoss.beat === loss.beat;
    // What is still due was reported with the loss that took it.
    this.isReported &&= isRepeat || (!loss.isCertain && this.due.size > 0);
    this.recentLoss = isRepeat ? merged(this.recentLoss, loss) : loss;
    this.#lossAt = now;
    for (const record of this.#records()) {
      if (record.endsAt <= now || (record.beat + SAFE_BEATS <= beat && !record.loss)) continue;
      record.loss = merged(record.loss, loss);
      this.due.add(record);
    }
    if (beat < loss.beat) this.#report(loss.isEmptied ? 'came back empty' : 'came back older than it was');
  }

  onFlush(): void {
    const now = this.#context.now();
    this.#missing.clear();
    for (const record of this.#records()) {
      record.seeReset(Math.max(now, this.watch.soundAt));
      for (const count of record.counts) count.books = undefined;
      // It may have been charged since.
      if (record.beat + 1 >= this.watch.beat) this.#context.refresh(record);
    }
  }

  onNotices(notices: readonly Notice[]): void {
    if (notices.length === 0) return;
    const changes = new Map(notices.map(({ digest, at }) => [digest, at]));
    const resets = new Map(notices.filter(({ isReset }) => isReset).map(({ digest, at }) => [digest, at]));
    for (const digest of resets.keys()) this.#missing.delete(digest);
    for (const record of this.#records()) {
      const at = changes.get(record.digest);
      if (at === undefined) continue;
      if (resets.has(record.digest)) record.seeReset(resets.get(record.digest)!);
      if (Math.floor(record.blockSeenAt) <= at) record.seeBlock(0, at);
      if (this.watch.isTrusted) this.#context.refresh(record);
    }
    this.#context.onReset(resets);
  }

  noteRestored(record: RecordSighting): void {
    record.loss = undefined;
    record.restoredFrom = this.recentLoss;
    this.due.delete(record);
  }

  /** Reports a loss if a record was short of what is remembered, and putting it back changed that. */
  compare(before: Outcome, { recollection }: Charge, after: Outcome): void {
    if (before instanceof StoreError || after instanceof StoreError) return;
    const wasShort = before.limits.some(({ used, blockedUntil }, i) => {
      const restored = after.limits[i]!;
      return used < Math.min(recollection!.counts[i]!.used, restored.used) || blockedUntil < restored.blockedUntil;
    });
    if (wasShort) this.#report('came back without its latest changes');
  }

  noteMissing(record: RecordSighting, now: number): void {
    if (this.#missing.size >= MAX_MISSING || this.#missing.has(record.digest)) return;
    const soundAt = Math.max(...record.counts.map(({ seenAt }) => seenAt));
    const charge = record.recall({ soundAt, isEmptied: true, isCertain: true, beat: 0 }, now, true);
    this.#missing.set(record.digest, { charge, beat: this.watch.beat });
  }

  /** After a heartbeat: gives the charges that put back the records which have gone with no reset to explain it. */
  async review(): Promise<Charge[]> {
    const { watch } = this;
    if (!watch.isTrusted) return [];
    const isLost = this.recentLoss?.isCertain === true;
    if (Math.abs(this.#context.now() - this.#lossAt) >= LOSS_IS_RECENT_MS) this.recentLoss = undefined;
    const gone = [...this.#missing].filter(([, { beat }]) => isLost || watch.beat - beat >= BEATS_TO_EXPLAIN);
    if (gone.length === 0) return [];
    for (const [digest] of gone) this.#missing.delete(digest);
    // Unless the server says that it evicts, someone may have deleted them on purpose.
    const isPutBack = isLost || (await watch.hasEvicted());
    if (!isLost) this.#emit(`no longer has ${gone.length} of its live records, as when it evicts`, isPutBack);
    return isPutBack ? gone.map(([, { charge }]) => charge) : [];
  }

  /** For a store that this instance has cleared. */
  forget(): void {
    this.recentLoss = undefined;
    this.due.clear();
    this.#missing.clear();
    this.watch.startOver();
  }

  *#records(): Generator<RecordSighting> {
    for (const record of this.#context.sightings) if (record.shard === this.number) yield record;
  }

  #report(what: string): void {
    if (!this.isReported) this.#emit(what, true);
    this.isReported = true;
  }

  #emit(what: string, isPutBack: boolean): void {
    const sequel = isPutBack ? ' What this instance remembers is put back.' : '';
    this.#store.observers.event({ type: 'store-lost', error: new StoreError(`The store ${what}.${sequel}`) });
  }
}

/** A record that is still due from one loss goes on from before that one. */
function merged(earlier: Loss | undefined, loss: Loss): Loss {
  if (!earlier) return loss;
  return { ...earlier, isEmptied: earlier.isEmptied || loss.isEmptied, isCertain: earlier.isCertain || loss.isCertain };
}
