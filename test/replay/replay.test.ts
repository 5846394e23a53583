import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { slidingLog } from '../../src/algorithms/sliding-log.js';
import { Peak } from '../../src/replay/peak.js';
import { replay } from '../../src/replay/replay.js';
import { caddy, combined, exactly, fileOf, gateway, isoAt, rulesOf, times } from './samples.js';

const run = (rules, lines, settings = {}, options = {}) => replay(rulesOf(rules, settings), [fileOf(lines)], options);

async function runRule(rule, lines, settings = {}, options = {}) {
  return (await run([{ name: 'api', limits: [exactly(2)], ...rule }], lines, settings, options)).rules[0];
}

const from = (client) => ({ address: `10.0.${client >> 8}.${client & 255}` });
const sum = (counts) => counts.reduce((a, b) => a + b);

describe('rules', () => {
  test("decides at the log's times, and says who was refused and when", async () => {
    const lines = [
      ...[0, 1, 2, 3, 59, 60].map((second) => combined(second, from(1))),
      ...[10, 11, 12].map((second) => combined(second, from(2))),
      combined(5, from(3)),
    ];
    const rule = await runRule({}, lines);
    expect(rule).toMatchObject({ name: 'api', matched: 10, refused: 4, clients: 3, clientsRefused: 2 });
    expect(rule.hardestHit).toEqual([
      { client: 'ip:10.0.0.1', matched: 6, refused: 3, firstRefused: isoAt(2), lastRefused: isoAt(59) },
      { client: 'ip:10.0.0.2', matched: 3, refused: 1, firstRefused: isoAt(12), lastRefused: isoAt(12) },
    ]);
    expect(rule.timeline.refused.flatMap((count, second) => (count ? [second] : []))).toEqual([2, 3, 12, 59]);
  });

  test('refuses a path with too many readings, but not as blocked', async () => {
    const lines = [gateway(0, { path: `/${'a%2Fb/'.repeat(1500)}.git/` })];
    const report = await run([{ name: 'api', match: { path: '/login' }, limits: '9/min' }], lines);
    expect(report).toMatchObject({ refused: 1, blocked: 0 });
  });

  test('lets only a real preflight go free', async () => {
    const asking = { Origin: ['https://a.test'], 'Access-Control-Request-Method': ['PUT'] };
    const options = (more) => caddy(0, { method: 'OPTIONS', headers: { ...asking, ...more } });
    expect((await runRule({}, [options({})])).matched).toBe(0);
    const others = [{ 'X-Api-Key': ['k'] }, { Cookie: ['REDACTED'] }, { Origin: undefined }].map(options);
    expect((await runRule({}, [...others, gateway(0, { method: 'OPTIONS', client: 'acme' })])).matched).toBe(4);
  });

  test('matches on headers, spares exceptions, and counts by the query', async () => {
    const rule = { match: { header: { 'User-Agent': '*' } }, except: { path: '/*.png' }, by: 'query:user' };
    const lines = ['/?user=a', '/?user=a', '/?user=a&user=b', '/x.png?user=a'].map((target) =>
      combined(0, { request: `GET ${target}` }),
    );
    expect((await runRule(rule, lines)).hardestHit).toMatchObject([{ client: 'query:user=a', matched: 3, refused: 1 }]);
  });

  test('matches every spelling of a path', async () => {
    const requests = ['POST /xmlrpc.php', 'POST //xmlrpc.php', 'POST /XMLRPC.php?a=1', 'GET /xmlrpc.php', 'POST /'];
    const lines = requests.map((request) => combined(0, { request }));
    expect((await runRule({ match: { path: '/xmlrpc.php', method: 'POST' } }, lines)).matched).toBe(3);
  });

  test('needs neither the store nor the variables of a server', async () => {
    const unset = (name) => `\${SLUICEGATE_UNSET_${name}}`;
    const settings = { store: unset('STORE'), admin: { listen: 9090, token: unset('TOKEN') } };
    expect((await runRule({}, [combined(0)], settings)).matched).toBe(1);
  });

  test('charges all or nothing, and lets shadow and flag rules refuse nobody', async () => {
    const rules = [
      { name: 'tight', limits: [exactly(3)] },
      { name: 'loose', limits: [exactly(4)] },
      { name: 'trial', limits: [exactly(1)], shadow: true },
      { name: 'marks', limits: [exactly(2)], action: 'flag' },
    ];
    const report = await run(rules, times(6, combined));
    expect([report.refused, ...report.rules.map(({ refused }) => refused)]).toEqual([3, 3, 0, 5, 4]);
  });

  test('counts only the logged statuses that the rule names, and clients that left', async () => {
    const lines = [200, 200, 200, 401, 200, 499, 200].map((status, second) => combined(second, { status }));
    const { hardestHit, limits } = await runRule({ countStatuses: [401] }, lines);
    expect(hardestHit).toMatchObject([{ refused: 1, firstRefused: isoAt(6) }]);
    expect(limits[0].smallest.all).toBe(3);
  });

  test('bans', async () => {
    const lines = [0, 1, 2, 3, 600, 3603].map((second) => combined(second));
    const rule = await runRule({ ban: { after: 2, within: '1m', for: '1h' } }, lines);
    expect(rule).toMatchObject({ refused: 3, banned: 2 });
  });

  test('keeps to the exempt and blocked lists', async () => {
    const lines = [1, 1, 1, 2, 3].map((client) => combined(0, from(client)));
    const lists = { exempt: ['10.0.0.1'], blocked: ['10.0.0.2'] };
    const report = await run([{ name: 'api', limits: [exactly(1)] }], lines, lists);
    expect(report).toMatchObject({ requests: 5, refused: 1, blocked: 1, rules: [{ matched: 1, refused: 0 }] });
  });

  test("gives a client the limits of the tier in the gateway's log", async () => {
    const lines = times(5, (second) => [gateway(second, { client: 'acme', tier: 'pro' }), gateway(second)]).flat();
    const rule = await runRule({ overrides: [{ tier: 'pro', limits: [exactly(4)] }] }, lines);
    expect(rule.hardestHit).toMatchObject([
      { client: 'ip:192.0.2.1', refused: 3 },
      { client: 'client:acme', refused: 1 },
    ]);
    expect([rule.limits.map(({ quota }) => quota), rule.missing]).toEqual([[4, 2], []]);
  });

  test('keeps apart the addresses of one client, and the clients of one address, under any number of rules', async () => {
    const rules = times(6, (i) => ({ name: `r${i}`, by: i % 2 ? 'ip' : 'client', limits: [exactly(9)] }));
    const callers = [{ client: 'acme', ...from(1) }, { client: 'acme', ...from(2) }, from(1), from(3), from(3)];
    const report = await run(
      rules,
      [...callers, { client: 'bolt', ...from(1) }].map((caller) => gateway(0, caller)),
    );
    const figures = report.rules.map(({ clients, limits }) => `${clients} clients, most ${limits[0].smallest.all}`);
    expect([report.clients, figures]).toEqual([4, times(3, () => ['4 clients, most 2', '3 clients, most 3']).flat()]);
  });

  test('finds the client behind a trusted proxy, and only there', async () => {
    const lines = times(3, (i) => combined(0, { tail: ` "-" "-" "203.0.113.${i}"` }));
    expect((await runRule({}, lines, { trustedProxies: ['192.0.2.1'] })).clients).toBe(3);
    const report = await run([{ name: 'api', limits: [exactly(2)] }], lines);
    expect(report.rules[0].clients).toBe(1);
    expect(report.notes.at(-1)).toContain('set trustedProxies');
  });

  test('groups IPv6 clients, and keeps host names apart', async () => {
    const lines = ['2001:db8::1', '2001:DB8:0::2', 'a.test', 'b.test'].map((address) => combined(0, { address }));
    expect((await runRule({}, lines)).clients).toBe(3);
  });

  test('holds a concurrency slot for the logged duration, however long', async () => {
    const lines = [gateway(0, { durationMs: 100_000 }), gateway(99.999), gateway(100), gateway(101)];
    const rule = await runRule({ limits: [{ algorithm: 'concurrency', limit: 1 }] }, lines);
    expect(rule.hardestHit).toMatchObject([{ refused: 1, firstRefused: isoAt(99.999) }]);
  });
});

