import type { Books, PeriodCount } from '../../algorithms/books.js';
import type { Meter } from '../../algorithms/limit.js';
import type { Lineage, Stamp, StampedStatus } from '../../algorithms/status.js';
import { hash48 } from '../../common/hash.js';
import { DAY_MS } from '../../common/units.js';
import { decodePeriods, encodePeriods, keptUntil, PERIOD_FIELDS } from '../../model/books/format.js';
import { type Amendment, type Charge, NO_AMENDMENT, type Recollection, recordId } from '../../model/charge.js';
import type { Policy } from '../../model/policy.js';

/** Short of this many records, the third that would end soonest is dropped. */
export const MAX_SIGHTINGS = 150_000;
const KEPT_SIGHTINGS = 100_000;
const RECORDS_PER_STEP = 25;
/** Leaves room for the steps that read every record, before any is dropped. */
const THIN_FROM = MAX_SIGHTINGS - (2 * MAX_SIGHTINGS) / RECORDS_PER_STEP;
/** A key's share follows its last charges, about this part of its limit's worth. */
const SHARE_HORIZON = 0.1;
/** A key that has been quiet for this long may come back through any instance. */
export const SHARE_LASTS_MS = 60_000;
/** A claim to more of a key than this, beyond the instance's share of all traffic, is checked once a beat. */
export const LARGE_CLAIM = 0.1;

/** Less than a store remembers a grant that has ended, or one might be put back. */
const ENTITLEMENT_LASTS_MS = 30 * DAY_MS;
/** The numbers of a year's closed months. */
const MAX_CLOSED_NUMBERS = 12 * PERIOD_FIELDS.length;

/** What a shard's store may have lost. */
export interface Loss extends Pick<Recollection, 'soundAt' | 'isEmptied'> {
  /** False if only the connection is known to have failed. Then the last moments may be missing, as after a failover. */
  readonly isCertain: boolean;
  /** The marker as last written before it. */
  readonly beat: number;
}

/** One count, as the store last showed it. Times are the store's. */
export class CountSighting {
  used = 0;
  seenAt = 0;
  resetAt = 0;
  /** The part of its recent charges that this instance made, and the part of which nothing is known. */
  own = 0;
  unknown = 1;
  /** Where the charges of the last outage landed in the store. */
  lateStamp: Stamp | undefined;
  books: Books | undefined;
  lineage: Lineage | undefined;

  constructor(public limit: Meter) {}

  /** Until when it is worth putting back. */
  get endsAt(): number {
    const { limit, books, resetAt, seenAt } = this;
    const hasHistory = limit.keep && (this.used > 0 || books?.latest || books?.closed.length);
    const entitledUntil = books?.entitlement
      ? Math.min(keptUntil(books.entitlement), seenAt + ENTITLEMENT_LASTS_MS)
      : 0;
    return Math.max(entitledUntil, hasHistory ? resetAt + limit.windowMs : resetAt);
  }

  /** What puts its books back. */
  get amendment(): Amendment {
    const { books, seenAt } = this;
    const latest = this.#latest;
    return {
      entitlement: books?.entitlement,
      periods: [...(latest ? [latest] : []), ...decodePeriods(books?.closed ?? [])],
      seenAt,
    };
  }

