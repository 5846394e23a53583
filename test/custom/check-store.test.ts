import { setTimeout as pause } from 'node:timers/promises';
import { expect, it } from 'vitest';
import { defineStore } from '../../src/stores/records/index.js';
import { checkStore } from '../../src/testing/index.js';
import { mapStore, writeTo } from './map-store.js';

it.each([{}, { maxKeys: 1 }, { maxKeys: 3 }, { list: undefined }])('passes a sound store with %j', (own) => {
  const data = new Map();
  return checkStore(async (options) => mapStore(data, { ...own, ...options }));
});

/** Runs one piece of work at a time for each name. */
function locks() {
  const tails = new Map();
  return (name, work) => tails.set(name, (tails.get(name) ?? Promise.resolve()).then(work)).get(name);
}

async function readPauseWrite(data, keys, decide, gap = () => pause(1)) {
  const records = keys.map((key) => data.get(key));
  await gap();
  writeTo(data, decide(records));
}

const atomic = (data, keys, decide) => writeTo(data, decide(keys.map((key) => data.get(key))));

const FAULTS = {
  'has no lock': [(data) => (keys, decide) => readPauseWrite(data, keys, decide), 'not atomic'],
  'yields for only a microtask': [
    (data) => (keys, decide) => readPauseWrite(data, keys, decide, () => {}),
    'not atomic',
  ],
  'locks only within one store': [
    (data) => {
      const lock = locks();
      return (keys, decide) => lock('all', () => readPauseWrite(data, keys, decide));
    },
    'not atomic',
  ],
  'locks only records that exist': [
    (data, lock) => (keys, decide) =>
      lock(keys.some((key) => data.has(key)) || {}, () => readPauseWrite(data, keys, decide)),
    'not atomic',
  ],
  'locks only the first key': [
    (data, lock) => (keys, decide) => lock(keys[0], () => readPauseWrite(data, keys, decide)),
    'not atomic',
  ],
  'never deletes': [
    (data) => (keys, decide) => atomic(data, keys, (records) => decide(records).filter(({ value }) => value)),
    'must delete',
  ],
  'ignores letter case': [
    (data) => (keys, decide) =>
      atomic(
        data,
        keys.map((key) => key.toLowerCase()),
        (records) => decide(records).map((write) => ({ ...write, key: write.key.toLowerCase() })),
      ),
    'Compare keys exactly',
  ],
  'gives its time in seconds': [
    (data) => (keys, decide) => atomic(data, keys, (records) => decide(records, Date.now() / 1000)),
    'in milliseconds',
  ],
  fails: [() => () => Promise.reject(new Error('no such table')), 'mine: no such table'],
};

it.each(Object.entries(FAULTS))('rejects a store that %s', async (_, [transactOn, message]) => {
  const [data, lock] = [new Map(), locks()];
  const open = (options) => defineStore({ name: 'mine', transact: transactOn(data, lock), ...options });
  await expect(checkStore(open)).rejects.toThrow(message);
});

it('says what is wrong with open', async () => {
  const data = new Map();
  await expect(checkStore((options) => mapStore(new Map(), options))).rejects.toThrow('onto the same data');
  await expect(checkStore(({ clock }) => mapStore(data, { clock }))).rejects.toThrow('Pass on the prefix');
  await expect(checkStore(({ prefix }) => mapStore(data, { prefix }))).rejects.toThrow('Pass on the clock');
  await expect(checkStore(mapStore(data))).rejects.toThrow('Invalid open');
});
