import { basename } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { renderHtml, replay } from '../../src/replay/index.js';
import { cutLabels, useBrowser, watchLabels } from '../support/browser.js';
import { describeWith } from '../support/programs.js';
import { exactly, fileOf, gateway, MARKUP, oddReport, rulesOf, times } from './samples.js';

const PHONE = { viewport: { width: 375, height: 700 } };
const urlOf = (report) => pathToFileURL(fileOf(renderHtml(report), 'report.html')).href;
const reportOf = (seconds, rule = {}) =>
  replay(rulesOf([{ name: 'api', limits: [exactly(1, '1s')], ...rule }]), [fileOf(seconds.map((at) => gateway(at)))], {
    compare: true,
  });

const chartsWith = (page, rgb) =>
  page.$$eval(
    'canvas',
    (canvases, rgb) =>
      canvases.filter((canvas) => {
        const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
        return data.join().includes(`${rgb},255`);
      }).length,
    rgb,
  );

/** The figures and charts that reach past the edge of their card. */
const overflowing = (page) =>
  page.$$eval('.table td, canvas', (all) =>
    all
      .filter((each) => each.getBoundingClientRect().right > each.closest('section').getBoundingClientRect().right + 1)
      .map((each) => each.outerHTML),
  );

describeWith(['chromium'], 'the HTML report', () => {
  const newPage = useBrowser();

  test('draws its charts from one file, in light and dark, at phone width, and keeps log text as text', async () => {
    const page = await newPage(PHONE);
    const [requests, errors] = [[], []];
    page.on('request', (request) => requests.push(request.url()));
    page.on('pageerror', (error) => errors.push(error));
    page.on('console', (message) => errors.push(message.text()));
    const url = urlOf(await oddReport());
    await page.goto(url);

    await expect.poll(() => chartsWith(page, [217, 72, 43]), { timeout: 20_000 }).toBe(2);
    await page.emulateMedia({ colorScheme: 'dark' });
    await expect.poll(() => chartsWith(page, [255, 125, 94]), { timeout: 20_000 }).toBe(2);

    expect(await page.getByRole('region', { name: 'Hit hardest' }).textContent()).toContain(MARKUP);
    expect(await page.locator('pre').textContent()).toContain(MARKUP);
    expect(await page.evaluate(() => [document.images.length, document.documentElement.scrollWidth])).toEqual([0, 375]);
    expect([requests, errors.filter((error) => !String(error).includes('willReadFrequently'))]).toEqual([[url], []]);
  });

  test('gives the figures of the bar under the pointer', async () => {
    const page = await newPage();
    await page.goto(urlOf(await reportOf([0, 1, 1, 2, 2, 2, 3, 3, 3, 3])));
    const chart = page.locator('figure').first();
    const { width } = await chart.locator('.u-over').boundingBox();
    for (const [bars, expected] of [
      [0.8, ['2025-01-29 12:00:00', '1', '0']],
      [2.1, ['2025-01-29 12:00:02', '3', '2']],
      [2.8, ['2025-01-29 12:00:02', '3', '2']],
      [3.8, ['2025-01-29 12:00:03', '4', '3']],
    ]) {
      await chart.locator('.u-over').hover({ position: { x: (bars * width) / 4, y: 50 } });
      await expect.poll(() => chart.locator('.u-value').allTextContents(), { timeout: 20_000 }).toEqual(expected);
    }
  });

  test.each([375, 1280])('cuts no date at the end of an axis, %i px wide', async (width) => {
    const page = await newPage({ viewport: { width, height: 700 } });
    await watchLabels(page);
    await page.goto(urlOf(await reportOf([43_200, 43_200 + 6 * 86_400 - 1])));
    expect(await cutLabels(page)).toEqual([]);
  });

  test('charts a log of one second as one second', async () => {
    const page = await newPage();
    await page.addInitScript(() => {
      const { fillText } = CanvasRenderingContext2D.prototype;
      window.drawn = new Set();
      CanvasRenderingContext2D.prototype.fillText = function (text, ...place) {
        window.drawn.add(text);
        fillText.call(this, text, ...place);
      };
    });
    await page.goto(urlOf(await reportOf([0, 0, 0])));
    const clocks = () => page.evaluate(() => [...window.drawn].filter((text) => text.includes(':')));
    await expect.poll(clocks, { timeout: 20_000 }).toEqual(['12:00:00', '12:00:01']);
  });

  test('names its rules and its date, and opens the rest of the clients on a phone', async () => {
    const log = fileOf(times(50, (i) => gateway(0, { client: `c${i % 25}` })));
    const rules = rulesOf([{ name: 'api', limits: [exactly(1)] }]);
    const html = renderHtml(await replay(rules, [log], { top: 20 }), new Date('2025-02-03T04:05:06Z'));
    const page = await newPage(PHONE);
    await page.goto(pathToFileURL(fileOf(html, 'report.html')).href);
    const header = await page.locator('header').textContent();
    expect(header).toContain(`Under the rules in ${basename(rules)}. Made on 2025-02-03 04:05 UTC.`);
    const table = page.getByRole('region', { name: 'Hit hardest' });
    expect(await table.getByRole('rowheader').count()).toBe(10);
    await table.getByText('Show 10 more').click();
    expect([await table.getByRole('rowheader').count(), await overflowing(page)]).toEqual([20, []]);
    expect(await table.textContent()).toContain('5 more. To list them all, add --top 25.');
  });

  test('heads the page with what a shadow rule would refuse', async () => {
    const page = await newPage();
    await page.goto(urlOf(await reportOf([0, 0, 0, 5], { shadow: true })));
    const figures = await page.locator('.figures > div').allTextContents();
    expect(figures.slice(1, 3)).toEqual(['Would be refused2 50.0%', 'Clients affected1 100% of 1']);
    await expect.poll(() => chartsWith(page, [217, 72, 43]), { timeout: 20_000 }).toBe(2);
  });

  test('shows every column on a phone, with its name', async () => {
    const page = await newPage(PHONE);
    await page.goto(urlOf(await reportOf([0, 0, 0, 5])));
    expect(await overflowing(page)).toEqual([]);
    const cells = page.getByRole('region', { name: 'Hit hardest' }).locator('td');
    const labels = await cells.evaluateAll((all) => all.map((cell) => getComputedStyle(cell, '::before').content));
    expect(labels).toEqual(['"Matched"', '"Refused"', '"First refused"', '"Last refused"']);
  });

  test('prints in light colours within the paper, whatever the screen', async () => {
    const page = await newPage({ colorScheme: 'dark' });
    await page.goto(urlOf(await reportOf(times(50, (i) => i >> 2))));
    await page.emulateMedia({ media: 'print' });
    await page.setViewportSize({ width: 688, height: 1000 });
    await expect.poll(() => chartsWith(page, [217, 72, 43]), { timeout: 20_000 }).toBe(2);
    expect(await overflowing(page)).toEqual([]);
    expect(await page.evaluate(() => getComputedStyle(document.body).color)).toBe('rgb(23, 33, 43)');
  });
});