  /** A charge that has no books says all there is to say of its period. */
  get #latest(): PeriodCount | undefined {
    const { books, limit, used, seenAt, resetAt: end } = this;
    if (books || limit.keep === undefined || used === 0) return books?.latest;
    return {
      start: limit.startOfPeriod(seenAt),
      end,
      limit: limit.quota,
      used,
      fromGrants: 0,
      changedAt: seenAt,
      late: 0,
      lateAt: 0,
    };
  }

  /** Whether a status that `ownUnits` of ours led to has less than it should. A refund can look the same. */
  maybeLostIn({ isFirst, seenAt, used }: StampedStatus, ownUnits: number): boolean {
    if (isFirst && seenAt < this.endsAt) return true;
    return this.seenAt > 0 && seenAt < this.resetAt && this.limit.isCounter && used < this.used + ownUnits;
  }

  /** Whether the status lacks grants or an override that should still be there. */
  missesEntitlement({ books, seenAt }: StampedStatus): boolean {
    const entitlement = this.books?.entitlement;
    return entitlement !== undefined && !books?.entitlement && seenAt < keptUntil(entitlement);
  }

  seeReset(at: number): void {
    const { entitlement, periods } = this.amendment;
    const closed = encodePeriods(periods.filter(({ end }) => end <= at));
    this.books = { entitlement: entitlement && { ...entitlement, used: 0, fromGrants: 0 }, latest: undefined, closed };
    this.lineage = undefined;
    this.used = 0;
    this.seenAt = at;
  }

  /** Notes a status that `ownUnits` of ours led to, and returns the units that others have charged meanwhile. */
  see(status: StampedStatus, ownUnits: number): number {
    const { used, seenAt, resetAt, books } = status;
    const isLive = seenAt < this.resetAt;
    // Any count but a counter falls as time passes, and evenly is near enough.
    const kept = !isLive ? 0 : this.limit.isCounter ? 1 : (this.resetAt - seenAt) / (this.resetAt - this.seenAt);
    const others = this.seenAt === 0 ? 0 : Math.max(0, Math.round(used - ownUnits - this.used * Math.min(1, kept)));
    const mine = Math.max(0, ownUnits);
    const held = kept > 0 && seenAt - this.seenAt < SHARE_LASTS_MS ? Math.min(1, kept) : 0;
    const horizon = SHARE_HORIZON * status.capacity + 0.5;
    const old = (horizon / (horizon + mine)) * (others > 0 ? Math.exp(-others / horizon) : 1);
    this.own = this.own * held * old + (mine > 0 ? ((1 - old) * mine) / (mine + others) : 0);
    this.unknown = (1 - (1 - this.unknown) * held) * old;
    this.used = used;
    this.seenAt = seenAt;
    // A counter that was refunded in full must come back as 0, if the store rolls back to before the refund.
    this.resetAt = used === 0 && this.limit.isCounter ? this.limit.endOfPeriod(seenAt)! : resetAt;
    this.lineage = status.lineage;
    this.books =
      books && books.closed.length > MAX_CLOSED_NUMBERS
        ? { ...books, closed: books.closed.slice(0, MAX_CLOSED_NUMBERS) }
        : books;
    return others;
  }

  /** How much of what is left this instance may admit, if the store failed at `failedAt`. */
  shareAt(failedAt: number, trafficShare: number): number {
    return failedAt - this.seenAt < SHARE_LASTS_MS ? this.own + this.unknown * trafficShare : trafficShare;
  }
}

/** One record, as the store last showed it. */
export class RecordSighting {
  readonly counts: CountSighting[];
  blockedUntil = 0;
  isBanned = false;
  /** 0 unless a block, or its end, was seen. */
  blockSeenAt = 0;
  /** The shard's marker at the last sighting. */
  beat = 0;
  /** Set until the record has been put back. */
  loss: Loss | undefined;
  restoredFrom: Loss | undefined;
  /** When this instance last charged it, while its claim to the key is large enough to be checked. */
  claimedAt = 0;
  #digest = 0;
  /** Each reply looks for its count, and a record is seldom in the CPU's cache. This saves two reads from memory. */
  readonly #first: CountSighting | undefined;

  constructor(
    readonly policy: Policy,
    readonly key: string,
    readonly shard: number,
  ) {
    this.counts = policy.limits.map((limit) => new CountSighting(limit));
    this.#first = this.counts[0];
  }

  /** Names the record to other instances. */
  get digest(): number {
    this.#digest ||= digestOfRecord(this);
    return this.#digest;
  }

  get endsAt(): number {
    let endsAt = this.blockedUntil;
    for (const count of this.counts) endsAt = Math.max(endsAt, count.endsAt);
    return endsAt;
  }

  /** A charge on every count that is known of. */
  get charge(): Charge {
    return { policy: this.policy.with({ limits: this.counts.map(({ limit }) => limit) }), key: this.key, cost: 1 };
  }