describe('delay', () => {
  const delay = { action: 'delay', limits: [{ algorithm: 'token-bucket', capacity: 1, refill: '1/h' }] };
  const burst = times(10, () => gateway(0));

  test("holds requests up to maxWait, by the log's clock", async () => {
    const rule = await runRule({ ...delay, maxWait: '3h' }, burst);
    expect(rule).toMatchObject({ matched: 10, delayed: 3, refused: 6 });
    expect(rule.timeline.refused).toEqual([6]);
  });

  test('holds no more than maxQueue', async () => {
    expect(await runRule({ ...delay, maxWait: '3h', maxQueue: 2 }, burst)).toMatchObject({ delayed: 2, refused: 7 });
  });

  test('leaves no place in the queue to a request that cannot make its deadline, as when it is live', async () => {
    const limits = [{ algorithm: 'token-bucket', capacity: 1, refill: '1/s' }];
    const rule = { action: 'delay', maxWait: '1500ms', maxQueue: 5, limits };
    expect(await runRule(rule, [...burst, gateway(0.75)])).toMatchObject({ matched: 11, delayed: 2, refused: 8 });
  });

  test('gives back what other rules took for a request that waited in vain', async () => {
    const rules = [
      { name: 'slow', ...delay, maxWait: '1s' },
      { name: 'strict', limits: [exactly(2)] },
    ];
    expect((await run(rules, burst)).rules.map(({ refused }) => refused)).toEqual([9, 0]);
  });

  test('waits for a concurrency slot', async () => {
    const rule = { action: 'delay', maxWait: '2500ms', limits: [{ algorithm: 'concurrency', limit: 1 }] };
    const lines = times(5, () => gateway(0, { durationMs: 1000 }));
    expect(await runRule(rule, lines)).toMatchObject({ delayed: 2, refused: 2 });
  });
});

