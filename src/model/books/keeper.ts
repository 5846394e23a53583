import type { Books, Entitlement, PeriodCount } from '../../algorithms/books.js';
import { limitIn, startIn, TERMS, termsOf } from '../../algorithms/calendar-quota.js';
import { COUNT, END, SINCE, TIME } from '../../algorithms/fixed-window.js';
import { creditOf, rememberedUntil, spend } from '../../algorithms/grants.js';
import type { Meter, State } from '../../algorithms/limit.js';
import type { Amendment, Recollection, Span } from '../charge.js';
import type { Ledger } from '../ledger.js';
import {
  decodeEntitlement,
  decodePeriods,
  ENTITLEMENT_OFFSET,
  emptyPeriod,
  encodeEntitlement,
  encodePeriods,
  keptUntil,
  newEntitlement,
  PERIODS_OFFSET,
} from './format.js';
import { mergeChange, mergePeriod, mergeSighting, periodAt, spendIn } from './merge.js';

const NO_PERIODS: readonly number[] = [];

/**
 * Spends from the grants whatever the count has gained since they last saw it, or gives back what it has lost. So a
 * shortcut, a restore or an earlier release may change a count and know nothing of grants.
 */
export function catchUp(entitlement: Entitlement, state: State, at: number = state[TIME]): void {
  if (state[END] === 0 || entitlement.end <= state[SINCE]) entitlement.used = entitlement.fromGrants = 0;
  const { grants, used, fromGrants } = entitlement;
  const limit = limitIn(state) < 0 ? Infinity : limitIn(state);
  if (state[COUNT] !== used)
    entitlement.fromGrants = spend(grants, { limit, used, fromGrants }, state[COUNT] - used, at);
  entitlement.used = state[COUNT];
  entitlement.end = state[END];
}

/** The period that a calendar quota's count is of. */
export const periodIn = (state: State, entitlement: Entitlement | undefined): PeriodCount => ({
  start: startIn(state),
  end: state[END],
  limit: limitIn(state),
  used: state[COUNT],
  fromGrants: entitlement?.fromGrants ?? 0,
  changedAt: state[TIME],
  late: 0,
  lateAt: 0,
});

/** Keeps one limit's books in step with its count, for one operation. `redis/books.lua.ts` is its twin. */
export class Bookkeeper {
  entitlement: Entitlement | undefined;
  readonly #ledger: Ledger;
  readonly #plan: Meter;
  readonly #now: number;
  /** When the count's period began. A charge may move its end. */
  #start = 0;

  /** Undefined for a limit that has no books. It reads the ledger, so it comes before the count is read. */
  static of(ledger: Ledger, plan: Meter, now: number): Bookkeeper | undefined {
    return plan.keep !== undefined || ledger.find(plan.id + ENTITLEMENT_OFFSET)
      ? new Bookkeeper(ledger, plan, now)
      : undefined;
  }

  /** @param plan The limit that the caller gave, before any override. */
  constructor(ledger: Ledger, plan: Meter, now: number) {
    this.#ledger = ledger;
    this.#plan = plan;
    this.#now = now;
    const stored = ledger.find(plan.id + ENTITLEMENT_OFFSET);
    if (!stored) return;
    const entitlement = decodeEntitlement(stored);
    if (plan.isCounter) catchUp(entitlement, ledger.read(plan.id));
    entitlement.grants = entitlement.grants.filter((grant) => rememberedUntil(grant) > now);
    this.entitlement = entitlement;
  }

  /** The limit in force. */
  get limit(): Meter {
    const override = this.entitlement?.override;
    return override && this.#now < override.until ? this.#plan.withQuota(override.amount) : this.#plan;
  }

  creditAt(time: number): number {
    return this.entitlement ? creditOf(this.entitlement.grants, time) : 0;
  }

