import { andThen, type MaybePromise } from '../../common/promises.js';
import type { Charge, Operation } from '../../model/charge.js';
import { EngineDecision } from '../../model/decision.js';
import { type OnOutcome, type Outcome, PartialFailure, type StoreError } from '../../model/outcome.js';
import { adjustmentFor, UNDO } from '../../model/ticket.js';
import type { Backend } from '../../stores/store.js';
import { Arrears, type PendingWrite } from './arrears.js';
import { CatchUp } from './catch-up.js';
import { fallBack } from './fallback.js';
import { Heartbeat, type Pulse } from './heartbeat.js';
import { LocalCounts } from './local-counts.js';
import { isRemembered, StoreMemory } from './memory.js';
import type { Verdict } from './shard-watch.js';
import { digestOfRecord } from './sightings.js';
import { Upkeep } from './upkeep.js';

/**
 * The way to a shared store, by which limits hold when it fails or forgets. While all is well it only notes each
 * reply. After a failure, a call waits until its shard has been checked and its own record is up to date.
 */
export class Continuity {
  readonly #store: Backend;
  readonly #memory: StoreMemory;
  readonly #arrears: Arrears;
  readonly #local: LocalCounts;
  readonly #catchUp: CatchUp;
  readonly #upkeep: Upkeep;
  /** A Worker may leave no timer running, so there a record is caught up by its next call. */
  readonly #heartbeat: Heartbeat | undefined;
  /** Changes and notices on their way, which closing waits for. */
  readonly #underWay = new Set<Promise<unknown>>();

