import { describe, expect, it } from 'vitest';
import { parseLimits } from '../../src/algorithms/parse-limits.js';
import { parseDuration, parseRate } from '../../src/common/units.js';
import { calendarQuota, concurrency, fixedWindow, slidingLog, slidingWindow, tokenBucket } from '../../src/index.js';

describe('durations and rates', () => {
  it.each([
    ['500ms', 500],
    ['90s', 90_000],
    [' 15 Minutes ', 900_000],
    ['1.1s', 1100],
    ['1\u00a0h', 3_600_000],
    ['2 weeks', 1_209_600_000],
    [250, 250],
  ])('reads %j as %i ms', (text, ms) => expect(parseDuration('window', text)).toBe(ms));

  it.each([
    ['2/s', 2000, 1000],
    ['10/30s', 10_000, 30_000],
    ['0.5/s', 500, 1000],
    ['100 per minute', 100_000, 60_000],
    ['10r/s', 10_000, 1000],
    ['50,000 requests / day', 50_000_000, 86_400_000],
    ['0.0001/s', 1, 10_000],
  ])('reads %j exactly', (text, thousandths, periodMs) =>
    expect(parseRate('refill', text)).toEqual({ thousandths, periodMs }),
  );
});

it('names a limit after its algorithm and period, however that is spelt', () => {
  const limits = parseLimits([
    '100/60s',
    tokenBucket({ capacity: 1, refill: '10/30s' }),
    calendarQuota({ limit: 1, per: 'month' }),
    concurrency({ limit: 1 }),
  ]);
  expect(limits.map((limit) => limit.name)).toEqual([
    'per-1m',
    'token-bucket-30s',
    'calendar-quota-month',
    'concurrency',
  ]);
});

it.each([
  [() => parseLimits('1000/month'), /limits: "1000\/month".*calendarQuota/],
  [() => parseLimits('0.5/s'), /whole units/],
  [() => parseLimits('1,5/s'), /Write a rate/],
  [() => parseLimits([]), /an empty list/],
  [() => parseLimits(['5/min', '10/60s']), /"per-1m". Two limits have this name/],
  [() => parseLimits({ limit: 5, window: '1m' }), /tokenBucket/],
  [() => fixedWindow({ limit: 5, window: '60' }), /window: "60". Give it a unit/],
  [() => fixedWindow({ limit: 5, window: '367d' }), /366 days/],
  [() => fixedWindow({ limit: 5, window: '0.5ms' }), /whole number of milliseconds/],
  [() => fixedWindow({ limit: 5, windowMs: 1000 }), /option for fixedWindow: "windowMs". Use: limit, window, name/],
  [() => slidingLog({ limit: 1e12 + 1, window: '1s' }), /limit: 1000000000001/],
  [() => slidingLog({ limit: -1, window: '1s' }), /limit: -1/],
  [() => slidingWindow({ limit: 5, window: '1s', segments: 7 }), /segments: 7/],
  [() => tokenBucket({ capacity: 4000, refill: '1/d' }), /ten years/],
  [() => tokenBucket({ capacity: 1, refill: '0/s' }), /ten years/],
  [() => tokenBucket({ capacity: 1, refill: 2 }), /refill: 2. Write a rate/],
  [() => calendarQuota({ limit: 1, per: 'year' }), /day, week, month/],
  [() => calendarQuota({ limit: 1, per: 'day', timeZone: 'Mars/Olympus' }), /timeZone: "Mars\/Olympus"/],
])('refuses %s', (setUp, message) => expect(setUp).toThrow(message));