  countOf(limit: Meter): CountSighting {
    if (this.#first?.limit.id === limit.id) return this.#first;
    const { counts } = this;
    for (let i = 0; i < counts.length; i++) {
      if (counts[i]!.limit.id === limit.id) return counts[i]!;
    }
    return counts[counts.push(new CountSighting(limit)) - 1]!;
  }

  seeBlock(until: number, at: number, isBanned = false): void {
    if (until === 0 && this.blockSeenAt === 0) return;
    this.blockedUntil = until;
    this.isBanned = isBanned;
    this.blockSeenAt = at;
  }

  /** For a reset at `at`. What was seen later stands. */
  seeReset(at: number): void {
    if (Math.floor(this.blockSeenAt) <= at) this.seeBlock(0, at);
    for (const count of this.counts) if (Math.floor(count.seenAt) <= at) count.seeReset(at);
  }

  /** The charge for a `restore`. Unless it `isDue`, it only marks where the charges since the loss begin. */
  recall({ soundAt, isEmptied, isCertain }: Loss, now: number, isDue: boolean): Charge {
    const counts = this.counts.map(({ limit, used, seenAt, resetAt, lineage }) => {
      const isLive = isDue && now < resetAt;
      // A slot is put back by its holder's next renewal. Any other count that is not exact is raised only if need be.
      if (limit.isHeld || !(limit.isCounter || isCertain)) return { used: 0, seenAt: 0, since: now, until: 0 };
      if (!isLive) return { used: 0, seenAt: 0, since: now, until: limit.endOfPeriod(now) ?? now + limit.windowMs };
      return {
        used: limit.leftOf(used, now - seenAt),
        seenAt,
        since: limit.startOfPeriod(seenAt),
        until: resetAt,
        lineage,
      };
    });
    const block = { until: this.blockedUntil, isBan: this.isBanned, seenAt: isDue ? this.blockSeenAt : 0 };
    return {
      ...this.charge,
      amendments: this.counts.map((count) => (isDue && now < count.endsAt ? count.amendment : NO_AMENDMENT)),
      recollection: {
        counts,
        block,
        soundAt: Math.max(soundAt, ...this.counts.map(({ seenAt }) => Math.floor(seenAt))),
        isEmptied,
      },
    };
  }
}

export const digestOfRecord = ({ policy, key }: Pick<Charge, 'policy' | 'key'>): number =>
  hash48(recordId({ policy, key, cost: 0 }));

/** The records that this instance has seen. */
export class Sightings implements Iterable<RecordSighting> {
  size = 0;
  readonly #scopes = new Map<string, Map<string, RecordSighting>>();
  #lastScope: string | undefined;
  #lastRecords: Map<string, RecordSighting> | undefined;
  #thinning: Generator<void> | undefined;

  get({ policy: { scope }, key }: Charge): RecordSighting | undefined {
    if (scope !== this.#lastScope) {
      this.#lastScope = scope;
      this.#lastRecords = this.#scopes.get(scope);
    }
    return this.#lastRecords?.get(key);
  }

  add({ policy, key }: Charge, shard: number): RecordSighting {
    if (this.#thinning || this.size >= THIN_FROM) this.#makeRoom();
    const record = new RecordSighting(policy, key, shard);
    if (!this.#scopes.has(policy.scope)) this.#scopes.set(policy.scope, new Map());
    this.#scopes.get(policy.scope)!.set(key, record);
    this.#lastScope = undefined;
    this.size++;
    return record;
  }

  deleteIf(isDone: (record: RecordSighting) => boolean): void {
    for (const [scope, records] of this.#scopes) {
      for (const record of records.values()) if (isDone(record) && records.delete(record.key)) this.size--;
      if (records.size === 0) this.#scopes.delete(scope);
    }
    this.#lastScope = undefined;
  }

  *[Symbol.iterator](): Iterator<RecordSighting> {
    for (const records of this.#scopes.values()) yield* records.values();
  }

  // Each new record pays for one step, since the whole would hold up every call for 60 ms.
  #makeRoom(): void {
    do {
      this.#thinning ??= this.#thin();
      if (this.#thinning.next().done) this.#thinning = undefined;
    } while (this.size >= MAX_SIGHTINGS);
  }

  *#thin(): Generator<void> {
    const ends: number[] = [];
    for (const { endsAt } of this) if (ends.push(endsAt) % RECORDS_PER_STEP === 0) yield;
    const excess = this.size - KEPT_SIGHTINGS;
    if (excess <= 0) return;
    const sorted = new Float64Array(ends).sort();
    const cutoff = sorted[excess - 1]!;
    // Of those that end together, as a month's quotas do, the first seen go.
    let ties = excess - sorted.indexOf(cutoff);
    let visited = 0;
    for (const { policy, key, endsAt } of this) {
      if (this.size <= KEPT_SIGHTINGS) return;
      const goes = endsAt < cutoff || (endsAt === cutoff && ties-- > 0);
      if (goes && this.#scopes.get(policy.scope)!.delete(key)) this.size--;
      if (++visited % RECORDS_PER_STEP === 0) yield;
    }
  }
}
