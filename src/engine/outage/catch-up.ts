import { andThen, type MaybePromise } from '../../common/promises.js';
import { type Charge, type Operation, recordId } from '../../model/charge.js';
import type { EngineDecision } from '../../model/decision.js';
import { type Doubt, type Outcome, StoreError } from '../../model/outcome.js';
import { type Arrears, type Debt, MAX_WAIT_MS, type PendingWrite } from './arrears.js';
import type { LocalCounts } from './local-counts.js';
import type { Verdict } from './shard-watch.js';
import type { Sightings } from './sightings.js';

export interface CatchUpChannel {
  now(): number;
  /** Goes straight to the store, and what comes back is noted as a sighting. */
  send(operation: Operation, charges: readonly Charge[]): MaybePromise<Outcome>;
  /** Puts the record back, if the store may have lost it. */
  restore(charge: Charge): Verdict;
  onWritten(decision: EngineDecision): void;
}

/** Writes what records are owed: at once while the store answers, and in order once it is back. */
export class CatchUp {
  readonly #arrears: Arrears;
  readonly #local: LocalCounts;
  readonly #sightings: Sightings;
  readonly #channel: CatchUpChannel;
  /** Undefined where one call may not wait for another's work. Each step is safe to repeat. */
  readonly #underWay: Map<string, Promise<StoreError | undefined>> | undefined;

  constructor(arrears: Arrears, local: LocalCounts, sightings: Sightings, channel: CatchUpChannel, canPool: boolean) {
    this.#arrears = arrears;
    this.#local = local;
    this.#sightings = sightings;
    this.#channel = channel;
    this.#underWay = canPool ? new Map() : undefined;
  }

  /** Sends a change to one record, unless `failure` says that it must wait. If that fails, the change is kept. */
  write(charges: readonly Charge[], failure?: StoreError, onLate?: PendingWrite['onLate']): MaybePromise<Outcome> {
    const arrears = this.#arrears;
    const debt = arrears.open(charges[0]!);
    const after = debt.writes.size > 0 ? debt.lastNumber : 0;
    const write = arrears.add(debt, charges, this.#channel.now(), onLate);
    return andThen(failure ?? this.#channel.send('adjust', arrears.numbered(write, after, false)), (outcome) => {
      if (!debt.writes.has(write)) return outcome;
      if (outcome instanceof StoreError || !arrears.confirm(debt, write)) arrears.stall(debt);
      if (outcome instanceof StoreError) {
        if (arrears.isFull) arrears.drop(debt, write);
        else for (const charge of charges) this.#local.reflect(charge);
      }
      if (debt.writes.size === 0 && debt.counts.size + debt.doubts.length === 0) arrears.close(debt);
      return outcome;
    });
  }

  /** Brings the store up to date on one record. */
  run(charge: Charge): Promise<StoreError | undefined> {
    const id = recordId(charge);
    const running = this.#underWay?.get(id) ?? this.#run(charge).finally(() => this.#underWay?.delete(id));
    this.#underWay?.set(id, running);
    return running;
  }

  async #run(charge: Charge): Promise<StoreError | undefined> {
    for (;;) {
      const failure = await this.#channel.restore(charge);
      const debt = this.#arrears.find(charge);
      if (failure || !debt?.isStalled) return failure;
      if (debt.waiting === 0) {
        this.#arrears.close(debt);
        this.#local.apply('reset', charge);
        return undefined;
      }
      const error = await (debt.doubts.length > 0 ? this.#resolveDoubts(debt) : this.#flush(debt));
      if (error) return error;
    }
  }

  async #resolveDoubts(debt: Debt): Promise<StoreError | undefined> {
    const doubts = [...debt.doubts];
    const isCompared = doubts.some(({ doubt }) => 'decided' in doubt);
    const limits = new Map(doubts.flatMap(({ charge }) => charge.policy.limits.map((limit) => [limit.id, limit])));
    const all = { ...debt.charge, policy: debt.charge.policy.with({ limits: [...limits.values()] }) };
    const current = isCompared ? await this.#channel.send('peek', [all]) : undefined;
    if (current instanceof StoreError) return current;
    const times = await Promise.all(
      doubts.map(({ doubt, charge }) => ('decided' in doubt ? timeShown(doubt, charge, current!) : doubt.chargedAt())),
    );
    for (const [i, each] of doubts.entries()) {
      const at = times[i];
      if (at instanceof StoreError) return at;
      // Another catch-up, or a reset, may have dealt with it meanwhile.
      const index = debt.doubts.indexOf(each);
      if (index >= 0) debt.doubts.splice(index, 1);
      if (index >= 0 && at !== undefined) this.#takeBack(debt, each.charge, at);
    }
    // The last sighting does not have those charges, and nothing may be left to write that would show them.
    const fresh = isCompared ? current : await this.#channel.send('peek', [all]);
    return fresh instanceof StoreError ? fresh : undefined;
  }

  /** The store charged a call that was also decided here. */
  #takeBack(debt: Debt, charge: Charge, at: number): void {
    const adjustments = charge.policy.limits.map((limit) => {
      const units = limit.unitsFor(charge.cost);
      return { giveBack: this.#local.strikeOut(debt, limit, units, at) ? 0 : units, take: 0, stamp: { at, mark: 1 } };
    });
    if (adjustments.some(({ giveBack }) => giveBack > 0)) this.#arrears.add(debt, [{ ...charge, adjustments }], at);
  }

  async #flush(debt: Debt): Promise<StoreError | undefined> {
    const arrears = this.#arrears;
    const now = this.#channel.now();
    const owed = this.#local.takeOwed(debt);
    if (owed) arrears.add(debt, [owed], now, (decision) => this.#noteStamps(decision));
    for (const write of debt.writes) if (now - write.at >= MAX_WAIT_MS) arrears.drop(debt, write);

    const writes = [...debt.writes];
    const sending = writes.map((write, i) =>
      andThen(this.#channel.send('adjust', arrears.numbered(write, writes[i - 1]?.number ?? 0, true)), (outcome) => {
        if (outcome instanceof StoreError || !arrears.confirm(debt, write)) return outcome;
        write.onLate?.(outcome);
        this.#channel.onWritten(outcome);
        return outcome;
      }),
    );
    return (await Promise.all(sending)).find((outcome) => outcome instanceof StoreError);
  }

  #noteStamps({ charges: [charge], limits }: EngineDecision): void {
    const record = this.#sightings.get(charge!);
    if (record)
      for (const [i, limit] of charge!.policy.limits.entries()) record.countOf(limit).lateStamp = limits[i]!.stamp;
  }
}

/** When the call was charged, if the record now has at least what its write would have left there. */
function timeShown({ decided }: Doubt & { decided: EngineDecision }, charge: Charge, current: EngineDecision) {
  const { limits } = decided.storedResults.find((result) => result.charge === charge)!;
  const known = current.charges[0]!.policy.limits;
  const isShown = charge.policy.limits.every(({ id, isCounter }, i) => {
    const { used, resetAt } = current.limits[known.findIndex((limit) => limit.id === id)]!;
    const isSameTime = isCounter || resetAt === limits[i]!.resetAt;
    return used > 0 && resetAt >= limits[i]!.resetAt && (!isSameTime || used >= limits[i]!.used);
  });
  return isShown ? limits[0]!.seenAt : undefined;
}
