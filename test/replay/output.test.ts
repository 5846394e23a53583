import { existsSync, readFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { renderText, replay, replayProgress, toJson } from '../../src/replay/index.js';
import { startCli } from '../support/processes.js';
import {
  CONTROLS,
  caddy,
  combined,
  exactly,
  fileOf,
  gateway,
  isoAt,
  MARKUP,
  oddReport,
  rulesOf,
  times,
} from './samples.js';

const RULES = rulesOf([{ name: 'api', limits: [exactly(2)] }]);
const LINES = [...times(5, (second) => gateway(second)), gateway(9, { address: '192.0.2.2' })];

test('the text report', async () => {
  const log = fileOf([...LINES, 'oops']);
  expect(renderText(await replay(RULES, [log]))).toBe(`\
Replayed 6 requests from 7 lines, 2025-01-29 12:00:00 to 2025-01-29 12:00:09 UTC.
3 (50.0%) would be refused.
1 of 2 clients (50.0%) would be affected.
! 14.3% of the log could not be read, so refusals and smallest limits may be too low.

Rule  Matched  Refused  Share  Clients  Clients refused
api         6        3  50.0%        2                1

── api ${'─'.repeat(73)}
3 of 6 requests refused. That affects 1 of 2 clients (50.0%). The worst 1s began at 2025-01-29 12:00:02, with 1 refused.

Hit hardest:
  Client        Matched  Refused        First refused         Last refused
  ip:192.0.2.1        5        3  2025-01-29 12:00:02  2025-01-29 12:00:04

Smallest limit that leaves a share of clients untouched:
  Limit                   Clients  Now  99%  99.9%  All
  2 per 1m (sliding log)        2    2    5      5    5
  ! The log covers 9s, so a limit for 1m may need to be much higher.
  ! 14.3% of the log could not be read, so refusals and smallest limits may be too low.

1 line not used: in no known format; describe yours with --format or --field.
  ${log}:7: oops`);
});

test('the headline counts what shadow and flag rules would refuse, each request and client once', async () => {
  const rules = rulesOf([
    { name: 'trial', limits: [exactly(2)], shadow: true },
    { name: 'marks', limits: [exactly(3)], action: 'flag', by: 'global' },
  ]);
  const report = await replay(rules, [fileOf([gateway(-1, { address: '192.0.2.3' }), ...LINES])]);
  expect(report).toMatchObject({ refused: 0, overLimit: 4, clients: 3, clientsAffected: 2 });
  expect(renderText(report).split('\n').slice(1, 4)).toEqual([
    '4 (57.1%) would be refused.',
    'That includes 4 over only a shadow or flag rule, served until that rule is enforced. As the rules stand, none would be refused.',
    '2 of 3 clients (66.7%) would be affected.',
  ]);
});

test('the worst period begins no earlier than the log', async () => {
  const report = await replay(RULES, [fileOf([...times(5, () => gateway(137)), gateway(40_000)])]);
  expect(report.timeline.start).toBe(isoAt(0));
  expect(renderText(report)).toContain('The worst 5m began at 2025-01-29 12:02:17, with 3 refused.');
});

test('warns of neither a log that covers the period nor lines that hold no request', async () => {
  const others = times(9, () => ['{"level":"info","msg":"listening"}', combined(0, { request: '\\x16' })]).flat();
  const report = await replay(RULES, [fileOf([...LINES, gateway(59), ...others])]);
  expect([report.lines, report.rules[0].limits[0].outlastsLog]).toEqual([25, false]);
  expect(renderText(report)).not.toContain('! ');
});

test('the headline says which refusals no limit made', async () => {
  const clients = { unknown: 'reject', keys: [{ id: 'acme', sha256: 'a'.repeat(64) }] };
  const rules = rulesOf([{ name: 'api', match: { path: '/' }, limits: [exactly(2)] }], { clients });
  const odd = gateway(0, { client: 'acme', path: `/${'a%2Fb/'.repeat(1500)}.git/` });
  const report = await replay(rules, [fileOf([...LINES, gateway(0, { client: 'acme' }), odd])]);
  expect(report).toMatchObject({ refused: 7, unknown: 6, invalid: 1, rules: [{ refused: 0 }] });
  expect(renderText(report).split('\n').slice(1, 4)).toEqual([
    '7 (87.5%) would be refused.',
    '6 requests came from no known client, and would get 401 before any limit is counted.',
    '1 request would be turned away before any limit is counted, as for a model with no price.',
  ]);
});

describe('a long name', () => {
  const LONG = `Fetcher/1.0 (${'x'.repeat(120)})`;
  const WORD = 'w'.repeat(101);
  async function hitBy(by, line) {
    const rules = rulesOf([{ name: 'api', match: { path: '/:id' }, by, limits: [exactly(1)] }]);
    return (await replay(rules, [fileOf([line, line])])).rules[0].hardestHit[0];
  }
  const sending = (name, value) => caddy(0, { uri: '/a', headers: { [name]: [value] } });

  test.each([
    [['ip', 'header:User-Agent'], sending('User-Agent', LONG), `ip:192.0.2.1 header:user-agent=${LONG}`],
    ['client', gateway(0, { path: '/a', client: WORD }), `client:${WORD}`],
    ['query:q', caddy(0, { uri: `/a?q=${WORD}` }), `query:q=${WORD}`],
    ['param:id', caddy(0, { uri: `/${WORD}` }), `param:id=${WORD}`],
  ])('is shown, beside its key: %s', async (by, line, client) => {
    expect(await hitBy(by, line)).toMatchObject({ client, key: expect.stringMatching(/#\w{32}$/) });
  });

  test('is cut at 300 characters, and a secret stays a digest', async () => {
    expect((await hitBy('header:A', sending('A', WORD.repeat(9)))).client).toMatch(/^header:a=w{300}…#\w{32}$/);
    expect((await hitBy('header:X-Api-Key', sending('X-Api-Key', WORD))).client).toMatch(/^header:x-api-key#\w{32}$/);
  });
});

test('the clients beyond the first ten are in the JSON, and --top lists them', async () => {
  const log = fileOf(times(75, (i) => gateway(0, { client: `c${i % 25}` })));
  const report = await replay(RULES, [log]);
  const listed = (text) => text.match(/client:c/g).length;
  expect([report.rules[0].hardestHit.length, listed(renderText(report))]).toEqual([25, 10]);
  expect(renderText(report)).toContain('15 more. To list them all, add --top 25.');
  const cli = startCli(['replay', RULES, log, '--top', '25']);
  expect([await cli.exited, listed(cli.output()), cli.output().includes('--top')]).toEqual([0, 25, false]);
});

describe('a comparison', () => {
  const compare = async (limit) =>
    renderText(await replay(rulesOf([{ name: 'api', limits: [limit] }]), [fileOf(LINES)], { compare: true }));

  test('explains itself and its columns', async () => {
    const text = await compare({ algorithm: 'token-bucket', capacity: 5, refill: '7/min' });
    expect(text).toContain('Each allows 5 in about 42.9s, the time that the bucket takes to fill.');
    expect(text).toContain('Each takes this limit alone');
    expect(text.match(/^ {2}[\w ]+(?=: [a-z])/gm)).toEqual(['  Looser', '  Stricter', '  Differs', '  Worst burst']);
    expect(text).not.toMatch(/\dms/);
  });

  test.each([
    ['2/min', 'rolling-window'],
    [{ algorithm: 'sliding-window', limit: 2, window: '1m' }, 'sliding-window'],
    [exactly(2), 'sliding-log'],
    [{ algorithm: 'sliding-window', limit: 2, window: '1m', segments: 10 }, 'sliding-window, 10 segments'],
    [{ algorithm: 'sliding-window', limit: 2, window: '1m', segments: 6 }, 'sliding-window, 6 segments'],
    [{ algorithm: 'token-bucket', capacity: 2, refill: '7/h' }, 'token-bucket'],
    [{ algorithm: 'calendar-quota', limit: 2, per: 'day' }, 'calendar-quota'],
  ])("marks the rule's own algorithm, which refuses what the rule does: %j", async (limit, name) => {
    const marked = [...(await compare(limit)).matchAll(/^ {2}(.*) \(this rule\) +(\d+)/gm)];
    expect(marked.map((row) => row.slice(1))).toEqual([[name, '3']]);
  });
});

test('nothing from a log can drive a terminal', async () => {
  const report = await oddReport();
  for (const output of [renderText(report), toJson(report)]) {
    expect(output.replaceAll('\n', '')).not.toMatch(/[\p{Cc}\p{Cf}]/u);
    expect(output).toContain(String.raw`\u001b[2J\u0007\u009b\u202e`);
  }
  expect(JSON.parse(toJson(report)).skipped[0].examples[0].text).toBe(MARKUP + CONTROLS);
});

test('progress shows once a run is long, with a share if the size is known', () => {
  const drawn = (file) => {
    const written = [];
    let now = 0;
    const progress = replayProgress({ write: (text) => written.push(text) }, [file], () => now);
    progress.show({ lines: 1, bytes: 1 });
    now = 1000;
    progress.show({ lines: 1500, bytes: 50 });
    progress.clear();
    return written.join('').split('\r\x1b[K');
  };
  expect(drawn(fileOf('x'.repeat(200)))).toEqual(['', 'Replaying: 1,500 lines (25%)', '']);
  expect(drawn('-')).toEqual(['', 'Replaying: 1,500 lines', '']);
});

describe('the command', () => {
  test('reads gzip from standard input, and prints only JSON', async () => {
    const cli = startCli(['replay', RULES, '--json', '--compare']);
    cli.child.stdin.end(gzipSync(LINES.join('\n')));
    expect(await cli.exited).toBe(0);
    const { files, rules } = JSON.parse(cli.output());
    expect([files, rules]).toMatchObject([['standard input'], [{ name: 'api', matched: 6, refused: 3 }]]);
    expect(rules[0].limits[0].comparison).toHaveLength(6);
  });

  test('writes the HTML report beside the tables', async () => {
    const report = `${fileOf('')}.html`;
    const cli = startCli(['replay', RULES, fileOf(LINES), fileOf([combined(3)]), '--html', report]);
    expect([await cli.exited, existsSync(report)]).toEqual([0, true]);
    expect(cli.output()).toContain('4 of 7 requests refused.');
  });

  test('finds that it cannot write the report before it reads anything', async () => {
    const cli = startCli(['replay', RULES, 'absent.log', '--html', 'nodir/x.html']);
    expect(await cli.exited).toBe(1);
    expect(cli.output()).toContain('There is no folder nodir. Create it first.');
  });

  test('takes --format and --field', async () => {
    const logs = [fileOf(['1738152000.000|192.0.2.1|GET /']), fileOf(['{"at":1738152001,"line":"GET /"}'])];
    const fields = ['--field', 'time=at', '--field', 'request=line'];
    const cli = startCli(['replay', RULES, ...logs, '--json', '--format', '$msec|$remote_addr|$request', ...fields]);
    expect(await cli.exited).toBe(0);
    expect(JSON.parse(cli.output())).toMatchObject({ formats: ['log_format', 'json'], requests: 2 });
  });

  test('does not write the report over a log', async () => {
    const log = fileOf(LINES);
    const cli = startCli(['replay', RULES, '--html', log]);
    expect([await cli.exited, readFileSync(log, 'utf8')]).toEqual([1, `${LINES.join('\n')}\n`]);
    expect(cli.output()).toContain('Name the report to write');
  });
});
