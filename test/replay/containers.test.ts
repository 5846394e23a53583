import { describe, expect, test } from 'vitest';
import { replay } from '../../src/replay/replay.js';
import { FORMATS, lineIn, logIn } from './formats.js';
import { combined, exactly, fileOf, isoAt, rulesOf, times } from './samples.js';

const STAMP = isoAt(2).replace('Z', '123456Z');
const RULES = rulesOf([{ name: 'api', by: ['ip', 'header:User-Agent'], limits: [exactly(2)] }]);
const docker = (log, stream = 'stdout') => JSON.stringify({ log, stream, time: STAMP });

async function reportOf(lines, options = {}) {
  const { files, ...report } = await replay(RULES, [fileOf(lines)], options);
  return report;
}

/** Cut after each space, where trimming a piece would do harm. Standard error comes in between. */
const inPieces = (line) => line.split(/(?<= )/);

describe.each([
  ['CRI', (line) => `${STAMP} stdout F ${line}`],
  ['CRI, in whole seconds', (line) => `2025-01-29T12:00:02Z stderr F ${line}`],
  ['CRI, with a zone', (line) => `2025-01-29T13:00:02.5+01:00 stdout F ${line}`],
  [
    'CRI, in pieces',
    (line) => [
      ...inPieces(line).flatMap((piece) => [`${STAMP} stdout P ${piece}`, `${STAMP} stderr F `]),
      `${STAMP} stdout F`,
    ],
  ],
  ["Docker's JSON", (line) => docker(`${line}\n`)],
  ["Docker's JSON, from a terminal", (line) => docker(`${line}\r\n`)],
  ["Docker's JSON, with no line ends", (line) => docker(line)],
  [
    "Docker's JSON, in pieces",
    (line) => [docker('\n', 'stderr'), ...inPieces(`${line}\n`).map((piece) => docker(piece))],
  ],
  ['kubectl logs --timestamps', (line) => `${STAMP} ${line}`],
  ['kubectl logs --prefix', (line) => `[pod/web-5d9c7-x2x4z/proxy] ${line}`],
  ['kubectl logs --prefix --timestamps', (line) => `[pod/web-5d9c7-x2x4z/proxy] ${STAMP} ${line}`],
  ['Compose', (line) => `web-1  | ${line}`],
  ['Compose, with its longest name', (line) => `shop_proxy_1 | ${line}`],
  ['Compose, with --timestamps', (line) => `web-1  | ${STAMP} ${line}`],
  ['Compose, in colour', (line) => `\x1b[36mweb-1  | \x1b[0m${line}`],
])('%s', (_, wrap) => {
  test('gives the report of the bare lines, in every format', async () => {
    for (const format of FORMATS) {
      const lines = logIn(format, [{}, {}, {}, { address: '2001:db8::1' }]);
      const bare = await reportOf(lines);
      expect(bare).toMatchObject({ lines: 4, requests: 4, refused: 1 });
      expect(await reportOf(lines.flatMap(wrap)), format).toEqual(bare);
    }
  });

  test.each([
    ['$time_iso8601 $remote_addr "$request"', '2025-01-29T12:00:00+00:00 192.0.2.1 "GET /"'],
    ['$remote_addr | $msec | $request', '192.0.2.1 | 1738152000.000 | GET /'],
  ])('is told from a --format that begins like a prefix: %s', async (format, line) => {
    for (const lines of [[line], [wrap(line)].flat()])
      expect(await reportOf(lines, { format })).toMatchObject({ formats: ['log_format'], lines: 1, from: isoAt(0) });
  });
});

test("a runtime's time gives HAProxy's its zone", async () => {
  const line = lineIn('haproxy', { at: 3600 }).replace(/^.*?: /, '');
  expect((await reportOf([`${STAMP} stdout F ${line}`])).from).toBe(isoAt(0));
});

test("Docker's first line may be one of 16 KiB pieces", async () => {
  const line = `${combined(0, { request: `GET /${'a'.repeat(20_000)}` })}\n`;
  expect(await reportOf([docker(line.slice(0, 16_384)), docker(line.slice(16_384))])).toMatchObject({
    lines: 1,
    requests: 1,
  });
});

test('pieces are held only up to the longest line, and one that the file ends in is accounted for', async () => {
  const endless = [...times(100, () => `${STAMP} stdout P ${'a'.repeat(16_384)}`), `${STAMP} stdout F a`];
  const report = await reportOf([...endless, `${STAMP} stdout F ${combined(0)}`, `${STAMP} stdout P 192.0.2.1 - -`]);
  expect(report).toMatchObject({
    lines: 3,
    requests: 1,
    skipped: [{ reason: 'too-long' }, { reason: 'unknown-format' }],
  });
});
