import type { Meter } from '../algorithms/limit.js';
import { slidingWindow } from '../algorithms/sliding-window.js';
import type { StampedStatus } from '../algorithms/status.js';
import { MAX_COUNT } from '../common/arguments.js';
import { BoundedMap } from '../common/bounded-map.js';
import { andThen, type MaybePromise } from '../common/promises.js';
import { type Adjustment, type Charge, countId } from '../model/charge.js';
import { EngineDecision } from '../model/decision.js';
import { type Outcome, StoreError } from '../model/outcome.js';
import { Policy } from '../model/policy.js';
import {
  asStored,
  companionOf,
  levelOf,
  type Spending,
  type Thresholds,
  takesThresholds,
} from '../model/thresholds.js';
import type { Ticket } from '../model/ticket.js';
import { type Backend, isLocal } from '../stores/store.js';

/**
 * The units that calls have reserved and not yet settled, beside the counts that hold them. What was spent is a count
 * less these. A reservation whose process died fades from here after an hour, since its charge stands.
 */
const OPEN = slidingWindow({ name: 'sluicegate:open', limit: MAX_COUNT, window: '1h', segments: 2 }) as Meter;

const RECHECK_REFUSALS_MS = 60_000;
const MAX_REFUSALS_NOTED = 100_000;

const taking = (take: number): Adjustment => ({ take, giveBack: 0, stamp: { at: 0, mark: 0 } });
/** Counts the times that a period was found full, by a refusal or by a call that filled it. */
const fullMarkOf = (limit: Meter, quota: number): Meter => companionOf(limit, `full:${quota}`);
const tracksOpen = ({ policy, isReservation }: Charge): boolean => !!policy.thresholds && isReservation !== undefined;

/** Finds the thresholds that settled costs cross, and the first refusal of a period. */
export class ThresholdWatch {
  readonly #store: Backend;
  readonly #openPolicies = new WeakMap<Policy, Policy>();
  /** For each count, until when a refusal is no news. */
  readonly #refusals = new BoundedMap<string, number>(MAX_REFUSALS_NOTED);
  /** Set while an event waits for the store, so that later ones do not overtake it. */
  #backlog: Promise<void> | undefined;

  constructor(store: Backend) {
    this.#store = store;
  }

