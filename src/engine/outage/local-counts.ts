import type { Meter } from '../../algorithms/limit.js';
import type { Stamp } from '../../algorithms/status.js';
import type { Adjustment, Charge, Operation } from '../../model/charge.js';
import type { EngineDecision } from '../../model/decision.js';
import { MemoryBackend } from '../../stores/memory/index.js';
import type { Arrears, Debt, LocalCount } from './arrears.js';
import type { CountSighting, Sightings } from './sightings.js';

/** However idle an instance was, it can serve a client. */
const MIN_SHARE = 1 / 1024;
const NO_STAMP = { at: 0, mark: 0 };

export interface Outlook {
  /** The store's time, as near as is known. */
  now(): number;
  /** When the store last answered. */
  failedAt(charge: Charge): number;
  trafficShare(): number;
}

/** What `units` stand for in a count that all instances are charging at once. */
const scaled = (units: number, share: number): number => Math.floor(units / share + 1e-9);

/**
 * Stands in for the store's records. Each goes on from its last sighting, and takes each charge as if the other
 * instances had made theirs too: with a share of a quarter, four times over. So an instance admits its share of what
 * was left and of what comes back, under any algorithm.
 */
export class LocalCounts {
  readonly #sightings: Sightings;
  readonly #arrears: Arrears;
  readonly #outlook: Outlook;
  readonly #counts: MemoryBackend;
  /** Set while a sighting is charged at its own time. */
  #time: number | undefined;

  constructor(sightings: Sightings, arrears: Arrears, outlook: Outlook) {
    this.#sightings = sightings;
    this.#arrears = arrears;
    this.#outlook = outlook;
    this.#counts = new MemoryBackend({ clock: () => this.#time ?? outlook.now() });
  }