  /** @param onWritten Hears of each change that reaches the store late. */
  constructor(store: Backend, onWritten: (decision: EngineDecision) => void) {
    const instance = 1 + Math.floor(Math.random() * 2 ** 48);
    const memory = new StoreMemory(store, instance, (resets) => this.#upkeep.forgive(resets));
    const now = (): number => memory.now();
    this.#store = store;
    this.#memory = memory;
    this.#arrears = new Arrears(instance);
    this.#local = new LocalCounts(memory.sightings, this.#arrears, {
      now,
      failedAt: (charge) => memory.shardOf(charge).watch.soundAt,
      trafficShare: () => memory.traffic.value,
    });
    const channel = { now, onWritten, send: memory.send.bind(memory), restore: memory.restore.bind(memory) };
    this.#catchUp = new CatchUp(this.#arrears, this.#local, memory.sightings, channel, store.canPoolWork);
    this.#upkeep = new Upkeep(store, memory, this.#arrears, this.#local, this.#catchUp);
    const beat = (): Promise<Pulse> => this.#upkeep.beat();
    this.#heartbeat = store.canPoolWork ? new Heartbeat(store.scheduler, beat) : undefined;
  }

  /** How many changes wait for the store. */
  get waiting(): number {
    let waiting = 0;
    if (this.#arrears.stalled > 0) for (const debt of this.#arrears.debts.values()) waiting += debt.waiting;
    return waiting;
  }

  run(operation: Operation, charges: readonly Charge[], reply: OnOutcome): void {
    const verdict = this.#prepare(charges, operation === 'reset');
    if (verdict === undefined) this.#send(operation, charges, reply);
    else void andThen(verdict, (error) => (error ? reply(error) : this.#send(operation, charges, reply)));
  }

  fallBack(operation: Operation, charges: readonly Charge[], error: StoreError): EngineDecision {
    for (const doubt of error instanceof PartialFailure ? error.doubts : []) {
      for (const charge of doubt.charges) {
        if (!this.#arrears.isFull) this.#arrears.stall(this.#arrears.open(charge)).doubts.push({ doubt, charge });
      }
    }
    const decision = fallBack(this.#local, operation, charges, error);
    if (!this.#heartbeat) this.#upkeep.reportDropped();
    return decision;
  }

  /** Makes a change to one record. If the store fails, the change waits for it, and `onLate` hears when it is made. */
  adjust(given: readonly Charge[], onLate?: PendingWrite['onLate']): MaybePromise<Outcome> {
    const first = given[0]!;
    const charges = first.isLocal ? given.map((charge) => this.#local.settle(charge)) : given;
    const changes = charges.flatMap((charge) => charge.adjustments!);
    if (first.isLocal && changes.every(({ giveBack, take }) => giveBack + take === 0)) return this.#local.show(given);
    // A renewal that fails is followed by another.
    const isRenewal = first.policy.limits[0]!.isHeld && changes[0]!.take > 0;
    if (isRenewal || (first.policy.isForOneUse && !onLate)) {
      return new Promise((resolve) => this.run('adjust', charges, resolve));
    }
    return this.#track(andThen(this.#prepare([first]), (error) => this.#catchUp.write(charges, error, onLate)));
  }

  /** After a block, a reset or an amendment that the store has made. */
  noteChange(operation: 'block' | 'reset' | 'amend', charge: Charge): void {
    if (!isRemembered(charge)) return;
    const debt = this.#arrears.find(charge);
    if (operation === 'reset' && debt?.isStalled) this.#arrears.close(debt);
    if (operation !== 'amend') this.#local.apply(operation, charge);
    if (!this.#heartbeat) return;
    const notice = { digest: digestOfRecord(charge), isReset: operation === 'reset' };
    this.#track(this.#memory.shardOf(charge).watch.bulletin.post(notice, charge.policy.timeoutMs));
  }

  interrupt(): void {
    for (const shard of this.#memory.shards) shard?.watch.interrupt();
    this.#heartbeat?.hurry();
  }

  /** For a store that this instance clears. */
  async forget(): Promise<void> {
    await Promise.all([...this.#underWay, this.#heartbeat?.rest()]);
    for (const debt of this.#arrears.debts.values()) this.#arrears.close(debt);
    for (const shard of this.#memory.shards) shard?.forget();
    this.#memory.sightings.deleteIf(() => true);
    await this.#local.clear();
  }

  /** Writes what it can, and reports the rest as dropped. */
  async close(): Promise<void> {
    this.#heartbeat?.stop();
    await Promise.all(this.#underWay);
    await this.#upkeep.finish();
  }

  #send(operation: Operation, charges: readonly Charge[], reply: OnOutcome): void {
    this.#store.run(operation, charges, (outcome) => {
      this.#memory.note(operation, charges, outcome);
      if (outcome instanceof EngineDecision && !this.#isSound(outcome)) void this.#runAgain(operation, outcome, reply);
      else reply(outcome);
    });
  }

  /** False for an admission on a record that had just gone, from a store that was not yet checked. */
  #isSound({ allowed, charges, limits }: EngineDecision): boolean {
    if (!allowed || !limits[0]?.isFirst || this.#memory.shardOf(charges[0]!).watch.isTrusted) return true;
    return !this.#memory.sightings.get(charges[0]!)?.counts.some(({ used }) => used > limits[0]!.used);
  }

  async #runAgain(operation: Operation, early: EngineDecision, reply: OnOutcome): Promise<void> {
    if (operation !== 'consume' && operation !== 'peek') return reply(early);
    for (const { ticket, charge } of early.storedResults) {
      if (ticket) await this.adjust([adjustmentFor(ticket, charge.policy, UNDO)]);
    }
    this.run(operation, early.charges, reply);
  }

  /** Gives a failure only if none of the call's records can be reached, since those that can still have their say. */
  #prepare(charges: readonly Charge[], isReset = false): Verdict {
    const memory = this.#memory;
    let isCalm = this.#arrears.stalled === 0;
    for (let i = 0; i < charges.length; i++) {
      isCalm = memory.shardOf(charges[i]!).isCalm && isCalm;
      memory.timeoutMs = Math.max(memory.timeoutMs, charges[i]!.policy.timeoutMs);
    }
    memory.traffic.calls++;
    this.#heartbeat?.noteCall();
    if (isCalm) return undefined;
    const verdicts = charges.map((charge) => this.#prepareRecord(charge, isReset));
    const isPending = verdicts.some((verdict) => verdict instanceof Promise);
    const failures = isPending ? Promise.all(verdicts) : (verdicts as (StoreError | undefined)[]);
    return andThen(
      failures,
      (all) => all.find((each) => each?.overloaded) ?? (all.includes(undefined) ? undefined : all[0]),
    );
  }

  #prepareRecord(charge: Charge, isReset: boolean): Verdict {
    return andThen(this.#memory.shardOf(charge).watch.check(charge.policy.timeoutMs), (error) => {
      // A reset must get through to a record that nothing else can be written to.
      if (error || isReset) return error;
      const isBehind = this.#arrears.find(charge)?.isStalled || this.#memory.mustRestore(charge);
      return isBehind ? this.#catchUp.run(charge) : undefined;
    });
  }

  #track<Result>(pending: MaybePromise<Result>): MaybePromise<Result> {
    if (!(pending instanceof Promise) || !this.#heartbeat) return pending;
    const ended = (): boolean => this.#underWay.delete(tracked);
    const tracked: Promise<unknown> = pending.then(ended, ended);
    this.#underWay.add(tracked);
    return pending;
  }
}
