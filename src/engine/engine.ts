import type { Ending } from '../algorithms/adaptive/controller.js';
import type { StampedStatus } from '../algorithms/status.js';
import { andThen, type MaybePromise } from '../common/promises.js';
import { type Charge, recordId } from '../model/charge.js';
import type { EngineDecision } from '../model/decision.js';
import { type Outcome, StoreError } from '../model/outcome.js';
import type { Policy } from '../model/policy.js';
import { adjustmentFor, type Settlement, type Ticket, UNDO } from '../model/ticket.js';
import { type Backend, backendOf, isLocal, type LocalBackend, type Store } from '../stores/store.js';
import { Accounting } from './accounting.js';
import { AdaptiveLimits, hasAdaptive, withoutAdaptive } from './adaptive/index.js';
import { withoutRepeats } from './repeats.js';
import { type Correction, Reservation, type Settler } from './reservation.js';
import { StoreAccess } from './store-access.js';
import { StoredSlot } from './stored-slot.js';
import { ThresholdWatch } from './threshold-watch.js';
import { WaitingRoom, type WaitOptions } from './waiting/room.js';

/** How long a call that has ended may still be settled before its reservation counts toward thresholds. */
const LATE_SETTLEMENT_MS = 10_000;

const engines = new WeakMap<Store, Engine>();

/** Turns charges into one decision. Everything that limits goes through it. There is one for each store. */
export class Engine implements Settler {
  readonly store: Backend;
  readonly accounting: Accounting;
  readonly adaptive: AdaptiveLimits;
  readonly waitingRoom: WaitingRoom;
  readonly thresholds: ThresholdWatch;
  readonly #local: LocalBackend | undefined;
  readonly #access: StoreAccess;
  /** The reservations under thresholds that are no longer open. */
  readonly #closed = new WeakSet<Charge>();

  static of(store: Store): Engine {
    if (!engines.has(store)) engines.set(store, new Engine(backendOf(store)));
    return engines.get(store)!;
  }

