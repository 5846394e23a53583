import { defineStore } from 'sluicegate/store';

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** `travel` stands for the way to a database. `writes()` says how many of ann's have arrived. */
export function storeOnMap(travel = () => pause(20)) {
  const records = new Map();
  let writes = 0;
  const store = defineStore({
    name: 'map',
    async transact(keys, decide) {
      await travel();
      for (const { key, value } of decide(keys.map((key) => records.get(key)))) {
        records.set(key, value);
        if (key.endsWith('ann')) writes++;
      }
    },
  });
  return Object.assign(store, { writes: () => writes });
}
