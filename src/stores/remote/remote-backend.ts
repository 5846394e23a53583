import { type Charge, type Operation, type Reply, StoreError } from '../command.js';
import { Backend } from '../store.js';
import { Call } from './batch.js';
import { runInTurn } from './in-turn.js';
import type { Lane } from './lane.js';

/** With an injected clock, a server's own expiry means nothing, so keys stay at least this long in real time. */
export const INJECTED_CLOCK_TTL_MS = 60_000;

const CLOSED = new StoreError('The store is closed.');

/** A store on the other side of a socket. */
export abstract class RemoteBackend extends Backend {
  #closing: Promise<void> | undefined;

  protected abstract readonly lanes: readonly Lane[];
  protected abstract laneOf(charge: Charge): Lane;
  /** Equal for charges that one atomic step can cover. */
  protected abstract groupOf(charge: Charge): unknown;
  protected abstract disconnect(): void;

  run(operation: Operation, charges: readonly Charge[], reply: Reply): void {
    const time = this.clock && this.now();
    const groups = charges.length > 1 ? this.#group(charges) : undefined;
    if (!groups || groups.length === 1) {
      this.#submit(new Call(operation, charges, reply), time);
      return;
    }
    runInTurn(operation, charges, groups, (step, group) => {
      return new Promise((resolve) => this.#submit(new Call(step, group, resolve), time));
    }).then(reply);
  }

  close(): Promise<void> {
    if (!this.#closing) this.beforeClose?.();
    this.#closing ??= Promise.all(this.lanes.map((lane) => lane.drain())).then(() => this.disconnect());
    return this.#closing;
  }

  #submit(call: Call, time: number | undefined): void {
    if (this.#closing) call.answer(CLOSED);
    else this.laneOf(call.charges[0]!).submit(call, time);
  }

  #group(charges: readonly Charge[]): Charge[][] {
    const groups = new Map<unknown, Charge[]>();
    for (const charge of charges) {
      const id = this.groupOf(charge);
      if (!groups.get(id)?.push(charge)) groups.set(id, [charge]);
    }
    return [...groups.values()];
  }
}
