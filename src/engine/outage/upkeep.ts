import type { Charge } from '../../model/charge.js';
import { StoreError } from '../../model/outcome.js';
import type { Backend } from '../../stores/store.js';
import { type Arrears, unitsIn } from './arrears.js';
import type { CatchUp } from './catch-up.js';
import type { Pulse } from './heartbeat.js';
import type { LocalCounts } from './local-counts.js';
import type { StoreMemory } from './memory.js';
import type { Shard } from './shard.js';
import { digestOfRecord, LARGE_CLAIM, SHARE_LASTS_MS } from './sightings.js';

/** Few enough that users' calls are not kept waiting behind them. */
const RECORDS_AT_ONCE = 512;
const BEATS_BETWEEN_SWEEPS = 30;
const MAX_CLAIMS_CHECKED = 64;

/** The work that no call waits for: checking each shard, and catching up on the records that get no calls. */
export class Upkeep {
  readonly #store: Backend;
  readonly #memory: StoreMemory;
  readonly #arrears: Arrears;
  readonly #local: LocalCounts;
  readonly #catchUp: CatchUp;
  #beats = 0;

  constructor(store: Backend, memory: StoreMemory, arrears: Arrears, local: LocalCounts, catchUp: CatchUp) {
    this.#store = store;
    this.#memory = memory;
    this.#arrears = arrears;
    this.#local = local;
    this.#catchUp = catchUp;
  }

  async beat(): Promise<Pulse> {
    const { changed, shards, sightings, timeoutMs } = this.#memory;
    await this.#forEachShard(async (shard) => {
      await shard.watch.pulse(timeoutMs);
      await Promise.all((await shard.review()).map((charge) => this.#memory.send('restore', [charge])));
      await this.#catchUpOn(shard);
    });
    this.reportDropped();
    const now = this.#memory.now();
    this.#checkClaims(now);
    for (const record of changed) {
      if (this.#memory.shardOf(record).watch.isTrusted) void this.#memory.send('peek', [record.charge]);
      changed.delete(record);
    }
    if (++this.#beats % BEATS_BETWEEN_SWEEPS === 0) {
      sightings.deleteIf((record) => record.endsAt <= now && !record.loss && !this.#arrears.find(record.charge));
    }
    if (this.#arrears.stalled > 0 || shards.some((shard) => shard && (!shard.watch.isTrusted || shard.due.size > 0)))
      return 'troubled';
    return sightings.size > 0 ? 'steady' : 'empty';
  }

  /** Gives up what records were owed before they were reset. The times of the resets are by digest. */
  forgive(resets: ReadonlyMap<number, number>): void {
    if (resets.size === 0) return;
    for (const debt of this.#arrears.debts.values()) {
      if (!debt.isStalled || debt.changedAt > (resets.get(digestOfRecord(debt.charge)) ?? -1)) continue;
      this.#arrears.close(debt);
      this.#local.apply('reset', debt.charge);
    }
  }

  /** The last try, for a store that is closing. */
  async finish(): Promise<void> {
    const arrears = this.#arrears;
    const { timeoutMs } = this.#memory;
    if (arrears.stalled > 0) await this.#store.lastChance();
    await this.#forEachShard(async (shard) => {
      if (arrears.stalled > 0 || shard.due.size > 0) await shard.watch.check(timeoutMs);
      await this.#catchUpOn(shard);
      await shard.watch.retire(timeoutMs);
    });
    for (const debt of arrears.debts.values()) {
      const owed = this.#local.takeOwed(debt);
      if (owed) arrears.noteDropped(unitsIn({ charges: [owed] }));
      for (const write of debt.writes) arrears.drop(debt, write);
      arrears.close(debt);
    }
    this.reportDropped();
    await this.#local.clear();
  }

  reportDropped(): void {
    const { writes, units } = this.#arrears.takeDropped();
    if (writes === 0) return;
    const error = new StoreError(
      `Changes that waited for the store were dropped: ${writes}, of ${units} units in all.`,
    );
    this.#store.observers.event({ type: 'store-dropped', writes, units, error });
  }

  async #forEachShard(act: (shard: Shard) => Promise<void>): Promise<void> {
    await Promise.all(this.#memory.shards.map((shard) => shard && act(shard)));
  }

  async #catchUpOn(shard: Shard): Promise<void> {
    if (!shard.watch.isTrusted || this.#arrears.stalled + shard.due.size === 0) return;
    const debts = [...this.#arrears.debts.values()].filter(({ isStalled }) => isStalled).map(({ charge }) => charge);
    const due: Charge[] = [...shard.due].map((record) => record.charge);
    const charges = [...due, ...debts.filter((charge) => this.#memory.shardOf(charge) === shard)];
    for (let i = 0; i < charges.length && shard.watch.isTrusted; i += RECORDS_AT_ONCE) {
      await Promise.all(charges.slice(i, i + RECORDS_AT_ONCE).map((charge) => this.#catchUp.run(charge)));
    }
    // One that was dropped to make room is no longer remembered.
    for (const record of shard.due) if (this.#memory.sightings.get(record.charge) !== record) shard.due.delete(record);
  }

  // A client that moves on would leave each instance behind it with a claim to all that it has left.
  #checkClaims(now: number): void {
    const { claims, traffic } = this.#memory;
    let checked = 0;
    for (const record of claims) {
      const { watch } = this.#memory.shardOf(record);
      const isLarge = record.counts.some(({ own, unknown }) => own - (1 - unknown) * traffic.value > LARGE_CLAIM);
      if (!isLarge || now - record.claimedAt >= SHARE_LASTS_MS) {
        claims.delete(record);
        record.claimedAt = 0;
      } else if (watch.isTrusted && record.beat + 1 < watch.beat && checked++ < MAX_CLAIMS_CHECKED) {
        void this.#memory.send('peek', [record.charge]);
      }
    }
  }
}
