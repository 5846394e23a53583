import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { LineParser } from '../../src/replay/formats/parser.js';
import { replay } from '../../src/replay/replay.js';
import { FORMATS, lineIn, logIn } from './formats.js';
import { combined, exactly, fileOf, isoAt, rulesOf, T0 } from './samples.js';

const CAPTURES = ['host=1', 'header:User-Agent=2'];
const parse = (line, options = {}) => new LineParser(options).parse(line);

describe('the same traffic gives the same report', () => {
  const request = fc.record({
    at: fc.nat(180),
    ms: fc.constantFrom(1000, 4000),
    address: fc.constantFrom('192.0.2.1', '192.0.2.2', '2001:db8::1', '2001:db8::2'),
    method: fc.constantFrom('GET', 'POST'),
    path: fc.constantFrom('/login', '/orders/1', '/orders/2'),
    query: fc.constantFrom('', 'page=2'),
    host: fc.constantFrom('api.test', 'www.test'),
    status: fc.constantFrom(200, 401),
    agent: fc.constantFrom('Fetcher/1.0 (test)', 'curl/8'),
  });
  const traffic = fc.sample(request, { seed: 1, numRuns: 400 }).sort((a, b) => a.at - b.at);

  // Each rule is tried in the formats that hold what it needs.
  describe.each([
    [{ match: { path: '/orders/:id', method: 'GET' }, by: ['ip', 'param:id'] }, []],
    [{ by: 'header:User-Agent' }, ['gateway', 'traefik-common']],
    [{ match: { host: 'api.test' } }, ['combined', 'traefik-common']],
    [{ match: { path: '/login' }, countStatuses: [401] }, ['combined']],
    [{ limits: [{ algorithm: 'concurrency', limit: 1 }] }, ['combined']],
  ])('under %j', (rule, lacking) => {
    const rules = rulesOf([{ name: 'api', limits: [exactly(3)], ...rule }]);
    async function reportIn(format) {
      const fields = format === 'haproxy' ? CAPTURES : [];
      const { files, formats, notes, ...report } = await replay(rules, [fileOf(logIn(format, traffic))], { fields });
      expect(formats).toEqual([format.split(',')[0]]);
      return report;
    }

    test.each(FORMATS.filter((format) => format !== 'caddy' && !lacking.includes(format)))('%s', async (format) => {
      const expected = await reportIn('caddy');
      expect([expected.requests, expected.refused > 20]).toEqual([400, true]);
      expect(await reportIn(format)).toEqual(expected);
    });
  });
});

test.each([
  ['traefik-common', { by: 'header:User-Agent' }, 'header:user-agent'],
  ['haproxy', { by: 'header:User-Agent' }, 'header:user-agent'],
  ['haproxy', { match: { host: 'api.test' } }, 'hosts'],
  ['alb', { by: 'header:X-Tenant' }, 'header:x-tenant'],
  ['w3c', { limits: ['5/s'] }, 'fractions of a second'],
])('the report says that %s lacks what %j needs', async (format, rule, field) => {
  const report = await replay(rulesOf([{ name: 'api', limits: ['5/min'], ...rule }]), [fileOf(logIn(format, [{}]))]);
  expect(report.rules[0].missing).toMatchObject([{ field }]);
});

