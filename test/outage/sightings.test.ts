import { expect, test } from 'vitest';
import { MAX_SIGHTINGS, Sightings } from '../../src/engine/outage/sightings.js';
import { createLimiter } from '../../src/index.js';

const [brief, lasting] = ['brief', 'lasting'].map((name) => createLimiter({ name, limits: '5/min' }).policy);

test('room is made a few records at a time, within the bound, and from those that end soonest', () => {
  const sightings = new Sightings();
  let [most, mostDropped] = [0, 0];
  for (let i = 0; i < 2 * MAX_SIGHTINGS; i++) {
    const { size } = sightings;
    const policy = i % 10 === 0 ? lasting : brief;
    sightings.add({ policy, key: `${i}`, cost: 1 }, 0).blockedUntil = policy === lasting ? 1e9 : 1 + i;
    most = Math.max(most, sightings.size);
    mostDropped = Math.max(mostDropped, size + 1 - sightings.size);
  }
  const kept = [...sightings];
  expect(most).toBeLessThanOrEqual(MAX_SIGHTINGS);
  expect([mostDropped, kept.length]).toEqual([25, sightings.size]);
  expect(kept.filter(({ policy }) => policy === lasting)).toHaveLength(MAX_SIGHTINGS / 5);
});
