import { setImmediate as nextTurn } from 'node:timers/promises';
import { defineStore } from '../../src/stores/records/index.js';

export function writeTo(data: Map<string, Uint8Array>, writes) {
  for (const { key, value } of writes) {
    if (value) data.set(key, value);
    else data.delete(key);
  }
}

/** A store on a Map that takes time, and starts again when another writer got in first. */
export function mapStore(data: Map<string, Uint8Array>, options = {}) {
  return defineStore({
    name: 'map',
    async transact(keys, decide) {
      for (;;) {
        const records = keys.map((key) => data.get(key));
        const writes = decide(records);
        await nextTurn();
        if (keys.every((key, i) => data.get(key) === records[i])) return writeTo(data, writes);
      }
    },
    list: (prefix) => [...data.keys()].filter((key) => key.startsWith(prefix)),
    ...options,
  });
}
