import { expect, it } from 'vitest';
import { calendarQuota } from '../../../src/index.js';
import { atOnce, inTurn } from './calls.js';

const DAY_MS = 86_400_000;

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

  it.each([
    [17, undefined, '2026-01-16T23:59Z', '2026-01-17T00:00Z', '2026-02-17T00:00Z'],
    [17, undefined, '2026-12-17T00:00Z', '2027-01-17T00:00Z', '2027-02-17T00:00Z'],
    [31, undefined, '2026-01-31T00:00Z', '2026-02-28T00:00Z', '2026-03-31T00:00Z'],
    [31, undefined, '2026-04-01T00:00Z', '2026-04-30T00:00Z', '2026-05-31T00:00Z'],
    [30, undefined, '2028-02-28T12:00Z', '2028-02-29T00:00Z', '2028-03-30T00:00Z'],
    [8, 'America/New_York', '2026-03-01T00:00Z', '2026-03-08T05:00Z', '2026-04-08T04:00Z'],
  ])('begins months on day %i in %s: after %s, at %s and %s', async (startDay, timeZone, ...times) => {
    const [from, first, second] = times.map(Date.parse);
    const { limiter, at } = fresh(from);
    const quota = limiter(calendarQuota({ limit: 2, per: 'month', startDay, timeZone }));
    expect(await quota.consume('a', 2)).toMatchObject({ allowed: true, resetAfterMs: first - from });
    at(first - from - 1);
    expect(await quota.consume('a')).toMatchObject({ allowed: false, retryAfterMs: 1 });
    at(first - from);
    expect(await quota.consume('a')).toMatchObject({ allowed: true, remaining: 1, resetAfterMs: second - first });
  });

  it('gives a subscriber from the 17th one quota until the next 17th', async () => {
    const { limiter, at } = fresh(Date.parse('2027-03-10T00:00Z'));
    await limiter(calendarQuota({ limit: 100, per: 'month' })).consume('a', 10);
    const paid = limiter(calendarQuota({ limit: 1000, per: 'month', startDay: 17 }));
    at(7 * DAY_MS);
    expect(await paid.consume('a', 900)).toMatchObject({ remaining: 90, resetAfterMs: 31 * DAY_MS });
    at(23 * DAY_MS);
    expect(await paid.consume('a', 90)).toMatchObject({ allowed: true, remaining: 0 });
    expect(await paid.consume('a')).toMatchObject({ retryAfterMs: 15 * DAY_MS });
    at(38 * DAY_MS);
    expect(await paid.consume('a', 1000)).toMatchObject({ allowed: true, resetAfterMs: 30 * DAY_MS });
  });

  it.each([
    ['month', {}, { startDay: 2 }, '2027-03-01T00:00Z', '2027-04-02T00:00Z'],
    ['month', {}, { startDay: 29 }, '2027-03-10T00:00Z', '2027-04-29T00:00Z'],
    ['month', { startDay: 17 }, {}, '2027-03-20T00:00Z', '2027-05-01T00:00Z'],
    ['day', {}, { timeZone: 'America/New_York' }, '2027-03-10T01:00Z', '2027-03-11T05:00Z'],
    ['day', {}, { timeZone: 'Asia/Tokyo' }, '2027-03-10T10:00Z', '2027-03-11T15:00Z'],
    // A boundary just before the old one takes its place, unless the count was charged after it.
    ['month', {}, { timeZone: 'Europe/Paris' }, '2027-03-10T00:00Z', '2027-03-31T22:00Z'],
    ['day', {}, { timeZone: 'Europe/Paris' }, '2027-03-10T23:30Z', '2027-03-11T23:00Z'],
  ])('renews a %s from %j under %j, if spent at %s, only at %s', async (per, before, after, spentAt, renewsAt) => {
    const { limiter, at } = fresh(Date.parse(spentAt));
    const [old, changed] = [before, after].map((calendar) => limiter(calendarQuota({ limit: 5, per, ...calendar })));
    const waitMs = Date.parse(renewsAt) - Date.parse(spentAt);
    await old.consume('a', 5);
    expect(await changed.consume('a')).toMatchObject({ retryAfterMs: waitMs });
    at(waitMs - 1);
    expect(await changed.consume('a')).toMatchObject({ retryAfterMs: 1 });
    at(waitMs);
    const { remaining, resetAfterMs } = await changed.consume('a');
    expect([remaining, Math.round(resetAfterMs / DAY_MS / (per === 'day' ? 1 : 30))]).toEqual([4, 1]);
  });

  it('puts off the renewal only once for a key that two calendars charge in turn', async () => {
    const { limiter } = fresh(Date.parse('2027-03-20T00:00Z'));
    const plans = [1, 17].map((startDay) => limiter(calendarQuota({ limit: 50, per: 'month', startDay })));
    const decisions = await inTurn(6, (i) => plans[i % 2].consume('a'));
    expect(decisions.map(({ resetAfterMs }) => resetAfterMs / DAY_MS)).toEqual([12, 28, 42, 28, 42, 28]);
  });

  it('admits the overage and no more, with nothing remaining', async () => {
    const { limiter, at } = fresh();
    const quota = limiter(calendarQuota({ limit: 3, per: 'day', overage: 2 }));
    const decisions = await atOnce(7, () => quota.consume('a'));
    expect(decisions.map(({ allowed }) => allowed)).toEqual([true, true, true, true, true, false, false]);
    expect(decisions.map(({ remaining }) => remaining)).toEqual([2, 1, 0, 0, 0, 0, 0]);
    expect(decisions[5]).toMatchObject({ limit: 3, retryAfterMs: DAY_MS });
    await quota.refund(decisions[4]);
    expect(await quota.peek('a')).toMatchObject({ allowed: true, remaining: 0 });
    at(DAY_MS);
    expect(await quota.consume('a', 6)).toMatchObject({ allowed: false, retryAfterMs: Infinity });
    expect(await quota.consume('a', 5)).toMatchObject({ allowed: true, remaining: 0 });
  });

  it('shows nothing remaining in the overage, also from a lease', async () => {
    const quota = fresh().limiter(calendarQuota({ limit: 100, per: 'day', overage: 500 }), { lease: 50 });
    await quota.consume('a', { cost: 100, limits: calendarQuota({ limit: 200, per: 'day' }) });
    const decisions = await inTurn(40, () => quota.consume('a'));
    expect(decisions.map(({ allowed, remaining }) => allowed && remaining)).toEqual(Array(40).fill(0));
  });

  it('counts unlimited overage, which a larger plan then takes in', async () => {
    const { limiter } = fresh();
    const metered = limiter(calendarQuota({ limit: 0, per: 'day', overage: 'unlimited' }));
    expect(await metered.consume('a', 5e11)).toMatchObject({ allowed: true, limit: 0, remaining: 0 });
    const larger = limiter(calendarQuota({ limit: 1e12, per: 'day' }));
    expect(await larger.peek('a')).toMatchObject({ remaining: 5e11 });
  });
}
