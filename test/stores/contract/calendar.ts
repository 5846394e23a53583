import { expect, it } from 'vitest';
import { calendarQuota } from '../../../src/index.js';

export function calendarCases(fresh) {
  it.each([
    ['day', undefined, '2026-01-05T12:00Z', '2026-01-06T00:00Z'],
    ['week', undefined, '2026-01-04T23:59Z', '2026-01-05T00:00Z'],
    ['week', 'Pacific/Auckland', '2026-01-04T11:00Z', '2026-01-11T11:00Z'],
    ['month', undefined, '2028-02-01T00:00Z', '2028-03-01T00:00Z'],
    ['month', 'Asia/Kolkata', '2026-12-31T18:29Z', '2026-12-31T18:30Z'],
    ['day', 'America/New_York', '2026-03-08T05:00Z', '2026-03-09T04:00Z'],
    ['day', 'America/New_York', '2026-11-01T04:00Z', '2026-11-02T05:00Z'],
    // Here the clocks skip midnight, and repeat it.
    ['day', 'America/Havana', '2026-03-07T12:00Z', '2026-03-08T05:00Z'],
    ['day', 'America/Havana', '2026-10-31T12:00Z', '2026-11-01T04:00Z'],
  ])('ends the %s in %s that holds %s at %s', async (per, timeZone, from, until) => {
    const { limiter, at } = fresh(Date.parse(from));
    const quota = limiter(calendarQuota({ limit: 2, per, timeZone }));
    const lengthMs = Date.parse(until) - Date.parse(from);
    expect(await quota.consume('a', 2)).toMatchObject({ allowed: true, resetAfterMs: lengthMs });
    at(lengthMs - 1);
    expect(await quota.consume('a')).toMatchObject({ allowed: false, retryAfterMs: 1 });
    at(lengthMs);
    expect(await quota.consume('a')).toMatchObject({ allowed: true, remaining: 1 });
  });
}
