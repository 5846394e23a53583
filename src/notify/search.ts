import { sha256 } from '../common/digest.js';
import { nextTurn } from '../common/timers.js';
import type { Engine } from '../engine/engine.js';
import { boundedKey } from '../model/keys.js';
import type { Policy } from '../model/policy.js';
import { claimJob, reopenJob } from './claims.js';
import type { PlanNotes } from './plan-notes.js';

/** The records that are looked at in one turn. */
const PAGE_SIZE = 128;
const MIN_REST_MS = 5000;
/** A search is followed by a rest this many times as long, so a large store spends 2% of its time on them. */
const REST_FACTOR = 50;

/**
 * Goes through the records of the rules with `notify`, and tells their `onPassed` what each has reached. The counts are
 * all that a crash is sure to leave, so this finds what no process lived to note. A fleet makes one search at a time.
 */
export class Search {
  readonly #engine: Engine;
  readonly #notes: PlanNotes;
  readonly #catchUp: () => Promise<void>;
  #policies = new Map<string, Policy>();
  #job = '';
  #cancelTimer: (() => void) | undefined;
  #running: Promise<void> | undefined;
  #isStopped = false;

  /** `catchUp` is awaited after each page, so that what is found cannot pile up. */
  constructor(engine: Engine, notes: PlanNotes, catchUp: () => Promise<void>) {
    this.#engine = engine;
    this.#notes = notes;
    this.#catchUp = catchUp;
  }

  /** One for each rule, with every limit that it may watch. With none, nothing runs. */
  follow(policies: readonly Policy[]): void {
    this.#policies = new Map(policies.map((policy) => [policy.scope, policy]));
    // Applications with other rules may share the store.
    this.#job = `search_${sha256(JSON.stringify([...this.#policies.keys()].sort())).slice(0, 32)}`;
    if (!this.#cancelTimer && !this.#running) this.#runIn(0);
  }

  async stop(): Promise<void> {
    this.#isStopped = true;
    this.#cancelTimer?.();
    await this.#running;
  }

  /** Ends the fleet's rest, for a process that knows that it leaves something to find. */
  async hurry(): Promise<void> {
    await reopenJob(this.#engine, this.#job);
  }

  #runIn(delayMs: number): void {
    if (this.#isStopped || this.#policies.size === 0) return;
    const run = async (): Promise<void> => {
      this.#cancelTimer = undefined;
      this.#running = this.#searchIfDue();
      await this.#running;
      this.#running = undefined;
      this.#runIn(MIN_REST_MS);
    };
    this.#cancelTimer = this.#engine.store.scheduler.after(delayMs, run, { background: true });
  }

  async #searchIfDue(): Promise<void> {
    const claim = await claimJob(this.#engine, this.#job);
    if (typeof claim === 'string') return;
    const start = performance.now();
    // The store reports its own failures, and one that cannot list its keys has nothing to search.
    await this.#search().catch(() => {});
    const restMs = (performance.now() - start) * REST_FACTOR;
    if (restMs > MIN_REST_MS && !this.#isStopped) await claim.finish(restMs);
    await claim.release();
  }

  async #search(): Promise<void> {
    let page: [scope: string, key: string][] = [];
    const readPage = async (): Promise<void> => {
      // A record that cannot be read must not hide those after it.
      await Promise.allSettled(page.map(([scope, key]) => this.#recall(scope, key)));
      page = [];
      await Promise.all([this.#catchUp(), nextTurn()]);
    };
    for await (const record of this.#engine.store.records()) {
      if (this.#isStopped) return;
      if (page.push(record) === PAGE_SIZE) await readPage();
    }
    await readPage();
  }

  async #recall(scope: string, key: string): Promise<void> {
    const policy = this.#policies.get(scope);
    // A key that was stored as its digest cannot be asked for by name.
    if (!policy || boundedKey(key) !== key) return;
    for (const period of await this.#notes.read(policy, key))
      await this.#engine.thresholds.recall({ policy, key, cost: 1 }, period);
  }
}