describe('the smallest limit', () => {
  test('covers 99%, 99.9% and all of the clients', async () => {
    const bursts = [50, ...times(9, () => 7), ...times(990, () => 2)];
    const lines = bursts.flatMap((burst, client) => times(burst, () => combined(0, from(client))));
    expect((await runRule({}, lines)).limits[0]).toMatchObject({
      clients: 1000,
      smallest: { p99: 2, p999: 7, all: 50 },
    });
  });

  test.each([
    ['sliding-log', (limit) => ({ limit, window: '10s' })],
    ['rolling-window', (limit) => ({ limit, window: '3s' })],
    ['sliding-window', (limit) => ({ limit, window: '10s' })],
    ['fixed-window', (limit) => ({ limit, window: '10s' })],
    ['calendar-quota', (limit) => ({ limit, per: 'day' })],
    ['token-bucket', (capacity) => ({ capacity, refill: '3/s' })],
  ])('refuses nobody, where one less does: %s', async (algorithm, sized) => {
    for (const moments of fc.sample(fc.array(fc.nat(60_000), { minLength: 40, maxLength: 80 }), {
      seed: 1,
      numRuns: 4,
    })) {
      const lines = moments.map((ms) => gateway(ms / 1000));
      const at = (size) => runRule({ cost: 2, limits: [{ algorithm, ...sized(size) }] }, lines);
      const { all } = (await at(2)).limits[0].smallest;
      expect((await at(all)).refused).toBe(0);
      expect((await at(all - 1)).refused).toBeGreaterThan(0);
    }
  });

  test('is within a thousandth of the window for a flood that is too large to remember', () => {
    const peak = new Peak(slidingLog({ limit: 5, window: '100s' }));
    for (let ms = 0; ms < 300_000; ms++) peak.add(ms, 1);
    expect(Math.abs(peak.units - 100_000)).toBeLessThanOrEqual(100);
  });
});

test('compares the algorithms on a burst around the edge of a window', async () => {
  const lines = [59, 60, 90].flatMap((second) => times(10, () => combined(second)));
  const { limits } = await runRule({ limits: ['10/min'] }, lines, {}, { compare: true });
  const rows = limits[0].comparison.map((row) => [
    row.algorithm,
    row.refused,
    row.looser,
    row.stricter,
    row.worstBurst,
  ]);
  expect(rows).toEqual([
    ['sliding-log', 20, 0, 0, 10],
    ['rolling-window', 20, 0, 0, 10],
    ['sliding-window', 20, 0, 0, 10],
    ['sliding-window', 15, 5, 0, 15],
    ['fixed-window', 10, 10, 0, 20],
    ['token-bucket', 15, 5, 0, 15],
  ]);
});

