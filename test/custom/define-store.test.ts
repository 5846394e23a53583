import { setImmediate as nextTurn, setTimeout as pause } from 'node:timers/promises';
import { expect, it } from 'vitest';
import { consumeAll, createLimiter, fixedWindow, slidingLog } from '../../src/index.js';
import { defineStore } from '../../src/stores/records/index.js';
import { forTest, PATIENT, watched } from '../remote/fixtures.js';
import { admitted, atOnce, inTurn } from '../stores/contract/calls.js';
import { storeContract } from '../stores/contract.js';
import { withoutHeartbeat } from '../support/heartbeat.js';
import { eventually } from '../support/processes.js';
import { mapStore, writeTo } from './map-store.js';

storeContract('a custom store', (options) => mapStore(new Map(), options));
storeContract('a custom store of one key at a time', (options) => mapStore(new Map(), { maxKeys: 1, ...options }), {
  numRuns: 15,
});

/** A store that notes each transaction. `before` runs ahead of its read, and gives the database's time. */
function recorded({ before = (_keys, _signal) => undefined, ...options } = {}) {
  const data = new Map();
  const transactions = [];
  const store = defineStore({
    name: 'mine',
    async transact(keys, decide, signal) {
      const now = await before(keys, signal);
      const writes = decide(
        keys.map((key) => data.get(key) ?? null),
        now,
      );
      transactions.push({ keys, writes });
      writeTo(data, writes);
    },
    ...options,
  });
  return { store: forTest(store), data, transactions };
}

