import { chromium } from 'playwright-core';
import { afterAll, beforeAll, expect, it, onTestFinished } from 'vitest';
import { servePage, startWatchedGateway } from '../support/admin.js';
import { describeWith, findProgram } from '../support/programs.js';

const RULES = `
rules:
  - { name: api, limits: [{ algorithm: token-bucket, capacity: 10, refill: 2/s }] }
  - { name: login, by: ip, match: { path: /login }, limits: [5/15m] }`;
const QUIET_FLAGS = [
  '--disable-gpu',
  '--disable-quic',
  '--disable-background-networking',
  '--disable-component-update',
];

/** Runs in the page. Refusals are the only red thing on the chart. */
function hasDrawnRefusals() {
  const canvas = document.querySelector('#chart canvas');
  const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
  return data.some((red, i) => i % 4 === 0 && red > 190 && data[i + 2] < 70 && data[i + 3] > 200);
}

describeWith(['chromium'], 'the dashboard in Chromium', () => {
  let browser;
  beforeAll(async () => {
    browser = await chromium.launch({ executablePath: findProgram('chromium'), args: QUIET_FLAGS });
  });
  afterAll(() => browser?.close());

  /** `faults` gathers errors, which include breaches of the Content-Security-Policy, and calls to other hosts. */
  async function open(url, options = {}) {
    const page = await browser.newPage(options);
    onTestFinished(() => page.close());
    const faults = [];
    page.on('pageerror', (error) => faults.push(error.message));
    page.on('console', (message) => message.type() === 'error' && faults.push(message.text()));
    page.on('request', (request) => request.url().startsWith(url) || faults.push(request.url()));
    await page.goto(url);
    const texts = async (selector) =>
      (await page.locator(selector).allInnerTexts()).map((text) => text.replace(/\s+/g, ' ').trim());
    const shows = (selector, ...expected) => expect.poll(() => texts(selector), { timeout: 20_000 }).toEqual(expected);
    return { page, faults, shows };
  }

  it('shows refusals as they happen, and resets, blocks and unblocks a client', async () => {
    const { url, send } = await startWatchedGateway(RULES);
    const { page, faults, shows } = await open(url('admin'));
    const ada = { 'x-id': 'ada' };
    await shows('#refused', '0');
    expect(await page.evaluate(hasDrawnRefusals)).toBe(false);
    expect(await page.locator('#demo').isVisible()).toBe(false);

    await send(13, ada);
    await shows('#admitted, #refused', '10', '3');
    await shows('#most-refused li', 'client:ada api 3');

    await expect.poll(() => page.evaluate(hasDrawnRefusals), { timeout: 20_000 }).toBe(true);

    await page.locator('#most-refused button').click();
    await shows('#standings .count', '0 of 10 left');
    await page.getByRole('button', { name: 'Reset' }).click();
    await shows('#standings .count', '10 of 10 left');
    expect(await send(1, ada)).toEqual([200]);

    await page.getByRole('button', { name: 'Block', exact: true }).click();
    await shows('#standings .count', 'Blocked');
    expect(await send(1, ada)).toEqual([429]);
    await page.getByRole('button', { name: 'Unblock' }).click();
    await shows('#standings .count', '9 of 10 left');
    expect(faults).toEqual([]);
  });

  it('keeps markup in a key, a rule and a path as text, within the width of a phone', async () => {
    const markup = `<img/src=x/onerror=alert(1)>${'w'.repeat(60)}`;
    const rules = 'rules: [{ name: "<b>api</b>", match: { path: [/, "/a<i>b"] }, limits: [1/h] }]';
    const { url, send } = await startWatchedGateway(rules);
    await send(2, { 'x-id': markup });
    const { page, faults, shows } = await open(url('admin'), { viewport: { width: 340, height: 700 } });
    await page.locator('#busiest button').click();
    await shows('.key:visible', ...Array(3).fill(`client:${markup}`));
    await shows('#rules .name, #rules .scope', '<b>api</b>', '/, /a<i>b · by client');
    expect(await page.locator('main :is(img, b, i)').count()).toBe(0);
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(340);
    expect(faults).toEqual([]);
  });

  it('asks for the token, and works by keyboard while its lists reorder', async () => {
    const { url, send } = await startWatchedGateway(RULES, { admin: '{ listen: 0, token: s3cret }' });
    await send(2, { 'x-id': 'ada' });
    const { page, shows } = await open(url('admin'));
    const enter = async (text) => {
      await page.locator('#token:focus').waitFor();
      await page.keyboard.type(`${text}\n`);
    };
    await enter('wröng€');
    await shows('#token-error', 'That is not the token.');
    await enter('s3cret');
    await shows('#busiest .key', 'client:ada');

    for (let i = 0; i < 3; i++) await page.keyboard.press('Tab');
    await send(3, { 'x-id': 'bob' });
    await shows('#busiest .key', 'client:bob', 'client:ada');
    await page.keyboard.press('Enter');
    await shows('#client-heading:focus', 'client:ada');
    await page.keyboard.press('Tab');
    await page.keyboard.press('Enter');
    await shows('#standings .count', '10 of 10 left');
  });

  it("drains the demo's bucket with a burst, and shows it refill", async () => {
    const { url, time } = await startWatchedGateway(RULES, { demo: { path: '/', rule: 'api' } });
    const { page, faults, shows } = await open(url('admin'), { colorScheme: 'dark' });
    await shows('#tokens', '10');
    await page.getByRole('button', { name: 'Send a burst' }).click();
    await shows('#tokens, #burst-result', '0', '10 admitted, 20 got a 429');
    time.now += 2000;
    await page.emulateMedia({ colorScheme: 'light' });
    await shows('#tokens', '4');
    expect(faults).toEqual([]);
  });

  it('follows reloads, and says when the server is gone', async () => {
    const { url, reload, stop } = await startWatchedGateway(RULES);
    const { page, shows } = await open(url('admin'));
    await page.locator('#shown-rule').selectOption('login');
    await reload('rules: [{ name: next, limits: [1/h] }]');
    await shows('#rules .name', 'next');
    await reload('rules: [{ name: next, limits: [1/fortnight] }]');
    await page.getByRole('alert').filter({ hasText: '1/fortnight' }).waitFor();
    await stop();
    await shows('#connection', 'No answer, retrying');
  });

  it('cannot be driven or framed by another page', async () => {
    const { url, send } = await startWatchedGateway(RULES);
    await send(10);
    const { page, faults } = await open(
      `http://127.0.0.1:${await servePage(`<iframe src="${url('admin')}"></iframe>`)}`,
    );
    await page.evaluate(
      async (reset) => {
        const init = {
          method: 'POST',
          body: '{"client":"127.0.0.1"}',
          headers: { 'content-type': 'application/json' },
        };
        await Promise.allSettled([fetch(reset, init), fetch(reset, { ...init, mode: 'no-cors' })]);
      },
      `${url('admin')}/api/client/reset`,
    );
    expect(await send(1)).toEqual([429]);
    await expect.poll(() => faults.join()).toContain('frame-ancestors');
  });
});
