import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { renderText } from '../../src/replay/index.js';
import { CLIENTS, live, refusalsIn, replayed } from './live.js';
import { combined, exactly, fileOf, gateway, times } from './samples.js';

const PRICES = { prices: { small: { input: 0.15, output: 0.6 }, large: { input: 3, output: 15 } } };
const monthly = (limit) => ({ algorithm: 'calendar-quota', limit, per: 'month' });
const budget = (limit) => [{ name: 'budget', cost: PRICES, limits: monthly(limit) }];
const smallestIn = (report) => report.rules[0].limits[0].smallest.all;
const ada = (refused, rule = 'budget') => ({ refused, over: { [rule]: refused ? { 'client:ada': refused } : {} } });

test('replay refuses whom the gateway does, from a log made under these rules or under loose ones', async () => {
  const call = fc.record({
    gap: fc.constantFrom(1, 7, 53, 211),
    client: fc.constantFrom(...CLIENTS),
    model: fc.constantFrom('small', 'large', 'large'),
    max: fc.constantFrom(300, 2000, undefined),
    ms: fc.constantFrom(13, 337, 1409),
    status: fc.constantFrom(200, 200, 200, 400, 500),
    input: fc.constantFrom(10, 900),
    output: fc.constantFrom(5, 120, 300),
  });
  const counting = fc.constantFrom(
    { cost: PRICES, limits: monthly(0.04) },
    { cost: PRICES, limits: '0.035/2s' },
    { cost: { tokens: 'total' }, limits: { capacity: 3000, refill: '1000/s' } },
    { cost: { actual: 'header:X-Cost', reserve: 100 }, limits: exactly(300, '1s') },
    { limits: { capacity: 2, refill: '3/s' } },
    { limits: exactly(2, '1s'), countStatuses: [200] },
    { limits: { algorithm: 'concurrency', limit: 2 } },
  );
  const delay = { action: 'delay', maxWait: '700ms' };
  const ruleWith = (...modes) =>
    fc
      .tuple(counting, fc.constantFrom('client', 'client', 'global'), fc.constantFrom(...modes))
      .map(([rule, by, mode]) => ({ ...rule, by, ...mode }));
  const rules = fc
    .tuple(
      ruleWith({}, delay),
      ruleWith({ shadow: true }, { shadow: true, ...delay }),
      ruleWith({}, { action: 'flag' }),
    )
    .map((all) => all.map((rule, i) => ({ name: `r${i}`, ...rule })));
  const loose = [
    { name: 'loose', cost: PRICES, limits: monthly(1000) },
    ...times(3, (i) => ({ name: `r${i}`, cost: { actual: 'header:X-Cost' }, limits: '1000000/s' })),
  ];

  const totals = [0, 0, 0];
  const property = fc.asyncProperty(rules, fc.array(call, { minLength: 25, maxLength: 25 }), async (rules, drawn) => {
    const calls = drawn.map((each, i) => ({ ...each, at: drawn.slice(0, i).reduce((sum, { gap }) => sum + gap, 0) }));
    const { refusals, log } = await live(rules, calls);
    expect(refusalsIn(await replayed(rules, log))).toEqual(refusals);
    expect(refusalsIn(await replayed(rules, (await live(loose, calls)).log))).toEqual(refusals);
    for (const [i, { name }] of rules.entries()) totals[i] += Object.keys(refusals.over[name]).length;
  });
  await fc.assert(property, {
    seed: 1,
    numRuns: 20,
    endOnFailure: true,
  });
  expect(Math.min(...totals)).toBeGreaterThan(10);
});

describe('reservations', () => {
  const calls = times(3, (at) => ({ at }));

  test('refuse two of three calls with max_tokens 2000 under 0.04, and set the smallest budget', async () => {
    const { log } = await live(budget(5), calls);
    const report = await replayed(budget(0.04), log);
    expect([refusalsIn(report), (await live(budget(0.04), calls)).refusals]).toEqual([ada(2), ada(2)]);
    const smallest = smallestIn(report);
    expect((await live(budget(smallest / 1e6), calls)).refusals).toEqual(ada(0));
    expect((await live(budget((smallest - 1) / 1e6), calls)).refusals).toEqual(ada(1));
  });

  test('of countStatuses set the smallest limit too', async () => {
    const rules = [{ name: 'login', limits: exactly(1), countStatuses: [401] }];
    const log = fileOf(times(3, (i) => gateway(i / 10, { durationMs: 1000 })));
    expect(smallestIn(await replayed(rules, log))).toBe(3);
  });

  test('keep their order within one millisecond, though refusals are logged first', async () => {
    const rules = [{ name: 'all', by: 'global', cost: PRICES, limits: monthly(0.04) }];
    const { log } = await live(rules, [{ client: 'bo' }, {}, {}]);
    const byClient = { name: 'each', limits: exactly(1), shadow: true };
    expect((await replayed([...rules, byClient], log)).clientsAffected).toBe(1);
  });
});

