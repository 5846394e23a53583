import { ArgumentError } from '../algorithms/arguments.js';
import { type Charge, type Operation, type Outcome, type Reply, StoreError } from '../stores/command.js';
import { Verdict } from '../stores/decision.js';
import { MemoryBackend } from '../stores/memory/index.js';
import type { Policy } from '../stores/policy.js';
import { Backend, type Store } from '../stores/store.js';
import { KnownRefusals } from './known-refusals.js';
import { Leases } from './leases.js';
import { withoutRepeats } from './repeats.js';
import { HeldSlots } from './slots.js';
import { WaitingRoom, type WaitOptions } from './waiting.js';

const engines = new WeakMap<Store, Engine>();

/** Turns charges into one decision. Every door goes through it. There is one for each store. */
export class Engine {
  readonly store: Backend;
  /** The store, if it answers at once. Such a store needs no cache, no leases and no failure policy. */
  readonly #memory: MemoryBackend | undefined;
  readonly #refusals = new KnownRefusals();
  readonly #leases: Leases;
  readonly #waitingRoom: WaitingRoom;
  readonly #slots = new WeakMap<Verdict, HeldSlots>();
  readonly #settled = new WeakMap<Verdict, Set<Charge>>();
  #localCounts: MemoryBackend | undefined;

  static of(store: Store): Engine {
    if (!(store instanceof Backend)) {
      throw new ArgumentError('store', store, 'Pass what memoryStore(), redisStore() or memcachedStore() returns.');
    }
    if (!engines.has(store)) engines.set(store, new Engine(store));
    return engines.get(store)!;
  }

