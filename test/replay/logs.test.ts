import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { MAX_LINE_BYTES } from '../../src/replay/formats/parsed-line.js';
import { LineSplitter } from '../../src/replay/logs/lines.js';
import { LogReader } from '../../src/replay/logs/reader.js';
import { scratchFolder } from '../support/processes.js';
import { FORMATS, lineIn } from './formats.js';
import { caddy, combined, fileOf, gateway, isoAt, T0, times } from './samples.js';

async function read(files, reorderBytes?) {
  const reader = new LogReader(files, {}, reorderBytes);
  const batches = [];
  for await (const batch of reader.batches()) batches.push(batch);
  const entries = batches.flat();
  const skipped = Object.fromEntries([...reader.skipped.values()].map(({ reason, count }) => [reason, count]));
  return { reader, batches, entries, skipped, seconds: entries.map(({ time }) => (time - T0) / 1000) };
}

async function parse(line) {
  const { entries, skipped } = await read([fileOf([line])]);
  return entries[0] ?? Object.keys(skipped)[0];
}

const NOON = '[29/Jan/2025:12:00:00 +0000]';

describe('formats', () => {
  test.each([
    [`192.0.2.1 - - ${NOON} "GET /a?b=1 HTTP/1.0" 404 -`, { format: 'common', target: '/a?b=1', status: 404 }],
    [`2001:db8::1 - ann lee ${NOON} "POST /a HTTP/2.0" 200 5 "-" "-"`, { format: 'combined', address: '2001:db8::1' }],
    [`192.0.2.1 - "" ${NOON} "GET / HTTP/1.1" 401 5`, { address: '192.0.2.1', status: 401 }],
    [`192.0.2.1 ident ann ${NOON} "GET /" 200 5`, { address: '192.0.2.1', target: '/' }],
    [`shop.test:443 192.0.2.1 - - ${NOON} "GET / HTTP/1.1" 200 5`, { host: 'shop.test', address: '192.0.2.1' }],
    [`shop.test 192.0.2.1 - ann ${NOON} "GET / HTTP/1.1" 200 5`, { host: 'shop.test', address: '192.0.2.1' }],
    [`- - - ${NOON} "GET / HTTP/1.1" - - "-" "-" 7 "-" "-" 0ms`, { address: undefined, status: undefined }],
    [`192.0.2.1:5000 - - ${NOON} "GET / HTTP/1.1" 200 5`, { host: undefined, address: '192.0.2.1:5000' }],
    [`::1 - - ${NOON} "OPTIONS * HTTP/1.0" 200 5`, { method: 'OPTIONS', target: '*' }],
    [`::1 - - ${NOON} "GET /a\\"b\\x22c\\\\ HTTP/1.1" 200 5`, { target: '/a"b"c\\' }],
    ['::1 - - [29/Jan/2025:17:30:00 +0530] "GET / HTTP/1.1" 200 5', {}],
    ['::1 - - [2025-01-29T04:00:00-08:00] "GET / HTTP/1.1" 200 5', {}],
    [gateway(0, { client: 'acme', tier: 'pro' }), { format: 'gateway', identity: { id: 'acme', tier: 'pro' } }],
    [caddy(2.5, { uri: '/a' }, { duration: 2.5 }), { format: 'caddy', target: '/a', durationMs: 2500 }],
    [caddy(0, { client_ip: '203.0.113.9' }), { clientAddress: '203.0.113.9', host: 'api.test' }],
    [caddy(0, {}, { duration: 12_000_000 }), { durationMs: undefined }],
    [caddy(0, {}, { ts: T0 }), {}],
    [caddy(0, {}, { ts: T0 * 1e6 }), {}],
    [caddy(0, {}, { ts: '2025-01-29T13:00:00.000+0100' }), {}],
  ])('reads %s', async (line, expected) => {
    expect(await parse(line)).toMatchObject({ time: T0, ...expected });
  });

  test.each([
    ['hello', 'unknown-format'],
    [`${combined(0)}\r${combined(1)}`, 'joined-lines'],
    [`web-1 ${combined(0)}`, 'unknown-format'],
    [combined(0).slice(0, 60), 'unknown-format'],
    ['{"msg":"request"}', 'unknown-format'],
    ['{"request":"GET /"}', 'unknown-format'],
    [caddy(0).slice(0, -1), 'unknown-format'],
    [combined(0).replace('29/Jan', '30/Feb'), 'bad-time'],
    [combined(0).replace('Jan', 'Foo'), 'bad-time'],
    [combined(0).replace(' +0000', ''), 'bad-time'],
    [combined(0).replace('2025', '1969'), 'bad-time'],
    [caddy(0, {}, { ts: '2025/01/29 12:00:00' }), 'bad-time'],
    [gateway(0, { start: 1e300 }), 'bad-time'],
    [`::1 - - ${NOON} "\\x16\\x03\\x01" 400 5`, 'not-http'],
    [`::1 - - ${NOON} "-" 408 5`, 'not-http'],
    [`::1 - - ${NOON} "PRI * HTTP/2.0" 400 5`, 'not-http'],
    ['2025/01/29 12:00:00 [error] 7#7: *1 open() failed, client: 192.0.2.1', 'not-a-request'],
    ['[Wed Jan 29 12:00:00.000001 2025] [core:notice] [pid 1] started', 'not-a-request'],
    ['[2025-01-29 12:00:00.000][1][info][main] started', 'not-a-request'],
    ['2025-01-29T12:00:00.000000Z\tinfo\tsds\tstarted', 'not-a-request'],
    [combined(0, { address: isoAt(0) }), 'unknown-format'],
    [lineIn('nginx-json', { address: isoAt(0) }), 'bad-address'],
    ...['12:00:00', 'stdout', '1738152000', '192.0.2', '192.0.2.256', 'access.log:192.0.2.1'].flatMap((address) => [
      [combined(0, { address }), 'bad-address'],
      [lineIn('nginx-json', { address }), 'bad-address'],
    ]),
    ['{"level":"info","msg":"listening"}', 'not-a-request'],
    [caddy(0, {}, { logger: 'http.log.error.log0' }), 'not-a-request'],
  ])('does not use %s', async (line, reason) => {
    expect(await parse(line)).toBe(reason);
  });

  test('finds the headers that a line holds', async () => {
    const names = ['referer', 'user-agent', 'x-forwarded-for', 'authorization'];
    const headersOf = async (line) => {
      const entry = await parse(line);
      return names.map((name) => entry.header(name));
    };
    const nginx = combined(0, { tail: ' "-" "a \\"b\\"" "203.0.113.9, 10.0.0.1"' });
    expect(await headersOf(nginx)).toEqual([undefined, 'a "b"', '203.0.113.9, 10.0.0.1', undefined]);
    const headers = { 'User-Agent': ['a', 'b'], Authorization: ['REDACTED'] };
    expect(await headersOf(caddy(0, { headers }))).toEqual([undefined, 'a, b', undefined, '']);
  });

  test('accounts for every line, however it is damaged', async () => {
    const damaged = fc
      .tuple(
        fc.constantFrom(...FORMATS.map((format) => lineIn(format))),
        fc.nat(400),
        fc.nat(12),
        fc.string({ maxLength: 4 }),
      )
      .map(([line, at, length, text]) => `${line.slice(0, at + 1)}${text}${line.slice(at + 1 + length)}`);
    const { entries, skipped } = await read([fileOf(fc.sample(damaged, { seed: 1, numRuns: 3000 }))]);
    expect(entries.length + Object.values(skipped).reduce((a, b) => a + b)).toBe(3000);
  });
});