test.each([
  [lineIn('haproxy').replace(/^.*?: /, ''), { time: T0, lacksZone: true }],
  [lineIn('haproxy').replace(/^\S+/, 'Jan 29 12:00:02'), { time: T0, lacksZone: true, address: '192.0.2.1' }],
  [lineIn('haproxy').replace('Z ', '+01:00 '), { time: T0 - 3_600_000, lacksZone: false }],
  [`<134>1 ${lineIn('haproxy')}`, { time: T0, lacksZone: false }],
  [lineIn('haproxy', { status: -1 }), { status: 499 }],
  [lineIn('envoy', { status: 0 }), { status: 499 }],
  [lineIn('envoy', { address: 'unknown' }), { address: undefined }],
  [lineIn('envoy, in Istio').replace('9 "-"', '9 "<script>"'), { address: '192.0.2.1:50112' }],
  [lineIn('alb', { status: 460 }), { status: 499 }],
  [lineIn('cloudflare').replace(/(?<=StartTimestamp":)\d+/, `"${isoAt(0)}"`), { time: T0 }],
  [lineIn('cloudflare').replace(/(?<=StartTimestamp":)\d+/, T0 / 1000), { time: T0, hasWholeSeconds: true }],
])('reads %s', (line, expected) => {
  expect(parse(line)).toMatchObject(expected);
});

test("Traefik's own messages are no requests", () => {
  expect(parse('{"level":"info","message":"Starting provider"}')).toBe('not-a-request');
});

test('a W3C log may quote its text', () => {
  const parser = new LineParser({});
  parser.parse('#Fields: date time c-ip cs-method cs-uri-stem cs(User-Agent) sc-status');
  const agents = ['"a ""b"" c"', '"a"', 'a"b'].map((agent) => {
    const line = parser.parse(`2025-01-29 12:00:00 "192.0.2.1" GET / ${agent} 200`);
    return [line.address, line.header('user-agent'), line.status];
  });
  expect(agents).toEqual(['a "b" c', 'a', 'a"b'].map((agent) => ['192.0.2.1', agent, 200]));
});

test("CloudFront's standard lines need no #Fields", () => {
  const line =
    '2025-01-29 12:00:02 FRA56-P1 512 192.0.2.1 GET d1.cloudfront.test /a 404 - curl/8 b=1 - Error id api.test https ' +
    '90 2.000 - TLSv1.3';
  const expected = { time: T0, address: '192.0.2.1', host: 'api.test', target: '/a?b=1', status: 404 };
  expect(parse(line.replaceAll(' ', '\t'))).toMatchObject(expected);
});

test('a W3C log may change its columns, and each file has its own', async () => {
  const changed = ['#Fields: c-ip time date cs-method cs-uri-stem', '192.0.2.9 12:00:05 2025-01-29 GET /'];
  const files = [fileOf([...logIn('w3c', [{}]), ...changed]), fileOf(logIn('cloudfront', [{}])), fileOf([changed[1]])];
  expect(await replay(rulesOf([]), files)).toMatchObject({ lines: 4, requests: 3, to: isoAt(5) });
});

describe('--format', () => {
  const LINE = '192.0.2.1 [29/Jan/2025:12:00:02 +0000] "GET /a?b=1 HTTP/1.1" 404 rt=2.000 "a \\x22b\\x22"';
  const TAIL = '$status rt=$request_time "$http_x_tenant"';

  test.each([
    `$remote_addr [$time_local] "$request" ${TAIL}`,
    `log_format timed '$remote_addr [$time_local] '\n    '"$request" ${TAIL}';`,
    `$remote_addr [$time_local] "$request_method $uri$is_args$args $server_protocol" ${TAIL}`,
  ])('reads by %s', (format) => {
    const entry = parse(LINE, { format });
    expect(entry).toMatchObject({ time: T0, address: '192.0.2.1', target: '/a?b=1', status: 404, durationMs: 2000 });
    expect(entry.header('x-tenant')).toBe('a "b"');
  });

  test.each([
    [' - [] ""', 'in single quotes'],
    ['$remote_addr "$request"', 'has no time'],
    ['$msec $status', 'has no request'],
    ['$msec "$request" $status$pipe', 'nothing between $status and $pipe'],
  ])('refuses %s', (format, message) => {
    expect(() => new LineParser({ format })).toThrow(message);
  });

  test('the report says if it fits no line', async () => {
    const { notes } = await replay(rulesOf([]), [fileOf([combined(0)])], { format: '$msec|$request' });
    expect(notes).toContain('No line fits --format.');
  });
});

describe('--field', () => {
  test('names nested keys, keys with dots, clients and headers', () => {
    const line = { ts: T0, net: { ip: '192.0.2.1' }, 'url.path': '/a', method: 'GET', user: 42, ua: 'curl', took: 7 };
    const fields = [
      'time=ts',
      'address=net.ip',
      'path=url.path',
      'client=user',
      'header:User-Agent=ua',
      'durationMs=took',
    ];
    const entry = parse(JSON.stringify(line), { fields });
    expect(entry).toMatchObject({
      time: T0,
      address: '192.0.2.1',
      target: '/a',
      identity: { id: '42' },
      durationMs: 7,
    });
    expect(entry.header('user-agent')).toBe('curl');
  });

  test('adds to a known format', () => {
    const line = lineIn('nginx-json').replace('{', '{"plan":"pro",');
    expect(parse(line, { fields: ['tier=plan'] })).toMatchObject({ time: T0, status: 200, identity: { tier: 'pro' } });
  });

  test.each([
    [['ip=client'], '--field is ip=client. Write NAME=KEY, where NAME is time,'],
    [['time=a', 'time=b'], '--field names time twice.'],
  ])('refuses %j', (fields, message) => {
    expect(() => new LineParser({ fields })).toThrow(message);
  });
});