describe('what a log cannot show', () => {
  const keys = { clients: { keys: [{ id: 'acme', sha256: 'a'.repeat(64) }] } };
  const overrides = [{ tier: 'pro', limits: ['9/min'] }];

  test.each([
    [{ match: { host: 'api.test' } }, {}, 'hosts', caddy, combined],
    [{ by: 'header:X-Tenant' }, {}, 'header:x-tenant', caddy, gateway],
    [{ by: 'header:User-Agent' }, {}, 'header:user-agent', combined, gateway],
    [{ by: 'header:Cookie' }, {}, 'header:cookie', undefined, caddy],
    [{ match: { header: { 'X-Mode': 'live' } } }, {}, 'header:x-mode', caddy, gateway],
    [{ except: { query: { dry: '*' } } }, {}, 'queries', () => combined(0, { request: 'GET /?a' }), gateway],
    [{ by: 'query:user' }, {}, 'query:user', () => combined(0, { request: 'GET /?a' }), gateway],
    [{ by: 'cookie:sid' }, {}, 'cookie:sid', undefined, caddy],
    [{ by: 'body:user' }, {}, 'body:user', undefined, caddy],
    [{ by: 'attr:org' }, {}, 'attr:org', undefined, gateway],
    [{}, keys, 'client ids', gateway, combined],
    [{ overrides }, {}, 'tiers, regions and client ids', gateway, caddy],
    [{ limits: [{ algorithm: 'concurrency', limit: 1 }] }, {}, 'durations', caddy, combined],
    [{ limits: ['5/s'] }, {}, 'fractions of a second', gateway, combined],
  ])('%j needs %j %s', async (rule, settings, field, holds, lacks) => {
    expect((await runRule(rule, [lacks(0)], settings)).missing).toMatchObject([{ field }]);
    if (holds) expect((await runRule(rule, [holds(0)], settings)).missing).toEqual([]);
  });

  test('says what it assumed', async () => {
    const lines = [gateway(0, { method: 'OPTIONS' }), gateway(1, { status: 429 })];
    const { notes, rules } = await run([{ name: 'api', limits: ['9/min'] }], lines);
    expect(rules[0].matched).toBe(1);
    expect(notes).toEqual([expect.stringContaining('1 request with OPTIONS'), expect.stringContaining('got 429')]);
  });
});

describe('bounds', () => {
  test('a timeline keeps every count in at most 240 steps', async () => {
    const lines = times(3000, (i) => combined(i * i * 10));
    const { timeline, rules } = await run([{ name: 'api', limits: [exactly(1, '1d')] }], lines);
    expect([timeline.matched.length, timeline.stepMs / 86_400_000, sum(timeline.matched)]).toEqual([131, 8, 3000]);
    expect(timeline).toEqual({ ...rules[0].timeline, overLimit: timeline.refused });
    expect(sum(timeline.refused)).toBe(rules[0].refused);
  });

  test.each([4000, 2000])('clients whose counts were freed start afresh, with room for %i', async (maxClients) => {
    // Each minute's clients take over the rows that the last minute's have left.
    const lines = times(3, (minute) =>
      times(4500, (i) => combined(60 * minute, from((minute % 2) * 1500 + (i % 1500)))),
    );
    const rule = await runRule({}, lines.flat(), {}, { maxClients });
    expect(rule).toMatchObject({ matched: 13_500, refused: 4500, clients: Math.min(3000, maxClients) });
  });

  test('a key that the store shortens is still counted', async () => {
    const lines = times(3, () => combined(0, { tail: ` "${'r'.repeat(90)}" "${'a'.repeat(90)}"` }));
    const rule = await runRule({ by: ['header:Referer', 'header:User-Agent'] }, lines);
    expect(rule.hardestHit).toMatchObject([{ matched: 3, refused: 1 }]);
  });

  test('past the most clients, totals stay right and the report says so', async () => {
    const lines = times(15, (i) => combined(0, from(i % 5)));
    const report = await run([{ name: 'api', limits: [exactly(2)] }], lines, {}, { maxClients: 3 });
    expect(report.rules[0]).toMatchObject({ matched: 15, refused: 5, clients: 3 });
    expect(report.notes.at(-1)).toContain('only the first 3');
  });
});

test('a log with no request is an error that shows its lines', async () => {
  await expect(run([], ['<html>'])).rejects.toThrow(/no request to replay in .*\n1 line not used.*\n.*:1: <html>$/);
});

test('a log that is named twice is an error', async () => {
  const log = fileOf([combined(0)]);
  await expect(replay(rulesOf([]), [log, log])).rejects.toThrow(`${log} is named twice.`);
});