  /** Decides through `consume`, in which reservations are noted as open. */
  consume(
    charges: readonly Charge[],
    consume: (charges: readonly Charge[]) => MaybePromise<EngineDecision>,
  ): MaybePromise<EngineDecision> {
    if (!charges.some(({ policy }) => policy.thresholds)) return consume(charges);
    for (const charge of charges) charge.policy.thresholds?.onCharging?.(charge);
    // Charges that were merged come as one for each limit.
    const tracked = charges.filter(
      (charge, i) => tracksOpen(charge) && charges.findIndex(sharesRecordWith(charge)) === i,
    );
    const opening = tracked.map((charge) => this.#onOpen(charge, charge.isReservation ? charge.cost : 0));
    return andThen(consume(tracked.length > 0 ? [...charges, ...opening] : charges), (whole) => {
      const decision = tracked.length > 0 ? withoutLast(whole, tracked.length).answers(charges) : whole;
      const reports: MaybePromise<unknown>[] = [];
      let next = 0;
      for (const charge of decision.charges) {
        const place = tracked.findIndex(sharesRecordWith(charge));
        const open = place < 0 ? 0 : whole.limits[decision.limits.length + place]!.used;
        for (const limit of charge.policy.limits) {
          const status = whole.limits[next++]!;
          if (!isWatched(charge, limit)) continue;
          const units = charge.isReservation ? 0 : charge.cost;
          if (whole.allowed)
            reports.push(this.#report(charge, spendingOf(limit, status.capacity, status, open), units));
          else if (whole.reason === 'limit' && whole.source === 'store' && !status.allowed && !charge.isTentative)
            reports.push(this.#refused(charge, limit, status.capacity));
        }
      }
      return andThen(whenAll(reports), () => decision);
    });
  }

  /** Makes the change that settles a ticket through `adjust`, in which its reservation is closed. */
  async settle(
    ticket: Ticket,
    change: Charge,
    adjust: (charges: readonly Charge[]) => Promise<Outcome>,
  ): Promise<boolean> {
    const isTracked = change.policy.thresholds && ticket.isReservation !== undefined;
    const closed = isTracked && ticket.isReservation ? ticket.cost : 0;
    if (closed === 0 && change.adjustments!.every(({ giveBack, take }) => giveBack + take === 0)) return true;
    const adjustments = [{ giveBack: closed, take: 0, stamp: ticket.limits[0]!.stamp }];
    const closing = isTracked ? [{ ...change, ...this.#onOpen(change, ticket.cost), adjustments }] : [];
    const outcome = await adjust(change.policy.limits.length > 0 ? [change, ...closing] : closing);
    if (outcome instanceof StoreError) return false;
    const open = isTracked ? outcome.limits.at(-1)!.used : 0;
    const reports = change.policy.limits.map((limit, i) => {
      const { quota = limit.quota } = ticket.limits.find(({ id }) => id === limit.id)!;
      const { take, giveBack } = change.adjustments![i]!;
      if (!isWatched(change, limit)) return undefined;
      return this.#report(change, spendingOf(limit, quota, outcome.limits[i]!, open), closed + take - giveBack);
    });
    await whenAll(reports);
    return true;
  }

  /** Reports what an `adjust` has reached that waited for the store through an outage. */
  written({ storedResults }: EngineDecision): void {
    for (const { charge, limits } of storedResults) {
      const { thresholds } = charge.policy;
      for (const [i, limit] of charge.policy.limits.entries()) {
        const spending = spendingOf(limit, limit.quota, limits[i]!, 0);
        if (!isWatched(charge, limit) || spending.used < levelOf(spending.quota, thresholds!.percents[0]!)) continue;
        if (!thresholds!.onPassed) void this.#report(charge, spending, charge.adjustments![i]!.take);
        // Under a rule, some of the count may be reserved.
        else
          void andThen(
            this.#read(charge, spending, 0),
            (read) => read && this.#report(charge, { ...spending, used: read.used }, 0),
          );
      }
    }
  }

  /**
   * Reports the thresholds that `units` more took a count across. The store changes a count atomically, so each
   * threshold lies within the units of exactly one call, in whichever process.
   */
  #report(charge: Charge, spending: Spending, units: number): MaybePromise<unknown> {
    const thresholds = charge.policy.thresholds!;
    const heard: MaybePromise<void>[] = [];
    for (const percent of thresholds.percents) {
      const level = levelOf(spending.quota, percent);
      if (spending.used < level) break;
      const event = eventOf(thresholds, charge.key, spending, percent);
      if (spending.used - units >= level) thresholds.onPassed?.(event);
      else if (thresholds.onPassed) thresholds.onCross(event);
      else {
        // A refusal may have sent 100% already. If the store fails, it is better sent twice than never.
        const isNews =
          percent !== 100 || andThen(this.#read(charge, spending, 1), (read) => (read?.timesFull ?? 1) < 2);
        heard.push(this.#inOrder(isNews, () => thresholds.onCross(event)));
      }
    }
    return whenAll(heard);
  }

  /** Tells `onPassed` of all that the key has reached under that quota, if its count is of that period. */
  async recall(charge: Charge, period: Omit<Spending, 'used'>): Promise<void> {
    const reading = await this.#read(charge, period, 0);
    if (reading?.resetAt !== period.resetAt) return;
    const thresholds = charge.policy.thresholds!;
    this.#report(charge, reading, 0);
    if (reading.timesFull > 0 && thresholds.percents.includes(100))
      thresholds.onPassed?.(eventOf(thresholds, charge.key, reading, 100));
  }

  #refused(charge: Charge, limit: Meter, quota: number): MaybePromise<void> {
    const thresholds = charge.policy.thresholds!;
    const id = `${quota} ${countId(charge, limit)}`;
    const now = this.#store.now();
    if (now < (this.#refusals.get(id) ?? 0)) return;
    this.#refusals.set(id, Math.min(now + RECHECK_REFUSALS_MS, limit.endOfPeriod(now)!));
    const heard = andThen(this.#read(charge, { limit, quota }, 1), (reading) => {
      if (!reading) return void this.#refusals.delete(id);
      this.#report(charge, reading, 0);
      if (!thresholds.percents.includes(100)) return;
      const event = eventOf(thresholds, charge.key, reading, 100);
      // Under a rule, the call that filled the period leaves no mark, and its own figure is the one to send.
      const isNews = reading.timesFull === 1 && !(thresholds.onPassed && reading.used >= levelOf(reading.quota, 100));
      return isNews ? this.#inOrder(true, () => thresholds.onCross(event)) : thresholds.onPassed?.(event);
    });
    // No request waits for a webhook.
    return thresholds.onPassed ? undefined : heard;
  }

  /** Reads how a count stands, after adding `marks` to the times that it was found full. */
  #read(
    { policy, key }: Charge,
    { limit, quota }: Pick<Spending, 'limit' | 'quota'>,
    marks: 0 | 1,
  ): MaybePromise<(Spending & { timesFull: number }) | undefined> {
    // With no marks, no call is behind the reading to tell the key's own calendar.
    const view = marks > 0 ? (meter: Meter) => meter : asStored;
    const limits = [view(limit), OPEN, view(fullMarkOf(limit, quota))];
    const adjustments = [0, 0, marks].map(taking);
    const charges = [{ policy: policy.with({ limits, ban: undefined }), key, cost: 1, adjustments }];
    const operation = marks > 0 ? 'adjust' : 'peek';
    const store = this.#store;
    const reading: MaybePromise<Outcome> = isLocal(store)
      ? store.runSync(operation, charges)
      : new Promise((resolve) => store.run(operation, charges, resolve));
    return andThen(reading, (outcome) => {
      if (outcome instanceof StoreError) return undefined;
      const [count, open, mark] = outcome.limits as [StampedStatus, StampedStatus, StampedStatus];
      // A count of nothing has no period of its own.
      const { resetAt } = count.used > 0 ? count : mark;
      return { ...spendingOf(limit, quota, count, open.used), resetAt, timesFull: mark.used };
    });
  }

  #inOrder(isNews: MaybePromise<boolean>, tell: () => void): MaybePromise<void> {
    const tellIf = (known: boolean): void => (known ? tell() : undefined);
    if (!this.#backlog && !(isNews instanceof Promise)) return tellIf(isNews);
    const told = Promise.all([isNews, this.#backlog]).then(([known]) => {
      if (this.#backlog === told) this.#backlog = undefined;
      tellIf(known);
    });
    this.#backlog = told;
    return told;
  }

  /** The policies are kept, since stores encode each only once. */
  #onOpen({ policy, key }: Charge, cost: number): Charge {
    if (!this.#openPolicies.has(policy)) {
      const { scope, onStoreFailure, timeoutMs, clock } = policy;
      this.#openPolicies.set(policy, new Policy({ scope, limits: [OPEN], onStoreFailure, timeoutMs, clock }));
    }
    return { policy: this.#openPolicies.get(policy)!, key, cost };
  }
}

const sharesRecordWith =
  ({ policy, key }: Charge) =>
  (other: Charge): boolean =>
    other.key === key && other.policy.scope === policy.scope;

/** Counts that are kept during an outage are partial, and report nothing. */
const isWatched = ({ policy, isLocal }: Charge, limit: Meter): boolean =>
  policy.thresholds !== undefined && !isLocal && takesThresholds(limit);

/** Thresholds are percentages of all that the key may use, so its override and its credit outrank `quota`. */
const spendingOf = (
  limit: Meter,
  quota: number,
  { used, resetAt, capacity, books }: StampedStatus,
  open: number,
): Spending => ({
  limit,
  quota: books?.entitlement && capacity !== limit.quota ? capacity : quota,
  used: Math.max(0, used - open),
  resetAt,
});

function eventOf({ rule }: Thresholds, key: string, { limit, quota, used, resetAt }: Spending, percent: number) {
  return { type: 'threshold', rule, key, name: limit.name, percent, used, limit: quota, resetAt } as const;
}

/** Each of the last `count` charges has one limit. */
const withoutLast = ({ charges, limits, reason, source }: EngineDecision, count: number): EngineDecision =>
  new EngineDecision(charges.slice(0, -count), limits.slice(0, -count), reason, source);

const whenAll = (reports: readonly MaybePromise<unknown>[]): MaybePromise<unknown> =>
  reports.some((report) => report instanceof Promise) ? Promise.all(reports) : undefined;
