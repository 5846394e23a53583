import { defineStore, type Store, type Write } from '../stores/records/index.js';

const SWEEP_AT_RECORDS = 10_000;

/** Stands for a server such as Redis with no disk: it can be stopped, and starts again empty. */
export class StoppableStore {
  isRunning = true;
  readonly #records = new Map<string, Write>();

  /** Like a process's own connection, each is closed with the server that uses it. */
  connect(clock?: () => number): Store {
    return defineStore({
      name: "the demo's store",
      clock,
      list: () => [...this.#records.keys()],
      transact: (keys, decide) => {
        if (!this.isRunning) throw new Error('it has been stopped');
        for (const write of decide(keys.map((key) => this.#records.get(key)?.value))) this.#write(write);
      },
    });
  }

  setRunning(isRunning: boolean): void {
    this.isRunning = isRunning;
    if (!isRunning) this.#records.clear();
  }

  #write(write: Write): void {
    if (write.value) this.#records.set(write.key, write);
    else this.#records.delete(write.key);
    if (this.#records.size % SWEEP_AT_RECORDS > 0) return;
    for (const { key, expiresAt } of this.#records.values()) if (expiresAt < Date.now()) this.#records.delete(key);
  }
}