  private constructor(store: Backend) {
    const now = (): number => store.now();
    this.store = store;
    this.#local = isLocal(store) ? store : undefined;
    this.#access = new StoreAccess(
      store,
      ({ ticket, charge }) => void this.settleTicket(ticket!, charge.policy, UNDO),
      (decision) => this.#followLateWrite(decision),
    );
    this.accounting = new Accounting(store, async (charge) => {
      const decision = await this.#access.administer('amend', charge);
      this.waitingRoom.wakeFor([charge]);
      return decision;
    });
    this.thresholds = new ThresholdWatch(store);
    this.adaptive = new AdaptiveLimits(now, (charges) => this.waitingRoom.wakeFor(charges));
    this.waitingRoom = new WaitingRoom({
      scheduler: store.scheduler,
      now,
      consume: (charges) => this.consume(charges),
      peek: (charges) => this.peek(charges),
      undo: (decision) => Reservation.of(this, decision).cancel(),
    });
  }

  /** How many changes wait for the store to come back. */
  get waitingWrites(): number {
    return this.#access.waiting;
  }

  /** Decides one or more charges, all or nothing. It answers at once when it can, and always on the memory store. */
  consume(charges: readonly Charge[]): EngineDecision | Promise<EngineDecision> {
    if (charges.length === 1) return this.#consumeDistinct(charges);
    const distinct = withoutRepeats(charges);
    const decision = this.#consumeDistinct(distinct);
    if (distinct === charges) return decision;
    return decision instanceof Promise ? decision.then((known) => known.answers(charges)) : decision.answers(charges);
  }

  /** The store itself, if `consume` would only pass a charge under this policy on to it. */
  shortcutFor(policy: Policy): Pick<LocalBackend, 'consumeOne'> | undefined {
    return policy.needsFollowUp ? undefined : this.#local;
  }

  async peek(charges: readonly Charge[]): Promise<EngineDecision> {
    return (await this.#ask('peek', withoutRepeats(charges))).answers(charges);
  }

  /** How the key stands under each limit. Rejects if the store fails, since what this process counted meanwhile is not what the key has used. */
  async read(policy: Policy, key: string): Promise<readonly StampedStatus[]> {
    const { limits } = await this.adaptive.peek([{ policy, key, cost: 1 }], async (stored) => {
      const outcome = await this.#access.run('peek', stored);
      if (outcome instanceof StoreError) throw outcome;
      return outcome;
    });
    return limits;
  }

  /** Holds the call until it is admitted, or refuses it if that would take too long. Rejects if it is aborted. */
  async wait(charges: readonly Charge[], options: WaitOptions): Promise<EngineDecision> {
    const distinct = withoutRepeats(charges);
    if (!distinct.some(({ policy }) => policy.ban))
      return (await this.waitingRoom.wait(distinct, options)).answers(charges);
    // A try that leads to a wait is no refusal, so only the last answer counts toward a ban.
    const tries = distinct.map((charge) => ({ ...charge, policy: charge.policy.withoutBan() }));
    const decision = await this.waitingRoom.wait(tries, options);
    const struck = decision.reason === 'limit' ? await this.#ask('refuse', distinct) : undefined;
    return (struck?.reason === 'blocked' ? struck : decision).answers(charges);
  }

  /** A `Reservation` sees that each correction is made once. */
  async settle(decision: EngineDecision, corrections: ReadonlyMap<string, Correction>): Promise<boolean> {
    if (!decision.allowed) return true;
    const settling = decision.storedResults.map(({ charge, ticket }) => {
      const correction = corrections.get(recordId(charge));
      if (!ticket || !correction) return true;
      const left = this.#closing(charge, { ...ticket, cost: correction.from ?? ticket.cost });
      return this.settleTicket(left, charge.policy, correction);
    });
    return !(await Promise.all(settling)).includes(false);
  }

  /** Settles by the limits that `policy` has now. The caller sees that it happens once. False if it has to wait. */
  settleTicket(ticket: Ticket, policy: Policy, settlement: Settlement): Promise<boolean> {
    return this.thresholds.settle(ticket, adjustmentFor(ticket, policy, settlement), this.#adjust);
  }

  /** Frees the decision's slots, or only those of one scope. Adaptive limits learn from how the call ended. */
  async release(decision: EngineDecision, ending: Ending, scope?: string): Promise<void> {
    if (decision.charges.some(this.#isOpen))
      this.store.scheduler.after(LATE_SETTLEMENT_MS, () => this.#letStand(decision), { background: true });
    const slots = decision.slots.filter((slot) => (scope ?? slot.scope) === slot.scope);
    for (const slot of slots) slot.stopTiming?.(ending);
    await Promise.all(slots.map((slot) => slot.release()));
  }

  /**
   * Applies the charges' own adjustments to one record, for a change that no ticket stands behind. If the store fails,
   * the change waits for it, and `onLate` hears when it is made.
   */
  async adjust(charges: readonly Charge[], onLate?: (decision: EngineDecision) => void): Promise<Outcome> {
    const outcome = await this.#access.adjust(charges, onLate);
    if (charges[0]!.adjustments!.some(({ giveBack, take }) => giveBack > take)) this.waitingRoom.wakeFor(charges);
    return outcome;
  }

  /** A duration of 0 lifts the block. Rejects if the store fails. */
  async block(policy: Policy, key: string, durationMs: number): Promise<void> {
    await this.#administer('block', policy, key, durationMs);
  }

  /** Clears the key's counts and its block, and says whether some were under other limits. Rejects if the store fails. */
  async reset(policy: Policy, key: string): Promise<boolean> {
    return (await this.#administer('reset', policy, key, 0))?.limits[0]?.isFirst === false;
  }

  #consumeDistinct(charges: readonly Charge[]): EngineDecision | Promise<EngineDecision> {
    return needsFollowUp(charges) ? this.#consumeAndFollowUp(charges) : this.#consumeStored(charges);
  }

  #consumeStored(charges: readonly Charge[]): MaybePromise<EngineDecision> {
    return this.#local ? this.#local.runSync('consume', charges) : this.#access.consume(charges);
  }

  #ask(operation: 'peek' | 'refuse', charges: readonly Charge[]): Promise<EngineDecision> {
    if (hasAdaptive(charges)) return this.adaptive.peek(charges, (stored) => this.#ask(operation, stored));
    return this.#access.ask(operation, charges);
  }

  async #administer(
    operation: 'block' | 'reset',
    policy: Policy,
    key: string,
    cost: number,
  ): Promise<EngineDecision | undefined> {
    this.adaptive.administer(operation, { policy, key, cost });
    const [charge] = withoutAdaptive([{ policy, key, cost }]);
    return charge && this.#access.administer(operation, charge);
  }

  #consumeAndFollowUp(charges: readonly Charge[]): MaybePromise<EngineDecision> {
    const consume = (stored: readonly Charge[]) => this.thresholds.consume(stored, (all) => this.#consumeStored(all));
    return andThen(hasAdaptive(charges) ? this.adaptive.consume(charges, consume) : consume(charges), (decision) => {
      if (decision.allowed && decision.charges.some(({ policy }) => policy.holdsSlots))
        decision.hold(StoredSlot.allOf(decision, this.#adjust));
      return decision;
    });
  }

  #followLateWrite(decision: EngineDecision): void {
    this.waitingRoom.wakeFor(decision.charges);
    this.thresholds.written(decision);
  }

  readonly #isOpen = (charge: Charge): boolean => charge.isReservation === true && !this.#closed.has(charge);

  /** The ticket, as a reservation only the first time. */
  #closing(charge: Charge, ticket: Ticket): Ticket {
    if (!this.#isOpen(charge)) return charge.isReservation ? { ...ticket, isReservation: false } : ticket;
    this.#closed.add(charge);
    return ticket;
  }

  #letStand({ storedResults }: EngineDecision): void {
    for (const { charge, ticket } of storedResults) {
      if (ticket && this.#isOpen(charge)) void this.settleTicket(this.#closing(charge, ticket), charge.policy, {});
    }
  }

  // A field, since a closure made beside a decision would keep it alive for as long as the renewal timer.
  readonly #adjust = (charges: readonly Charge[]): Promise<Outcome> => this.adjust(charges);
}

function needsFollowUp(charges: readonly Charge[]): boolean {
  for (let i = 0; i < charges.length; i++) if (charges[i]!.policy.needsFollowUp) return true;
  return false;
}