it("gives sorted keys, and writes a versioned record that expires by the database's time", async () => {
  const { store, transactions } = recorded({ before: () => 7250.9 });
  const limit = fixedWindow({ limit: 5, window: '1s' });
  const { limiter } = watched(withoutHeartbeat(store), { limits: limit });
  const decisions = await Promise.all(['b', 'a', 'b', 'nul\0'].map((key) => limiter.consume(key)));
  expect(decisions.map(({ remaining, resetAfterMs }) => [remaining, resetAfterMs])).toEqual([
    [4, 750],
    [4, 750],
    [3, 750],
    [4, 750],
  ]);
  const { keys, writes } = transactions.at(-1);
  expect(keys).toEqual(keys.toSorted());
  expect(transactions.flatMap((each) => each.keys)).toContainEqual(
    expect.stringMatching(/^sluicegate:api:#[\da-f]{64}$/),
  );
  const { value, expiresAt } = writes.find(({ key }) => key === 'sluicegate:api:a');
  const bytes = Buffer.from(value);
  expect([expiresAt, bytes.length, bytes[0], bytes.readUInt32LE(17)]).toEqual([8000, 53, 1, 4]);
  expect([1, 9, 21].map((at) => bytes.readDoubleLE(at))).toEqual([limit.id, 8000, 7250]);
});

it('writes nothing for a peek or a refusal, and deletes for a reset', async () => {
  const { store, transactions } = recorded();
  const { limiter } = watched(store, { capacity: 1 });
  await limiter.peek('a');
  await limiter.consume('a', 2);
  await limiter.reset('a');
  const onKey = transactions.filter(({ keys }) => keys.includes('sluicegate:api:a'));
  const valuesOf = (writes) => writes.filter(({ key }) => key === 'sluicegate:api:a').map(({ value }) => value);
  expect(onKey.map(({ writes }) => valuesOf(writes))).toEqual([[], [], [undefined]]);
});

it('keeps to maxKeys, and never has a key in two transactions at once', async () => {
  const busy = new Set();
  let overlaps = 0;
  const { store, transactions } = recorded({
    maxKeys: 3,
    async before(keys) {
      overlaps += keys.filter((key) => busy.has(key)).length;
      for (const key of keys) busy.add(key);
      await pause(1);
      for (const key of keys) busy.delete(key);
    },
  });
  const { limiter, used } = watched(store, { ...PATIENT, capacity: 1000 });
  const call = (i) => consumeAll(Array.from({ length: 1 + (i % 4) }, (_, j) => ({ limiter, key: `${(i + j) % 20}` })));
  expect(admitted(await atOnce(600, call))).toBe(600);
  expect(Math.max(...transactions.map(({ keys }) => keys.length))).toBe(3);
  expect(overlaps).toBe(0);
  expect((await atOnce(20, (i) => used(`${i}`))).reduce((sum, count) => sum + count)).toBe(1500);
});

it('does not take a burst on a slow store for an outage', async () => {
  const { store } = recorded({ maxKeys: 1, before: () => pause(40) });
  const { limiter, events } = watched(store);
  const decisions = await atOnce(1500, (i) => limiter.consume(`${i}`));
  expect([new Set(decisions.map(({ source }) => source)), events]).toEqual([new Set(['store']), []]);
});

it('fails only the calls of the transaction that failed', async () => {
  const before = ([key]) => (key.endsWith('bad') ? Promise.reject(new Error('no room')) : undefined);
  const { limiter, events } = watched(recorded({ maxKeys: 1, before }).store);
  const decisions = await Promise.all([limiter.consume('bad'), limiter.consume('good')]);
  expect(decisions.map(({ source }) => source)).toEqual(['fallback', 'store']);
  expect(events.map(({ error }) => error.message)).toEqual(['mine: no room']);
});

it('gives up on a transaction that hangs, frees its key, and charges its call once', async () => {
  const hung = [];
  const before = (_keys, signal) =>
    hung.length > 0 ? undefined : new Promise((resume) => hung.push({ resume, signal }));
  const { store } = recorded({ before });
  const { limiter, used } = watched(store, { timeoutMs: 50 });
  expect((await limiter.consume('a')).source).toBe('fallback');
  expect(await limiter.consume('a')).toMatchObject({ source: 'store', remaining: 98 });
  expect(hung[0].signal.aborted).toBe(true);
  hung[0].resume();
  expect(await used('a')).toBe(2);
});

it('opens the breaker while transact rejects, and closes it after', async () => {
  let isDown = true;
  const { store } = recorded({ before: () => (isDown ? Promise.reject(new Error('down')) : undefined) });
  const { limiter, changes, used } = watched(store);
  await inTurn(3, () => limiter.consume('a'));
  expect(changes()).toEqual(['store-down']);
  isDown = false;
  expect(await used('a')).toBe(3);
  expect(changes()).toEqual(['store-down', 'store-up']);
});

it('tries open until it succeeds, and runs close once', async () => {
  const steps = [];
  const open = () => steps.push('open') < 2 && Promise.reject(new Error('not yet'));
  const { store } = recorded({ open, close: () => pause(5).then(() => steps.push('close')) });
  const { limiter } = watched(store, PATIENT);
  expect((await limiter.consume('a')).source).toBe('store');
  await Promise.all([store.close(), store.close()]);
  expect(steps).toEqual(['open', 'open', 'close']);
});

it('remembers refusals and takes leases', async () => {
  const { store } = recorded();
  const { limiter } = watched(store, { capacity: 1 });
  expect((await inTurn(3, () => limiter.consume('a'))).map(({ source }) => source)).toEqual([
    'store',
    'store',
    'cache',
  ]);
  const leased = createLimiter({ name: 'leased', limits: '100000/h', store, lease: 100 });
  await eventually(async () => (await inTurn(20, () => leased.consume('a'))).at(-1).source === 'lease');
});

it('leaves a record of an unknown version alone, until it is reset', async () => {
  const { store, data } = recorded();
  data.set('sluicegate:api:a', Uint8Array.of(2, 0));
  const { limiter, events } = watched(store);
  const decisions = await Promise.all([limiter.consume('a'), limiter.consume('b')]);
  expect(decisions.map(({ source }) => source)).toEqual(['fallback', 'store']);
  expect([events[0].error.message, data.get('sluicegate:api:a')]).toEqual([
    'mine: a key holds a value in an unknown format',
    Uint8Array.of(2, 0),
  ]);
  await limiter.reset('a');
  expect((await limiter.consume('a')).source).toBe('store');
});

it.each([
  [() => {}, 'It must call decide(records)'],
  [(_, decide) => decide([]), 'Give decide a list of 1'],
  [(_, decide) => decide(['AQ==']), 'Invalid record: "AQ==". Give decide the Uint8Array'],
  [(_, decide) => decide([undefined], 'noon'), 'Invalid now: "noon"'],
])('says what is wrong with %s', async (transact, message) => {
  const { limiter } = watched(forTest(defineStore({ name: 'mine', transact })));
  await expect(limiter.reset('a')).rejects.toThrow(message);
});

it('refuses a wrong definition, and a log that is too long', () => {
  const transact = () => {};
  expect(() => defineStore({ transact })).toThrow('Invalid name: undefined');
  expect(() => defineStore({ name: 'a' })).toThrow('Invalid transact: undefined');
  expect(() => defineStore({ name: 'a', transact, maxKeys: 0 })).toThrow('Invalid maxKeys: 0');
  expect(() => defineStore({ name: 'a', transact, prefix: '\0' })).toThrow('Invalid prefix');
  expect(() => defineStore({ name: 'a', transact, lsit: transact })).toThrow('"lsit"');
  const limits = slidingLog({ limit: 30_001, window: '1h' });
  expect(() => watched(defineStore({ name: 'a', transact }), { limits })).toThrow('Use at most 30,000');
});

it('holds a few calls back while two full transactions run, so that they share the next', async () => {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  let started = 0;
  const { store, transactions } = recorded({ before: () => ++started && opened });
  const { limiter } = watched(withoutHeartbeat(store), PATIENT);
  const decisions = [atOnce(256, (i) => limiter.consume(`${i}`))];
  for (const key of ['a', 'b']) {
    decisions.push(limiter.consume(key));
    await nextTurn();
  }
  expect(started).toBe(2);
  open();
  await Promise.all(decisions);
  expect(transactions.map(({ keys }) => keys.length)).toEqual([128, 128, 2]);
});

it('decides the calls that come for a busy key on the read that is under way', async () => {
  let answer;
  const answered = new Promise((resolve) => (answer = resolve));
  const { store, transactions } = recorded({ before: () => answered });
  const { limiter } = watched(withoutHeartbeat(store), PATIENT);
  const decisions = [];
  for (let i = 0; i < 3; i++) {
    decisions.push(limiter.consume('a'));
    await nextTurn();
  }
  answer();
  expect((await Promise.all(decisions)).map(({ remaining }) => remaining)).toEqual([99, 98, 97]);
  expect(transactions).toHaveLength(1);
});