  /** With `isForced`, a call to consume is admitted whether or not it fits. */
  decide(operation: Operation, charges: readonly Charge[], isForced: boolean): EngineDecision {
    const debts = charges.map((charge) => this.#open(charge));
    if (isForced && operation !== 'consume') return this.#counts.runSync('peek', charges);
    const taking = (charge: Charge): Charge => withAdjustments(charge, (limit) => taken(limit.unitsFor(charge.cost)));
    const decision = isForced
      ? this.#counts.runSync('adjust', charges.map(taking))
      : this.#counts.runSync(operation, charges);
    if (operation !== 'consume' || !decision.allowed) return decision;

    for (const [i, charge] of charges.entries()) {
      const debt = debts[i];
      if (!debt) this.#arrears.noteDropped(charge.cost);
      const others = withAdjustments(charge, (limit) => {
        const units = limit.unitsFor(charge.cost);
        const count = debt && this.#countOf(debt, limit);
        return taken((count ? this.#owe(debt, count, units) : scaled(units, this.#shareOf(charge))) - units);
      });
      if (others.adjustments!.some(({ take }) => take > 0)) this.#counts.runSync('adjust', [others]);
    }
    return decision;
  }

  /** Settles a charge that was admitted here, as far as it is still unwritten. Gives what is left for the store. */
  settle(charge: Charge): Charge {
    const debt = this.#arrears.find(charge);
    const record = this.#sightings.get(charge);
    const rest: Adjustment[] = [];
    const local = withAdjustments(charge, (limit, i) => {
      const { giveBack, take, stamp } = charge.adjustments![i]!;
      const count = debt?.counts.has(limit.id) ? this.#countOf(debt, limit) : undefined;
      if (count && count.owed > 0 && stamp.at >= count.since && count.owed + take >= giveBack) {
        rest.push(taken(0));
        const change = this.#owe(debt!, count, take - giveBack);
        // A slot that is renewed moves, with all that it stands for.
        const moved = scaled(Math.min(giveBack, take), count.share);
        return { giveBack: moved + Math.max(0, -change), take: moved + Math.max(0, change), stamp };
      }
      rest.push({ giveBack, take, stamp: (!limit.isCounter && record?.countOf(limit).lateStamp) || stamp });
      return taken(0);
    });
    if (debt?.counts.size) this.#counts.runSync('adjust', [local]);
    return { ...charge, adjustments: rest, isLocal: false };
  }

  /** The figures after a change that needed nothing of the store. */
  show(charges: readonly Charge[]): EngineDecision {
    return this.#counts.runSync(
      'adjust',
      charges.map((charge) => withAdjustments(charge, () => taken(0))),
    );
  }

  /** Shows in the local counts a change that waits for the store. */
  reflect(charge: Charge): void {
    const debt = this.#open(charge);
    if (!debt) return;
    const local = withAdjustments(charge, (limit, i) => {
      const { giveBack, take, stamp } = charge.adjustments![i]!;
      const { share, seenStamp, until } = this.#countOf(debt, limit);
      const isOver = limit.isCounter && limit.endOfPeriod(stamp.at) !== until;
      return { giveBack: seenStamp && !isOver ? giveBack : 0, take: scaled(take, share), stamp: seenStamp ?? NO_STAMP };
    });
    this.#counts.runSync('adjust', [local]);
  }

  /** Takes off what is owed a charge that the store turns out to have made, at `at`. False if that much is not owed. */
  strikeOut(debt: Debt, limit: Meter, units: number, at: number): boolean {
    const count = debt.counts.get(limit.id);
    if (!count || count.owed < units || (limit.isCounter && limit.endOfPeriod(at) !== count.until)) return false;
    count.owed -= units;
    return true;
  }

  /** The charge that writes what was admitted and still counts, if anything. It is then no longer owed. */
  takeOwed(debt: Debt): Charge | undefined {
    const counts = [...debt.counts.values()].filter(({ owed }) => owed > 0);
    if (counts.length === 0) return undefined;
    const charge = { ...debt.charge, policy: debt.charge.policy.with({ limits: counts.map(({ limit }) => limit) }) };
    const { limits } = this.#counts.runSync('peek', [charge]);
    return withAdjustments(charge, (limit, i) => {
      const count = counts[i]!;
      const { owed, share, since, until } = count;
      count.owed = 0;
      if (limit.isCounter) return { ...taken(owed), late: { since, until } };
      return taken(Math.min(owed, Math.ceil(limits[i]!.used * share - 1e-9)));
    });
  }

  /** For a record that the store is up to date with, or that an operator has changed. */
  apply(operation: 'block' | 'reset', charge: Charge): void {
    if (this.#counts.size === 0) return;
    if (operation === 'reset') this.#counts.remove(charge);
    else this.#counts.runSync(operation, [charge]);
  }

  clear(): Promise<void> {
    return this.#counts.clear();
  }

  /** Undefined if too much waits already. A record that was seen always gets one, which stands for its sighting. */
  #open(charge: Charge): Debt | undefined {
    const record = this.#sightings.get(charge);
    if (this.#arrears.isFull && !record && !this.#arrears.find(charge)) return undefined;
    const debt = this.#arrears.stall(this.#arrears.open(charge));
    const blockedMs = debt.counts.size === 0 && record ? record.blockedUntil - this.#outlook.now() : 0;
    if (blockedMs > 0) this.#counts.runSync('block', [{ ...charge, cost: blockedMs }]);
    for (const limit of charge.policy.limits) {
      if (debt.counts.has(limit.id)) continue;
      const seen = record?.countOf(limit);
      const seenStamp = seen && this.#goOnFrom(charge, seen);
      if (seen?.books?.entitlement) {
        const amendments = [{ ...seen.amendment, periods: [] }];
        this.#counts.runSync('amend', [{ ...charge, policy: charge.policy.with({ limits: [limit] }), amendments }]);
      }
      const share = this.#shareOf(charge, seen);
      debt.counts.set(limit.id, { limit, share, owed: 0, since: 0, until: 0, seenStamp });
    }
    return debt;
  }

  #shareOf(charge: Charge, seen?: CountSighting): number {
    const traffic = this.#outlook.trafficShare();
    return Math.min(1, Math.max(MIN_SHARE, seen?.shareAt(this.#outlook.failedAt(charge), traffic) ?? traffic));
  }

  #goOnFrom({ policy, key }: Charge, { limit, used, seenAt, resetAt }: CountSighting): Stamp | undefined {
    const now = this.#outlook.now();
    if (used === 0 || now >= resetAt) return undefined;
    // A window's units are all taken to be as new as its newest.
    const isWindow = !limit.isCounter && limit.algorithm !== 'token-bucket';
    this.#time = limit.isCounter ? now : Math.min(seenAt, now, isWindow ? resetAt - limit.windowMs : now);
    const charge = { policy: policy.with({ limits: [limit] }), key, cost: used, adjustments: [taken(used)] };
    const { stamp } = this.#counts.runSync('adjust', [charge]).limits[0]!;
    this.#time = undefined;
    return stamp;
  }

  /** What was admitted in a period that has ended is owed only to a calendar quota, which bills it. */
  #countOf(debt: Debt, limit: Meter): LocalCount {
    const count = debt.counts.get(limit.id)!;
    count.limit = limit;
    const now = this.#outlook.now();
    if (now < count.until) return count;
    const { owed, since, until } = count;
    if (owed > 0 && limit.keep !== undefined) {
      const policy = debt.charge.policy.with({ limits: [limit] });
      this.#arrears.add(
        debt,
        [{ ...debt.charge, policy, adjustments: [{ ...taken(owed), late: { since, until } }] }],
        now,
      );
    }
    [count.owed, count.until] = [0, limit.endOfPeriod(now) ?? Infinity];
    return count;
  }

  /** Returns by how much that changes the local count. */
  #owe(debt: Debt, count: LocalCount, units: number): number {
    const before = count.owed;
    debt.changedAt = this.#outlook.now();
    if (before === 0) count.since = debt.changedAt;
    count.owed += units;
    // A slot must give back just what it took.
    if (count.limit.isHeld) return Math.round(1 / count.share) * units;
    return scaled(count.owed, count.share) - scaled(before, count.share);
  }
}

const taken = (take: number): Adjustment => ({ giveBack: 0, take, stamp: NO_STAMP });

const withAdjustments = (charge: Charge, adjustmentOf: (limit: Meter, index: number) => Adjustment): Charge => ({
  ...charge,
  adjustments: charge.policy.limits.map(adjustmentOf),
});