  /** How many more units fit, with `used` in use. */
  roomUnder({ allowance }: Meter, used: number): number {
    return Math.max(0, allowance - used + this.#fromGrants(used)) + this.creditAt(this.#now);
  }

  /** What `used` may reach before nothing remains. Overage that came before a grant takes nothing from it. */
  capacityAt(used: number): number {
    const credit = this.creditAt(this.#now);
    const covered = this.limit.quota + this.#fromGrants(used);
    return credit > 0 ? Math.max(used, covered) + credit : covered;
  }

  /** With `isAlways`, also if there is nothing in them that the count's own figures do not say. */
  booksOf(state: State, isAlways: boolean): Books | undefined {
    const { entitlement } = this;
    const closed = this.#ledger.find(this.#plan.id + PERIODS_OFFSET);
    if (!(isAlways || entitlement || closed)) return undefined;
    const isCounted = this.#plan.keep !== undefined && state[COUNT] > 0;
    return { entitlement, latest: isCounted ? periodIn(state, entitlement) : undefined, closed: closed ?? NO_PERIODS };
  }

  /** Comes before the count changes: if its period has ended, that joins the closed ones. Says whether it did. */
  closeIfOver(state: State): boolean {
    const plan = this.#plan;
    if (plan.keep === undefined) return false;
    this.#start = startIn(state);
    if (state[COUNT] === 0 || plan.used(state, Math.max(state[TIME], this.#now)) > 0) return false;
    this.#changePeriods((periods) => mergePeriod(periods, periodIn(state, this.entitlement), [], false, 0));
    state[COUNT] = 0;
    if (this.entitlement) this.entitlement.used = this.entitlement.fromGrants = 0;
    return true;
  }

  /** Gives back units of a charge that was made `at`, if its period has closed. */
  refundClosed(state: State, units: number, at: number): void {
    const isOpen = state[COUNT] > 0 && at >= state[SINCE];
    if (isOpen || !this.#ledger.find(this.#plan.id + PERIODS_OFFSET)) return;
    this.#changePeriods((periods) => {
      const period = periods.find(({ start, end }) => start <= at && at < end);
      if (period) this.#changeLate(period, -Math.min(units, period.used), at);
    });
  }

  /** Adds units that were admitted during an outage, in a period that has closed since. */
  addLate(units: number, { since, until }: Span): void {
    if (this.#plan.keep === undefined) return;
    this.#changePeriods((periods) =>
      this.#changeLate(periodAt(periods, emptyPeriod(until, this.limit.quota)), units, since),
    );
  }

  /** Comes after a charge, and notes the terms on which it was made. */
  noteCharge(state: State): void {
    const plan = this.#plan;
    const { limit, entitlement } = this;
    if (entitlement) entitlement.replaced = limit === plan ? -1 : plan.quota;
    if (plan.keep === undefined) return;
    const start = plan.startOfPeriod(this.#now);
    const isOwnPeriod = state[SINCE] >= start && state[END] === plan.endOfPeriod(this.#now);
    state[TERMS] = termsOf(limit.quota, isOwnPeriod ? start : this.#start, state[END]);
  }

  /** Comes after the count has changed. Any new units are spent as of `at`. */
  save(state: State, at: number, changedAt: number = this.#now): void {
    const { entitlement } = this;
    if (!entitlement) return;
    if (this.#plan.isCounter) catchUp(entitlement, state, at);
    entitlement.changedAt = Math.max(entitlement.changedAt, changedAt);
    this.#ledger.write(this.#plan.id + ENTITLEMENT_OFFSET, encodeEntitlement(entitlement), keptUntil(entitlement));
  }

  /** Merges in a change or a sighting. `restoreCount` puts back the count that goes with a sighting. */
  amend({ entitlement, periods, seenAt }: Amendment, loss?: Recollection, restoreCount?: (limit: Meter) => void): void {
    const [ledger, plan, now] = [this.#ledger, this.#plan, this.#now];
    const before = ledger.read(plan.id);
    if (loss && this.closeIfOver(before)) ledger.write(plan.id, before, 0);
    const open = periods.find(({ end }) => end > now);
    const own = periodIn(before, undefined);
    const { limit, start } = open && (own.used === 0 || own.limit < 0 || open.changedAt > own.changedAt) ? open : own;

    if (entitlement && !this.entitlement) {
      this.entitlement = newEntitlement(now);
      // What was over the limit before the first grant stays overage.
      if (plan.isCounter) catchUp(this.entitlement, before);
    }
    if (entitlement && seenAt === 0) mergeChange(this.entitlement!, entitlement, now);
    const isLater =
      !!entitlement &&
      seenAt > 0 &&
      mergeSighting(this.entitlement!, entitlement, seenAt, loss ?? { soundAt: now, isEmptied: true });
    if (loss && plan.keep !== undefined)
      this.#mergeClosed(
        periods.filter(({ end }) => end <= now),
        isLater,
        seenAt,
        loss,
      );

    restoreCount?.(this.limit);
    const state = ledger.read(plan.id);
    if (plan.keep !== undefined && state[COUNT] > 0 && limit >= 0 && seenAt > 0) {
      state[TERMS] = termsOf(limit, start, state[END]);
      ledger.write(plan.id, state, plan.keepUntil(state, state[END]));
    }
    this.save(state, seenAt || now, loss ? 0 : now);
  }

  #fromGrants(used: number): number {
    return used > 0 ? (this.entitlement?.fromGrants ?? 0) : 0;
  }

  #changeLate(period: PeriodCount, units: number, at: number): void {
    spendIn(period, this.entitlement?.grants ?? [], units, at);
    period.late += units;
    period.lateAt = Math.max(this.#now, period.lateAt + 1);
  }

  #mergeClosed(seen: readonly PeriodCount[], isLater: boolean, seenAt: number, loss: Recollection): void {
    if (seen.length === 0 && !isLater) return;
    this.#changePeriods((periods) => {
      // Grants that have gone back to the sighting know nothing of the periods that began after it.
      const unseen = periods.filter(({ end }) => isLater && end > seenAt && !seen.some((each) => each.end === end));
      for (const period of [...seen, ...unseen.map(({ end, limit }) => emptyPeriod(end, limit))]) {
        mergePeriod(periods, period, this.entitlement?.grants ?? [], isLater, seenAt, loss);
      }
    }, seen.length);
  }

  /** Under `keep: 0` a period still stays if it has spent from grants, since a late refund must find it. */
  #changePeriods(change: (periods: PeriodCount[]) => void, atLeast = 0): void {
    const plan = this.#plan;
    const periods = decodePeriods(this.#ledger.find(plan.id + PERIODS_OFFSET) ?? NO_PERIODS);
    const stored = periods.length;
    change(periods);
    const kept = periods.slice(0, Math.max(plan.keep!, atLeast, stored > 0 || this.entitlement ? 1 : 0));
    if (kept.length === 0) return;
    const state = encodePeriods(kept);
    this.#ledger.write(plan.id + PERIODS_OFFSET, state, plan.keepUntil(state, kept[0]!.end));
  }
}
