import type { StampedStatus } from '../../algorithms/status.js';
import { Tally } from '../../algorithms/tally.js';
import { andThen, type MaybePromise } from '../../common/promises.js';
import { DAY_MS } from '../../common/units.js';
import { StoreError } from '../../model/outcome.js';
import type { Backend, ServerRun } from '../../stores/store.js';
import { Bulletin, type Notice } from './bulletin.js';
import type { Loss } from './sightings.js';
import { Tallies } from './tallies.js';
import type { TrafficShare } from './traffic-share.js';

const MARKER = [new Tally('marker', DAY_MS)];
/** A marker starts here, so that one which a lost reply wrote to an empty store is still known as missing. */
const FIRST_BEAT = 1000;

export type Verdict = MaybePromise<StoreError | undefined>;

/** What a watch finds out. `beat` is the marker as the store has it: what was seen well before that is still there. */
export interface Findings {
  onLoss(loss: Loss, beat: number): void;
  /** The shard was emptied while it ran, which was meant. */
  onFlush(): void;
  onNotices(notices: readonly Notice[]): void;
}

/**
 * Finds out whether one shard has lost anything. Each beat adds one to a marker of this instance's own. A marker that
 * has gone back shows a loss, unless it has vanished from a server that never went away.
 */
export class ShardWatch {
  /** False from a failure until the shard has been checked. */
  isTrusted = true;
  /** The marker as last written, or 0. */
  beat = 0;
  /** The store's time at the last reply that came while it was trusted. */
  soundAt = 0;
  /** How far the store's clock is ahead of ours. */
  skewMs = 0;
  readonly bulletin: Bulletin;
  readonly #store: Backend;
  readonly #shard: number;
  readonly #name: string;
  readonly #tallies: Tallies;
  readonly #findings: Findings;
  #run: ServerRun | undefined;
  #interruptions = 0;
  /** By timeout, since no call should wait for a more patient one's. */
  readonly #checks = new Map<number, Promise<StoreError | undefined>>();
  #judging: Promise<StoreError | undefined> | undefined;

  constructor(store: Backend, shard: number, instance: number, traffic: TrafficShare, findings: Findings) {
    this.#store = store;
    this.#shard = shard;
    this.#name = `marker.${instance.toString(36)}`;
    this.#tallies = new Tallies(store, shard);
    this.#findings = findings;
    this.bulletin = new Bulletin(this.#tallies, shard === 0 ? traffic : undefined);
  }

  interrupt(): void {
    this.isTrusted = false;
    this.#interruptions++;
  }

  /** For a store that this instance has cleared. */
  startOver(): void {
    this.beat = 0;
    this.bulletin.startOver();
  }

  /** Gives the store's failure, if it cannot be trusted yet. */
  check(timeoutMs: number): Verdict {
    const underWay = this.#checks.get(timeoutMs);
    if (this.isTrusted || underWay) return this.isTrusted ? undefined : underWay;
    const interruptions = this.#interruptions;
    const verdict = andThen(this.#tallies.add(this.#name, MARKER, undefined, timeoutMs), (reply) => {
      if (reply instanceof StoreError || this.isTrusted) return reply instanceof StoreError ? reply : undefined;
      this.#judging ??= this.#judge(reply[0]!, interruptions, timeoutMs).finally(() => (this.#judging = undefined));
      return this.#judging;
    }) as Verdict;
    if (!(verdict instanceof Promise)) return verdict;
    const checked = verdict.then((error) => {
      this.#checks.delete(timeoutMs);
      return error ?? this.check(timeoutMs);
    });
    this.#checks.set(timeoutMs, checked);
    return checked;
  }

  /** One heartbeat. */
  async pulse(timeoutMs: number): Promise<void> {
    if (!this.isTrusted) return void (await this.check(timeoutMs));
    const interruptions = this.#interruptions;
    const before = this.beat;
    const step = before === 0 ? FIRST_BEAT : 1;
    const [marker, notices, run] = await Promise.all([
      this.#tallies.add(this.#name, MARKER, [step], timeoutMs),
      this.bulletin.read(timeoutMs),
      before === 0 ? this.#store.runOf(this.#shard) : this.#run,
    ]);
    if (!(notices instanceof StoreError)) this.#findings.onNotices(notices);
    if (marker instanceof StoreError) return marker.overloaded ? undefined : this.interrupt();
    if (interruptions !== this.#interruptions || before !== this.beat) return;
    this.#run = run;
    if (marker[0]!.used > before) return this.#confirm(marker[0]!);
    // A proxy may hide that the server behind it has changed.
    const now = await this.#store.runOf(this.#shard);
    if (marker[0]!.used >= FIRST_BEAT || now?.id !== run?.id) return this.interrupt();
    if (interruptions !== this.#interruptions) return;
    this.#findings.onFlush();
    this.startOver();
    await this.pulse(timeoutMs);
  }

  /** Whether the server says that it has evicted keys since this was last asked, or since the watch began. */
  async hasEvicted(): Promise<boolean> {
    const run = await this.#store.runOf(this.#shard);
    return run !== undefined && run.id === this.#run?.id && run.evictions > this.#run.evictions;
  }

  async retire(timeoutMs: number): Promise<void> {
    if (this.beat > 0 && this.isTrusted) await this.#tallies.remove(this.#name, timeoutMs);
  }

  async #judge(marker: StampedStatus, interruptions: number, timeoutMs: number): Promise<StoreError | undefined> {
    const found = marker.used;
    const isEmptied = this.beat > 0 && found < FIRST_BEAT;
    if (isEmptied) this.bulletin.startOver();
    const [notices, run] = await Promise.all([this.bulletin.read(timeoutMs), this.#store.runOf(this.#shard)]);
    if (notices instanceof StoreError) return notices;
    this.#findings.onNotices(notices);

    const isSameRun = run !== undefined && run.id === this.#run?.id;
    const isCertain = found < this.beat || (this.beat === 0 && !isSameRun);
    // A beat that was never confirmed may have been written after the loss, so it vouches for nothing.
    const kept = Math.min(found, this.beat);
    if (isEmptied && isSameRun) this.#findings.onFlush();
    else if (isCertain || !isSameRun)
      this.#findings.onLoss({ soundAt: this.soundAt, isEmptied, isCertain, beat: this.beat }, kept);

    const step = Math.max(this.beat + 1, found + 1, FIRST_BEAT) - found;
    const written = await this.#tallies.add(this.#name, MARKER, [step], timeoutMs);
    if (written instanceof StoreError) return written;
    // The store may have changed again meanwhile, and then the marker must still show it.
    if (interruptions !== this.#interruptions && written[0]!.used <= this.beat) return undefined;
    this.#confirm(written[0]!);
    this.#run = interruptions === this.#interruptions ? run : undefined;
    this.isTrusted = interruptions === this.#interruptions;
    return undefined;
  }

  #confirm({ used, seenAt }: StampedStatus): void {
    this.beat = used;
    this.soundAt = Math.max(this.soundAt, seenAt);
    if (!this.#store.clock) this.skewMs = seenAt - this.#store.now();
  }
}