describe('files', () => {
  const lines = times(3, (i) => combined(i));

  test.each([
    ['with no final newline', lines.join('\n')],
    ['from Windows', `\ufeff${lines.join('\r\n')}\r\n`],
    ['with blank lines', `\n${lines.join('\n  \n')}\n\n`],
    ['gzipped, whatever its name', gzipSync(lines.join('\n'))],
    ['of joined gzip files', Buffer.concat(lines.map((line) => gzipSync(`${line}\n`)))],
  ])('reads a log %s', async (_, content) => {
    const { seconds, entries, reader } = await read([fileOf(content)]);
    expect([seconds, entries[0].address, reader.lines]).toEqual([[0, 1, 2], '192.0.2.1', 3]);
  });

  test('names the file that it cannot read, and why', async () => {
    const cut = fileOf(gzipSync(lines.join('\n')).subarray(0, 40));
    await expect(read([cut])).rejects.toThrow(`Cannot read ${cut}: its gzip data is cut short or damaged`);
    await expect(read([fileOf(lines), 'absent.log'])).rejects.toThrow('Cannot read absent.log: there is no such file.');
    await expect(read([scratchFolder()])).rejects.toThrow('it is a folder');
  });

  test('takes a line of the longest length, and skips longer ones', async () => {
    const padded = (seconds, length) => `${combined(seconds)} `.padEnd(length, 'x');
    const file = fileOf([padded(0, MAX_LINE_BYTES), padded(1, MAX_LINE_BYTES + 1), padded(2, 3e6), combined(3)]);
    const { seconds, skipped } = await read([file]);
    expect([seconds, skipped]).toEqual([[0, 3], { 'too-long': 2 }]);
  });

  test('keeps three short examples of each reason, with their place', async () => {
    const file = fileOf([combined(0), '', 'a', 'b', 'c'.repeat(500), 'd']);
    expect((await read([file])).reader.skipped.get('unknown-format')).toMatchObject({
      count: 4,
      examples: [
        { file, line: 3, text: 'a' },
        { file, line: 4, text: 'b' },
        { file, line: 5, text: `${'c'.repeat(200)}…` },
      ],
    });
  });

  test('finds the same lines wherever the chunks end', () => {
    const line = fc.string({ unit: fc.constantFrom('a', 'é', '😀'), minLength: 1 });
    const property = fc.property(fc.array(line), fc.integer({ min: 1, max: 9 }), (lines, size) => {
      const found = [];
      const splitter = new LineSplitter((line) => found.push(line));
      const bytes = Buffer.from(lines.join('\n'));
      for (let at = 0; at < bytes.length; at += size) splitter.write(bytes.subarray(at, at + size));
      splitter.end();
      expect(found).toEqual(lines);
    });
    fc.assert(property, { seed: 1 });
  });
});

