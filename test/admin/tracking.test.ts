import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { Activity } from '../../src/server/admin/activity.js';
import { HeavyHitters } from '../../src/server/admin/heavy-hitters.js';

describe('the busiest clients', () => {
  it('are counted exactly while there are few', () => {
    const hitters = new HeavyHitters(5);
    for (const key of 'abacab') hitters.add(key);
    expect(hitters.top(2)).toEqual([
      { key: 'a', count: 3 },
      { key: 'b', count: 2 },
    ]);
  });

  it('are not hidden by a flood of one-off keys, of which few are kept', () => {
    const hitters = new HeavyHitters(5);
    for (let i = 0; i < 200_000; i++) hitters.add(i % 50 === 0 ? 'heavy' : `once-${i}`);
    expect(hitters.top(1)).toEqual([{ key: 'heavy', count: 4000 }]);
    expect(hitters.top(Infinity).length).toBeLessThanOrEqual(256);
  });

  it('are never counted too high, nor too low by more than 1/128 of all', () => {
    const keys = fc.array(fc.oneof(fc.nat(5), fc.nat(300), fc.nat(1e6)), { minLength: 2000, maxLength: 4000 });
    const holds = fc.property(keys, (stream) => {
      const hitters = new HeavyHitters(5);
      const exact = new Map();
      for (const key of stream.map(String)) {
        hitters.add(key);
        exact.set(key, (exact.get(key) ?? 0) + 1);
      }
      const counted = new Map(hitters.top(Infinity).map(({ key, count }) => [key, count]));
      const shortfalls = [...exact].map(([key, count]) => count - (counted.get(key) ?? 0));
      expect(counted.size).toBeLessThan(exact.size);
      expect(Math.min(...shortfalls)).toBe(0);
      expect(Math.max(...shortfalls)).toBeLessThanOrEqual(stream.length / 128);
    });
    fc.assert(holds, { seed: 8, numRuns: 25 });
  });

  it('are added up over the minutes that are kept, and then forgotten', () => {
    const hitters = new HeavyHitters(3);
    const counts = [4, 2, 1, 0, 0, 0].map((sightings) => {
      for (let i = 0; i < sightings; i++) hitters.add('a');
      const count = hitters.top(1)[0]?.count;
      hitters.finishMinute();
      return count;
    });
    expect(counts).toEqual([4, 6, 7, 3, 1, undefined]);
  });
});

describe('the timeline', () => {
  const rule = { name: 'api', action: 'reject', shadow: false };
  const record = (activity, outcome, count, charge = { rule, key: 'ip:192.0.2.1' }) => {
    for (let i = 0; i < count; i++) activity.record(charge, outcome, { source: 'store', reason: 'limit' });
  };

  it('has a count for each second, and keeps five minutes', () => {
    const activity = new Activity({ rules: [rule] });
    const ofRule = activity.ofRule('api');
    record(activity, 'allowed', 3);
    activity.finishSecond(1000);
    record(activity, 'allowed', 1);
    record(activity, 'refused', 2);
    activity.finishSecond(2000);
    record(activity, 'refused', 5);
    expect(ofRule.recent.lastSeconds(3)).toMatchObject({ admitted: [0, 3, 1], refused: [0, 0, 2] });
    expect(ofRule.recent.totals().refused).toBe(7);

    for (let second = 3; second <= 301; second++) activity.finishSecond(second * 1000);
    expect([activity.times.length, activity.times[0]]).toEqual([300, 2000]);
    expect(ofRule.recent.totals().admitted).toBe(1);
    expect(ofRule.busiest.top(1)).toEqual([]);
    expect(ofRule.decisions.allowed.store).toBe(4);
  });

  it('counts a decision on a huge key without keeping the key', () => {
    const activity = new Activity({ rules: [rule] });
    record(activity, 'refused', 1, { rule, key: 'k'.repeat(1025) });
    expect(activity.ofRule('api').recent.totals().refused).toBe(1);
    expect(activity.ofRule('api').busiest.top(1)).toEqual([]);
  });

  it('takes in rules that are not in the file, up to a bound', () => {
    const activity = new Activity({ rules: [] });
    for (let i = 0; i < 10_010; i++) record(activity, 'allowed', 1, { rule: { name: `rule-${i}` }, key: 'k' });
    expect(activity.perRule.length).toBe(10_000);
  });
});
