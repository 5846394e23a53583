import { existsSync, readFileSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import { gzipSync } from 'node:zlib';
import { chromium } from 'playwright-core';
import { describe, expect, onTestFinished, test } from 'vitest';
import { ProgressLine, renderHtml, renderText, replay, toJson } from '../../src/replay/index.js';
import { startCli } from '../support/processes.js';
import { describeWith, findProgram } from '../support/programs.js';
import { caddy, combined, exactly, fileOf, gateway, rulesOf, times } from './samples.js';

const RULES = rulesOf([{ name: 'api', limits: [exactly(2)] }]);
const LINES = [...times(5, (second) => gateway(second)), gateway(9, { address: '192.0.2.2' })];
const MARKUP = '</script><img/src=x/onerror=alert(1)>"&amp;';
const CONTROLS = '\x1b[2J\x07\x9b\u202e';

function oddReport() {
  const rules = rulesOf([{ name: 'agents', by: 'header:User-Agent', limits: [exactly(1)] }]);
  const request = caddy(0, { headers: { 'User-Agent': [MARKUP + CONTROLS] } });
  return replay(rules, [fileOf([request, request, MARKUP + CONTROLS])]);
}

test('the text report', async () => {
  const log = fileOf([...LINES, 'oops']);
  expect(renderText(await replay(RULES, [log]))).toBe(`\
Replayed 6 requests from 7 lines, 2025-01-29 12:00:00 to 2025-01-29 12:00:09 UTC.
3 (50.0%) would be refused.

Rule  Matched  Refused  Share  Clients  Clients refused
api         6        3  50.0%        2                1

── api ${'─'.repeat(73)}
3 of 6 requests refused. The worst 1s began at 2025-01-29 12:00:02, with 1 refused.

Hit hardest:
  Client        Matched  Refused        First refused         Last refused
  ip:192.0.2.1        5        3  2025-01-29 12:00:02  2025-01-29 12:00:04

Smallest limit that leaves a share of clients untouched:
  Limit                   Clients  Now  99%  99.9%  All
  2 per 1m (sliding log)        2    2    5      5    5

1 line not used: not in the common or combined format, nor Caddy's or the gateway's JSON.
  ${log}:7: oops`);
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
    const progress = new ProgressLine({ write: (text) => written.push(text) }, [file], () => now);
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
    expect(rules[0].limits[0].comparison).toHaveLength(5);
  });

  test('writes the HTML report beside the tables', async () => {
    const report = `${fileOf('')}.html`;
    const cli = startCli(['replay', RULES, fileOf(LINES), fileOf([combined(3)]), '--html', report]);
    expect([await cli.exited, existsSync(report)]).toEqual([0, true]);
    expect(cli.output()).toContain('4 of 7 requests refused.');
  });

  test('does not write the report over a log', async () => {
    const log = fileOf(LINES);
    const cli = startCli(['replay', RULES, '--html', log]);
    expect([await cli.exited, readFileSync(log, 'utf8')]).toEqual([1, `${LINES.join('\n')}\n`]);
    expect(cli.output()).toContain('Name the report to write');
  });
});

describeWith(['chromium'], 'the HTML report', () => {
  test('draws its charts from one file, in light and dark, at phone width, and keeps log text as text', async () => {
    const browser = await chromium.launch({ executablePath: findProgram('chromium') });
    onTestFinished(() => browser.close());
    const page = await browser.newPage({ viewport: { width: 375, height: 700 } });
    const [requests, errors] = [[], []];
    page.on('request', (request) => requests.push(request.url()));
    page.on('pageerror', (error) => errors.push(error));
    page.on('console', (message) => errors.push(message.text()));
    const url = pathToFileURL(fileOf(renderHtml(await oddReport()), 'report.html')).href;
    await page.goto(url);

    const chartsWith = (rgb) =>
      page.$$eval(
        'canvas',
        (canvases, rgb) =>
          canvases.filter((canvas) => {
            const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
            return data.join().includes(`${rgb},255`);
          }).length,
        rgb,
      );
    await expect.poll(() => chartsWith([217, 72, 43]), { timeout: 20_000 }).toBe(2);
    await page.emulateMedia({ colorScheme: 'dark' });
    await expect.poll(() => chartsWith([255, 125, 94]), { timeout: 20_000 }).toBe(2);

    expect(await page.getByRole('region', { name: 'Hit hardest' }).textContent()).toContain(MARKUP);
    expect(await page.locator('pre').textContent()).toContain(MARKUP);
    expect(await page.evaluate(() => [document.images.length, document.documentElement.scrollWidth])).toEqual([0, 375]);
    expect([requests, errors.filter((error) => !String(error).includes('willReadFrequently'))]).toEqual([[url], []]);
  });
});