  private constructor(store: Backend) {
    const now = (): number => store.now();
    this.store = store;
    this.#memory = store instanceof MemoryBackend ? store : undefined;
    this.#leases = new Leases({ now, send: (operation, charges, reply) => this.#send(operation, charges, reply) });
    this.#waitingRoom = new WaitingRoom({
      now,
      consume: (charges) => this.consume(charges),
      peek: (charges) => this.peek(charges),
      undo: (verdict) => this.undo(verdict),
    });
    store.beforeClose = () => this.#leases.giveBackAll();
  }

  /** Decides one or more charges, all or nothing. It answers at once when it can, and always on the memory store. */
  consume(charges: readonly Charge[]): Verdict | Promise<Verdict> {
    const distinct = withoutRepeats(charges);
    if (this.#memory) return this.#keepSlots(this.#memory.runSync('consume', distinct));
    const now = this.store.now();
    const isLeased = distinct.length === 1 && distinct[0]!.policy.lease > 0;
    const known =
      (isLeased ? this.#leases.spend(distinct, now) : undefined) ??
      (this.#refusals.isEmpty ? undefined : this.#refusals.recall(distinct, now));
    return known ?? this.#consumeInStore(distinct, now);
  }

  peek(charges: readonly Charge[]): Promise<Verdict> {
    return this.#ask('peek', withoutRepeats(charges));
  }

  /** Holds the call until it is admitted, or refuses it if that would take too long. Rejects if it is aborted. */
  async wait(charges: readonly Charge[], options: WaitOptions): Promise<Verdict> {
    const distinct = withoutRepeats(charges);
    if (!distinct.some(({ policy }) => policy.ban)) return this.#waitingRoom.wait(distinct, options);
    // A try that leads to a wait is no refusal, so only the last answer counts toward a ban.
    const tries = distinct.map((charge) => ({ ...charge, policy: charge.policy.withoutBan() }));
    const verdict = await this.#waitingRoom.wait(tries, options);
    const struck = verdict.reason === 'limit' ? await this.#ask('refuse', distinct) : undefined;
    return struck?.reason === 'blocked' ? struck : verdict;
  }

  /**
   * Charges or gives back the difference to the actual cost, once for each of an admitted verdict's charges.
   * A charge for which `actualCostOf` gives nothing stays open. A failure of the store loses the difference.
   */
  async settle(verdict: Verdict, actualCostOf: (charge: Charge) => number | undefined): Promise<void> {
    if (!wasCharged(verdict)) return;
    const settled = this.#settled.get(verdict) ?? new Set();
    this.#settled.set(verdict, settled);
    const changes = verdict.parts().flatMap(({ charge, readings }) => {
      const actual = settled.has(charge) ? undefined : actualCostOf(charge);
      if (actual === undefined) return [];
      settled.add(charge);
      const adjustments = charge.policy.limits.map((limit, i) => {
        const extra = limit.unitsFor(actual) - limit.unitsFor(charge.cost);
        return { giveBack: Math.max(0, -extra), take: Math.max(0, extra), stamp: readings[i]!.stamp! };
      });
      return actual === charge.cost ? [] : [{ ...charge, adjustments }];
    });
    if (changes.length > 0) await this.#adjustFor(verdict, changes);
  }

  /** Frees the verdict's concurrency slots, once. */
  async release(verdict: Verdict): Promise<void> {
    const slots = this.#slots.get(verdict);
    this.#slots.delete(verdict);
    await slots?.release();
  }

  /** Leaves the verdict's slots where they are, to be freed through `adjust`, perhaps elsewhere, or to expire. */
  handOver(verdict: Verdict): void {
    this.#slots.get(verdict)?.stopRenewing();
    this.#slots.delete(verdict);
  }

  /** Makes it as if the call had not been admitted. */
  async undo(verdict: Verdict): Promise<void> {
    await Promise.all([this.settle(verdict, () => 0), this.release(verdict)]);
  }

  /** Applies the charges' own adjustments, for a door that keeps stamps itself. */
  adjust(charges: readonly Charge[]): Promise<Outcome> {
    return new Promise((resolve) => this.#send('adjust', charges, resolve));
  }

  /** A duration of 0 lifts the block. Rejects if the store fails. */
  block(policy: Policy, key: string, durationMs: number): Promise<void> {
    return this.#administer('block', policy, key, durationMs);
  }

  /** Clears the key's counts and its block. Rejects if the store fails. */
  reset(policy: Policy, key: string): Promise<void> {
    return this.#administer('reset', policy, key, 0);
  }

  #consumeInStore(charges: readonly Charge[], askedAt: number): Promise<Verdict> {
    return new Promise((resolve) => {
      this.store.run('consume', charges, (outcome) => {
        if (outcome instanceof StoreError) return resolve(this.#keepSlots(this.#fallBack('consume', charges, outcome)));
        if (outcome.allowed) this.#refusals.forget(charges);
        else this.#refusals.remember(outcome, askedAt, this.store.now());
        resolve(this.#keepSlots(outcome));
      });
    });
  }

  async #ask(operation: 'peek' | 'refuse', charges: readonly Charge[]): Promise<Verdict> {
    const outcome = await new Promise<Outcome>((resolve) => this.store.run(operation, charges, resolve));
    return outcome instanceof StoreError ? this.#fallBack(operation, charges, outcome) : outcome;
  }

  // A refusal that was already on its way back is remembered after the change is sent, so it is forgotten twice.
  #send(operation: Operation, charges: readonly Charge[], reply: Reply): void {
    if (operation !== 'consume') this.#refusals.forget(charges);
    this.store.run(operation, charges, (outcome) => {
      if (outcome instanceof StoreError || outcome.allowed) this.#refusals.forget(charges);
      reply(outcome);
    });
  }

  async #administer(operation: 'block' | 'reset', policy: Policy, key: string, cost: number): Promise<void> {
    const charge = { policy, key, cost };
    this.#leases.revoke(charge);
    this.#localCounts?.runSync(operation, [charge]);
    const outcome = await new Promise<Outcome>((resolve) => this.#send(operation, [charge], resolve));
    if (outcome instanceof StoreError) throw outcome;
  }

  /** The strictest policy among the charges decides. */
  #fallBack(operation: Operation, charges: readonly Charge[], error: StoreError): Verdict {
    if (error.overloaded) return Verdict.unanswered(charges, 'overloaded');
    if (charges.some(({ policy }) => policy.onStoreFailure === 'deny'))
      return Verdict.unanswered(charges, 'unavailable');
    if (charges.every(({ policy }) => policy.onStoreFailure === 'allow')) return Verdict.untouched(charges, 'fallback');
    this.#localCounts ??= new MemoryBackend({ clock: this.store.clock });
    const { limits, reason } = this.#localCounts.runSync(operation, charges);
    return new Verdict(charges, limits, reason, 'fallback');
  }

  #keepSlots(verdict: Verdict): Verdict {
    if (holdsSlots(verdict.charges) && wasCharged(verdict)) this.#holdSlots(verdict);
    return verdict;
  }

  #holdSlots(verdict: Verdict): void {
    // The renewal timer holds this function, so it must not hold the verdict.
    const { source } = verdict;
    this.#slots.set(verdict, new HeldSlots(verdict, (charges) => this.#adjustFor({ source }, charges)));
  }

  /** What was charged locally is adjusted locally. */
  async #adjustFor({ source }: Pick<Verdict, 'source'>, charges: readonly Charge[]): Promise<Outcome> {
    return source === 'fallback' ? this.#localCounts!.runSync('adjust', charges) : this.adjust(charges);
  }
}

function holdsSlots(charges: readonly Charge[]): boolean {
  for (let i = 0; i < charges.length; i++) if (charges[i]!.policy.holdsSlots) return true;
  return false;
}

const wasCharged = (verdict: Verdict): boolean => verdict.allowed && verdict.limits[0]?.stamp !== undefined;
