import { once } from 'node:events';
import { afterAll, beforeAll, expect } from 'vitest';
import { eventually, startScript } from '../support/processes.js';

export const RECOVERY_MS = 5000;
const HOT_LIMIT = 40;

export const sum = (values: number[]) => values.reduce((total, value) => total + value, 0);

let runs = 0;

/** Processes for the tests of a `describe`. */
export function useFleet(size = 3) {
  let workers = [];
  beforeAll(() => {
    const stdio = ['ignore', 'pipe', 'pipe', 'ipc'];
    workers = Array.from({ length: size }, () => startScript('test/remote/worker.ts', [], { stdio }));
  });
  afterAll(() => Promise.all(workers.map((worker) => worker.stop())));

  async function askOne(worker, command, settings) {
    worker.child.send([command, settings]);
    const crash = worker.exited.then(() => Promise.reject(new Error(`A process ended:\n${worker.output()}`)));
    const [{ result }] = await Promise.race([once(worker.child, 'message'), crash]);
    return result;
  }
  const ask = (command, settingsFor = (_index: number) => ({})) =>
    Promise.all(workers.map((worker, i) => askOne(worker, command, settingsFor(i))));
  const until = (test, timeoutMs?) => eventually(async () => (await ask('tally')).every(test), timeoutMs);

  /** Waits until the store has decided a run of new calls for every process. */
  async function untilServed(timeoutMs?) {
    const before = await ask('tally');
    await until((now, i) => now.store > before[i].store + 100 && now.storeInARow > 100, timeoutMs);
  }

  return {
    ask,
    until,
    untilServed,
    untilDown: () => until(({ events }) => events.includes('store-down')),
    async untilRecovered() {
      // A server that thaws answers the calls under way before a probe has closed the breaker.
      await until(({ events }) => events.at(-1) !== 'store-down', RECOVERY_MS);
      await untilServed(RECOVERY_MS);
    },

    /** Puts the store under a steady load. */
    async start(options, timeoutMs = 1000) {
      const prefix = `run${runs++}:`;
      await ask('start', () => ({ options: { prefix, ...options }, timeoutMs, hotLimit: HOT_LIMIT }));
      await untilServed();
    },

    /** Ends the load once every call has its answer, and checks what holds whatever went wrong. */
    async finish({ mayLoseCounts = false } = {}) {
      const reports = await ask('finish');
      for (const report of reports) {
        expect(report).toMatchObject({
          unread: 0,
          chargedTwice: 0,
          unwritten: 0,
          ...(mayLoseCounts ? {} : { lost: 0 }),
        });
        expect(report.hot.fallback).toBeLessThanOrEqual(HOT_LIMIT);
      }
      expect(sum(reports.map(({ hot }) => hot.store))).toBeLessThanOrEqual(HOT_LIMIT * (mayLoseCounts ? 2 : 1));
      expect(workers.map((worker) => worker.output()).join('')).toBe('');
      return reports;
    },
  };
}