describe('order', () => {
  const BUFFER = 100_000;
  const inOrder = times(20_000, (i) => i);

  test('sorts lines that are a little out of order, and never holds them all', async () => {
    const shuffled = inOrder.map((i) => i - (i % 500) + 499 - (i % 500));
    const { seconds, batches } = await read([fileOf(shuffled.map((i) => combined(i)))], BUFFER);
    expect(seconds).toEqual(inOrder);
    expect(Math.max(...batches.map(({ length }) => length))).toBeLessThan(5000);
  });

  test('keeps the order of lines that share a time', async () => {
    const { entries } = await read([fileOf(inOrder.map((i) => combined(0, { request: `GET /${i}` })))], BUFFER);
    expect(entries.map(({ target }) => Number(target.slice(1)))).toEqual(inOrder);
  });

  test('merges rotated files, named in any order', async () => {
    const parts = [3, 0, 2, 1].map((part) => inOrder.slice(part * 5000, (part + 1) * 5000).map((i) => combined(i)));
    const files = parts.map((lines) => fileOf(gzipSync(lines.join('\n'))));
    expect((await read([...files, fileOf('')], BUFFER)).seconds).toEqual(inOrder);
  });

  test('merges the logs of many servers, in several formats', async () => {
    const logOf = (server) => inOrder.filter((i) => i % 20 === server).map((i) => (server % 2 ? caddy : combined)(i));
    expect(
      (
        await read(
          times(20, logOf).map((lines) => fileOf(lines)),
          BUFFER,
        )
      ).seconds,
    ).toEqual(inOrder);
  });

  test('is not thrown by one line from the future', async () => {
    const { seconds } = await read([fileOf([1e8, ...inOrder].map((i) => combined(i)))], BUFFER);
    expect(seconds).toEqual([...inOrder, 1e8]);
  });

  test.each([
    ['first', 0, -1e9],
    ['in the middle', 9000, 1e9],
    ['last', 20_000, 1e9],
  ])('leaves out and points to a line that is dated decades from the rest: %s', async (_, at, stray) => {
    const file = fileOf(inOrder.toSpliced(at, 0, stray).map((i) => combined(i)));
    const { seconds, reader } = await read([file], BUFFER);
    expect(seconds).toEqual(inOrder);
    expect([...reader.skipped.values()]).toMatchObject([
      { reason: 'stray-date', count: 1, examples: [{ file, line: at + 1, text: combined(stray) }] },
    ]);
  });

  test('finds a stray date among three lines, but takes two long logs of different decades', async () => {
    expect((await read([fileOf([-1e9, 0, 1].map((i) => combined(i)))])).seconds).toEqual([0, 1]);
    const logs = [inOrder, inOrder.slice(0, 1001).map((i) => i + 1e9)];
    expect((await read(logs.map((log) => fileOf(log.map((i) => combined(i)))))).seconds).toEqual(logs.flat());
  });

  test('counts a line that comes too late, and replays a very long request when it ended', async () => {
    const late = [combined(5), gateway(5, { durationMs: 20_000_000 })];
    const { seconds, skipped } = await read([fileOf([...inOrder.map((i) => combined(i)), ...late])], BUFFER);
    expect([seconds, skipped]).toEqual([[...inOrder, 20_005], { 'out-of-order': 1 }]);
  });
});