describe('calls that got 429 at the time', () => {
  test('cost what the client usually spends, and the report says so', async () => {
    const calls = times(25, (i) => ({ at: 2000 * i, max: 700, input: 1000, output: 466 }));
    const { refusals, log } = await live(budget(0.025), calls);
    const report = await replayed(budget(0.105), log);
    expect(refusals).toEqual(ada(23));
    expect([refusalsIn(report), (await live(budget(0.105), calls)).refusals]).toEqual([ada(15), ada(15)]);
    expect(report.rules[0].estimated).toBe(23);
    expect(renderText(report)).toContain(
      '23 requests had been refused at the time. Their cost, duration and status are estimated',
    );
  });

  test("cost what others' calls did, or else their own maximum", async () => {
    const { log } = await live(
      [...budget(5), { name: 'one', by: 'global', limits: exactly(1) }],
      [{}, { at: 2000, client: 'bo' }, { at: 4000, client: 'cy', model: 'small' }],
    );
    const { rules } = await replayed(
      [{ name: 'all', by: 'global', cost: { tokens: 'output' }, limits: '9000/h' }],
      log,
    );
    expect(rules[0].limits[0].smallest.all).toBe(50 + 50 + 2000);
  });

  test('last as long as the others did', async () => {
    const slots = (limit) => [{ name: 'slots', limits: { algorithm: 'concurrency', limit } }];
    const { log } = await live(
      slots(1),
      times(5, (at) => ({ at })),
    );
    expect(refusalsIn(await replayed(slots(2), log))).toEqual(ada(3, 'slots'));
  });
});

describe('calls that cost nothing', () => {
  test("reserve at their own model's price, or nothing", async () => {
    const calls = [
      { model: 'small', max: 10, status: 400 },
      { body: '{' },
      { model: 'unpriced' },
      { method: 'GET', path: '/v1/models' },
    ].map((call, i) => ({ ...call, at: 2000 * i }));
    const { refusals, log } = await live(budget(0.001), calls);
    const report = await replayed(budget(0.001), log);
    expect([refusalsIn(report), refusals]).toEqual(times(2, () => ({ refused: 2, over: { budget: {} } })));
    expect(report.invalid).toBe(2);
    expect(smallestIn(report)).toBeLessThan(10);
  });

  test('name nobody in a log with no costs', async () => {
    const log = fileOf([gateway(0, { method: 'POST', status: 400 }), combined(1, { request: 'POST /', status: 500 })]);
    expect((await replayed(budget(0.001), log, { clients: {} })).rules[0]).toMatchObject({
      refused: 0,
      clients: 0,
      missing: [],
    });
  });
});

test("a log of release 0.2.0 is charged what each call came to, and its refusals what the client's others did", async () => {
  const line = (at, more) => gateway(at, { method: 'POST', client: 'ada', model: 'large', ...more });
  const usage = { input: 1000, cachedInput: 0, cacheWrite: 0, output: 100 };
  const refusal = { status: 429, refusedBy: 'budget', reserved: 30_000 };
  const log = fileOf([line(0, { usage, costs: { budget: 4500 } }), line(1, refusal), line(2, refusal)]);
  const report = await replayed(budget(0.01), log);
  expect([refusalsIn(report), smallestIn(report)]).toEqual([ada(1), 13_500]);
});

test('the report labels money and tokens', async () => {
  const rules = [...budget(5), { name: 'tokens', cost: { tokens: 'output' }, limits: '90000/min' }];
  const { log } = await live(rules, [{}]);
  expect(renderText(await replayed(rules, log, { currency: 'USD' }))).toMatch(
    /\$5\.00 per .*\$5\.00( +\$0\.030\d+){3}/,
  );
  const text = renderText(await replayed(rules, log));
  expect(text).toContain("Amounts are money, in the currency of the rule's prices.");
  expect(text).toMatch(/90,000 tokens( +2,000 tokens){3}/);
});

test("the gateway's log has each client's team, and tells a preflight from any other OPTIONS", async () => {
  const rules = [{ name: 'teams', by: 'attr:team', limits: exactly(1) }];
  const stranger = { client: 'nobody', method: 'OPTIONS' };
  const calls = [...CLIENTS.map((client) => ({ client })), stranger, stranger].map((call, at) => ({ ...call, at }));
  const { refusals, log } = await live(rules, calls);
  const report = await replayed(rules, log, { clients: {} });
  expect(refusals).toEqual({ refused: 2, over: { teams: { 'attr:team=red': 1, 'ip:127.0.0.1': 1 } } });
  expect([refusalsIn(report), report.rules[0].missing]).toEqual([refusals, []]);
  expect(readFileSync(log, 'utf8')).not.toContain('hidden');
});

describe('delay', () => {
  const slow = (limits, more = {}) => [{ name: 'slow', action: 'delay', maxWait: '2500ms', limits, ...more }];
  const SLOT = { algorithm: 'concurrency', limit: 1 };
  const calls = times(10, (i) => ({ at: 3 * i }));

  test.each([
    [{ capacity: 1, refill: '1/s' }, {}],
    [SLOT, {}],
    ['0.04/h', { cost: PRICES }],
  ])('in a shadow rule reports what enforcing it refuses, and holds nobody: %j', async (limits, more) => {
    const { over, refused } = (await live(slow(limits, more), calls)).refusals;
    const shadow = slow(limits, { ...more, shadow: true });
    const { refusals, log } = await live(shadow, calls);
    const report = await replayed(shadow, log);
    expect([refusals, refusalsIn(report)]).toEqual(times(2, () => ({ refused: 0, over })));
    expect([report.overLimit, report.rules[0].delayed]).toEqual([refused, 9 - refused]);
    expect(readFileSync(log, 'utf8')).not.toContain('waitedMs');
  });

  test('gives up the place of a client that left', async () => {
    const rules = slow({ capacity: 1, refill: '1/s' }, { maxWait: '1s' });
    const { refusals, log } = await live(rules, [{}, { at: 100, patience: 100 }, { at: 300 }]);
    expect([refusals, refusalsIn(await replayed(rules, log))]).toEqual([ada(0, 'slow'), ada(0, 'slow')]);
  });
});
