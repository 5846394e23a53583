import { afterEach, describe } from 'vitest';
import { createLimiter } from '../../src/index.js';
import { arithmeticCases } from './contract/arithmetic.js';
import { booksCases } from './contract/books.js';
import { booksProperties } from './contract/books-properties.js';
import { calendarCases } from './contract/calendar.js';
import { countingCases } from './contract/counting.js';
import { agreesWithMemory, properties } from './contract/properties.js';
import { rollingCases } from './contract/rolling.js';
import { settlingCases } from './contract/settling.js';
import { usageCases } from './contract/usage.js';

/** Monday 5 January 2026, 00:00 UTC: the start of every window up to a day long. */
const START = Date.UTC(2026, 0, 5);

let prefixes = 0;

/** What every store must do. `makeStore({ prefix, clock })` opens one. */
export function storeContract(name, makeStore, { numRuns = 60 } = {}) {
  const settings = { seed: 20_260_105, numRuns };
  const opened = [];

  /** An empty store with a clock of its own. `at(ms)` sets it, counting from `start`. */
  function fresh(start = START) {
    let now = start;
    const store = makeStore({ prefix: `t${process.pid}-${Date.now()}-${prefixes++}:`, clock: () => now });
    opened.push(store);
    return {
      store,
      at(ms) {
        now = start + ms;
      },
      // A fallback would give the right answers too, and hide a broken store.
      limiter: (limits, options = {}) =>
        createLimiter({ name: 'api', limits, store, onStoreFailure: 'deny', timeoutMs: 10_000, ...options }),
    };
  }

  describe(`the store contract, on ${name}`, () => {
    afterEach(() => Promise.all(opened.splice(0).map((store) => store.close())));
    describe('arithmetic', () => arithmeticCases(fresh));
    describe('rolling windows', () => rollingCases(fresh));
    describe('calendars', () => calendarCases(fresh));
    describe('counting', () => countingCases(fresh));
    describe('settling', () => settlingCases(fresh));
    describe('usage', () => usageCases(fresh));
    describe('books', () => {
      booksCases(fresh, name !== 'Memcached', name !== 'Durable Objects');
      if (name !== 'Memcached') booksProperties(fresh, settings);
    });
    describe('properties', () => properties(fresh, settings));
    if (name !== 'memory') agreesWithMemory(fresh, settings);
  });
}
