import type { Charge, Operation } from '../../model/charge.js';
import { parseRecordName } from '../../model/keys.js';
import { type OnOutcome, type Outcome, StoreError } from '../../model/outcome.js';
import { Backend } from '../store.js';
import { Call, Ping } from './batch.js';
import type { Health } from './health.js';
import { runInTurn } from './in-turn.js';
import type { Lane } from './lane.js';

/** With an injected clock, a server's own expiry means nothing, so keys stay at least this long in real time. */
export const INJECTED_CLOCK_TTL_MS = 60_000;

/** For each step of listing or clearing. */
export const ADMIN_TIMEOUT_MS = 10_000;

const PING_TIMEOUT_MS = 2000;
const CLOSED = new StoreError('The store is closed.', { code: 'STORE_CLOSED' });

/** What takes calls to a server. */
export type Carrier = Pick<Lane, 'submit' | 'drain'> & Partial<Pick<Lane, 'lastChance'>>;

/** A store outside this process. */
export abstract class RemoteBackend extends Backend {
  /** Calls of several steps. Between two steps they are in no lane, and closing must still wait for them. */
  readonly #callsInTurn = new Set<Promise<void>>();
  #closing: Promise<void> | undefined;
  #isClosed = false;

  protected abstract readonly lanes: readonly Carrier[];
  protected abstract readonly health: Health;
  protected abstract laneOf(charge: Charge): Carrier;
  /** Equal for those of a call's `charges` that one atomic step can cover. */
  protected abstract groupOf(charge: Charge, charges: readonly Charge[]): unknown;
  /** What follows the prefix in each record's key. */
  protected abstract recordNames(): AsyncIterable<string>;
  protected abstract removeAll(): Promise<void>;
  protected abstract disconnect(): void | Promise<void>;

  run(operation: Operation, charges: readonly Charge[], reply: OnOutcome): void {
    const time = this.clock && this.now();
    const groups = charges.length > 1 ? this.#group(charges) : undefined;
    // While the store closes, leases are still being given back, and what waited is being written.
    if (this.#isClosed || (this.#closing && (operation === 'consume' || operation === 'block'))) reply(CLOSED);
    else if (groups && groups.length > 1) this.#runInTurn(operation, charges, groups, time, reply);
    else this.laneOf(charges[0]!).submit(new Call(operation, charges, reply, time));
  }

  override async check(timeoutMs?: number): Promise<boolean> {
    return (await this.#failureOf('block', timeoutMs)) === undefined;
  }

  override async lastChance(): Promise<void> {
    await Promise.all(this.lanes.map((lane) => lane.lastChance?.()));
  }

  async *records(): AsyncGenerator<[scope: string, key: string]> {
    await this.#ping();
    try {
      for await (const name of this.recordNames()) {
        const record = parseRecordName(name);
        if (record) yield record;
      }
    } catch (cause) {
      throw this.health.failure(cause);
    }
  }

  async clear(): Promise<void> {
    await this.observers.clear();
    await this.#ping();
    try {
      await this.removeAll();
    } catch (cause) {
      throw this.health.failure(cause);
    } finally {
      await this.observers.clear();
    }
  }

  close(): Promise<void> {
    this.#closing ??= this.#finish();
    return this.#closing;
  }

  /** Waits for each lane's connection, behind the calls that are in it. */
  async #ping(): Promise<void> {
    const failure = await this.#failureOf('reset', PING_TIMEOUT_MS);
    if (failure) throw failure;
  }

  async #failureOf(operation: 'block' | 'reset', timeoutMs?: number): Promise<StoreError | undefined> {
    if (this.#closing) return CLOSED;
    const ping = (lane: Carrier) =>
      new Promise<Outcome>((resolve) => lane.submit(new Ping(operation, timeoutMs, resolve)));
    return (await Promise.all(this.lanes.map(ping))).find((outcome) => outcome instanceof StoreError);
  }

  async #finish(): Promise<void> {
    await this.observers.closing();
    this.#isClosed = true;
    await Promise.all(this.#callsInTurn);
    await Promise.all(this.lanes.map((lane) => lane.drain()));
    await this.disconnect();
  }

  #runInTurn(
    operation: Operation,
    charges: readonly Charge[],
    groups: readonly Charge[][],
    time: number | undefined,
    reply: OnOutcome,
  ): void {
    const call = runInTurn(operation, charges, groups, async (step, group) => {
      const outcome = await new Promise<Outcome>((resolve) =>
        this.laneOf(group[0]!).submit(new Call(step, group, resolve, time)),
      );
      if (step === 'adjust') this.observers.gaveBack(group);
      return outcome;
    }).then((outcome) => {
      this.#callsInTurn.delete(call);
      reply(outcome);
    });
    this.#callsInTurn.add(call);
  }

  #group(charges: readonly Charge[]): Charge[][] {
    const groups = new Map<unknown, Charge[]>();
    for (const charge of charges) {
      const id = this.groupOf(charge, charges);
      if (!groups.get(id)?.push(charge)) groups.set(id, [charge]);
    }
    return [...groups.values()];
  }
}
