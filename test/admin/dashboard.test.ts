import { expect, it, onTestFinished } from 'vitest';
import { demoPanel } from '../../src/demo/panel.js';
import { StoppableStore } from '../../src/demo/store.js';
import { servePage, startWatchedGateway } from '../support/admin.js';
import { cutLabels } from '../support/browser.js';
import { listen } from '../support/listen.js';
import { describeWith } from '../support/programs.js';
import { startServer } from '../support/server.js';
import { useDashboard } from './page.js';

const RULES = `
rules:
  - { name: api, limits: [{ algorithm: token-bucket, capacity: 10, refill: 2/s }] }
  - { name: login, by: ip, match: { path: /login }, limits: [5/15m] }`;

/** Runs in the page. Refusals are the only red thing on the chart. */
function hasDrawnRefusals() {
  const canvas = document.querySelector('#chart canvas');
  const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
  return data.some((red, i) => i % 4 === 0 && red > 190 && data[i + 2] < 70 && data[i + 3] > 200);
}

describeWith(['chromium'], 'the dashboard in Chromium', () => {
  const open = useDashboard();

  it('shows refusals as they happen, and resets, blocks and unblocks a client', async () => {
    const { url, send } = await startWatchedGateway(RULES);
    const { page, faults, shows, act } = await open(url('admin'));
    const ada = { 'x-id': 'ada' };
    await shows('#refused', '0');
    expect(await page.evaluate(hasDrawnRefusals)).toBe(false);
    expect(await page.locator('#demo').isVisible()).toBe(false);

    await send(13, ada);
    await shows('#admitted, #refused', '10', '3');
    await shows('#most-refused li', 'client:ada api 3');

    await expect.poll(() => page.evaluate(hasDrawnRefusals), { timeout: 20_000 }).toBe(true);

    await page.locator('#most-refused button').click();
    await shows('#standings .count', '10 of 10 used');
    await act('Reset');
    await shows('#standings .count', '0 of 10 used');
    expect(await send(1, ada)).toEqual([200]);

    await act('Block');
    await shows('#standings .count', 'Blocked');
    expect(await send(1, ada)).toEqual([429]);
    await act('Unblock');
    await shows('#standings .count', '1 of 10 used');
    expect(faults).toEqual([]);
  });

  it('keeps markup in a key, a rule and a path as text, within the width of a phone', async () => {
    const markup = `<img/src=x/onerror=alert(1)>${'w'.repeat(60)}`;
    const rules = 'rules: [{ name: "<b>api</b>", match: { path: [/, "/a<i>b"] }, limits: [1/h] }]';
    const { url, send } = await startWatchedGateway(rules);
    await send(2, { 'x-id': markup });
    const { page, faults, shows } = await open(url('admin'), { viewport: { width: 340, height: 700 } });
    await page.locator('#busiest button').click();
    await shows(':is(.ranking bdi, #client-heading):visible', ...Array(3).fill(`client:${markup}`));
    await shows('#rules .name, #rules .scope', '<b>api</b>', '/, /a<i>b · by client');
    expect(await page.locator('main :is(img, b, i)').count()).toBe(0);
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(340);
    expect(faults).toEqual([]);
  });

  it('asks for the token, works by keyboard while its lists reorder, and signs out', async () => {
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

    await page.locator('#busiest button').focus();
    await send(3, { 'x-id': 'bob' });
    await shows('#busiest .key', 'client:bob', 'client:ada');
    await page.keyboard.press('Enter');
    await shows('#client-heading:focus', 'client:ada');
    for (const key of ['Tab', 'Tab', 'Enter', 'Tab', 'Enter']) await page.keyboard.press(key);
    await shows('#standings .count', '0 of 10 used');
    await shows(':focus', 'Reset');

    await page.getByRole('button', { name: 'Sign out' }).click();
    await shows('#connection', 'Signed out');
    expect([await page.evaluate(() => sessionStorage.length), (await page.content()).includes('client:ada')]).toEqual([
      0,
      false,
    ]);
  });

  const panelOn = (store) => {
    const rule = { name: 'api', path: '/' };
    return demoPanel({ bucket: rule, quota: rule, store, startOverload: () => ({ seconds: 30 }) });
  };

  it("holds a quota while the demo's store is stopped, and after it starts again empty", async () => {
    const store = new StoppableStore();
    const rules = 'rules: [{ name: api, limits: { algorithm: calendar-quota, limit: 10, per: day } }]';
    const options = { panel: panelOn(store), store: store.connect(() => Date.UTC(2030, 0, 1)) };
    const { url, send, call } = await startWatchedGateway(rules, options);
    const { page, faults, shows } = await open(url('admin'));
    const click = (name) => page.getByRole('button', { name }).click();
    await send(6);
    await click('Stop the store');
    await shows('#exports, #store-switch', '4', 'Start it again, empty');
    await click('Use an export');
    await shows('#exports', '3');
    expect(await send(4)).toEqual([200, 200, 200, 429]);
    await page.locator('#checks').filter({ hasText: 'Down · 1 change waiting to be written' }).waitFor();
    expect((await call('/metrics')).body).toContain('\nsluicegate_store_waiting_writes 1\n');

    await click('Start it again');
    await page.locator('#checks').filter({ hasText: 'Healthy' }).waitFor();
    expect((await call('/api/demo/quota')).body.remaining).toBe(0);
    expect((await call('/metrics')).body).toMatch(/\nsluicegate_store_losses_total 1\n.*_waiting_writes 0\n/s);
    expect(faults).toEqual([]);
  });

  it("drains the demo's bucket with a burst, and shows it refill", async () => {
    const { url, time } = await startWatchedGateway(RULES, { panel: panelOn(new StoppableStore()) });
    const { page, faults, shows } = await open(url('admin'), { colorScheme: 'dark' });
    await shows('#tokens', '10');
    await page.getByRole('button', { name: 'Send a burst' }).click();
    await shows('#tokens, #burst-result', '0', '10 admitted, 20 got a 429');
    time.now += 2000;
    await page.emulateMedia({ colorScheme: 'light' });
    await shows('#tokens', '4');
    await page.getByRole('button', { name: 'Overload' }).click();
    await shows('#burst-result', 'Flooding for 30 s. Watch the load, at the top.');
    expect(faults).toEqual([]);
  });

  it('follows reloads, and says when the server is gone', async () => {
    const { url, reload, stop } = await startWatchedGateway(RULES);
    const { page, shows } = await open(url('admin'));
    await page.locator('#shown-rule').selectOption('login');
    await reload('rules: [{ name: next, limits: [1/h] }]');
    await shows('#rules .name', 'next');
    await reload('rules: [{ name: next, limits: [1/fortnight] }]');
    await page.locator('#banners').filter({ hasText: '1/fortnight' }).waitFor();
    await stop();
    await shows('#connection', 'No answer, retrying');
  });

  it('tells long keys apart, and cuts no label of the chart', async () => {
    const { url, send } = await startWatchedGateway(RULES);
    for (const end of 'ab') await send(1, { 'x-id': `${'tenant-'.repeat(12)}${end}` });
    const { page } = await open(url('admin'), { viewport: { width: 375, height: 700 } });
    await page.locator('#busiest li').nth(1).waitFor();
    const reachesPast = (key) => key.getBoundingClientRect().right > key.closest('li').getBoundingClientRect().right;
    for (const key of await page.locator('#busiest bdi').all()) expect(await key.evaluate(reachesPast)).toBe(false);

    // The last second falls on a tick, which puts its label at the very end of the axis.
    const timeline = { times: [1_800_000_000_000], admitted: [888_800], refused: [0], shadowed: [0] };
    await page.evaluate(`import('./chart.js').then(({ showTimeline }) => showTimeline(${JSON.stringify(timeline)}))`);
    expect(await cutLabels(page)).toEqual([]);
  });

  it("gives each rule's cost and statuses, and the file's lists", async () => {
    const { url } = await startWatchedGateway(`
exempt: [10.0.0.0/8, ops]
blocked: [203.0.113.9]
rules: [{ name: export, cost: 5, countStatuses: [2xx, 401], limits: [50/h] }]`);
    const { shows } = await open(url('admin'));
    await shows('#rules .terms li', '50 per 1h (rolling window)', 'cost: 5', 'counts only: 2xx, 401');
    await shows('.lists dd', '10.0.0.0/8, ops', '203.0.113.9');
  });

  it("gives a client's usage in tokens and money", async () => {
    const usage = { prompt_tokens: 1000, completion_tokens: 500 };
    const upstream = await listen((_, response) =>
      response.setHeader('content-type', 'application/json').end(JSON.stringify({ usage })),
    );
    const server = await startServer(`
gateway: { listen: 0, upstream: "${upstream}" }
admin: { listen: 0 }
rules:
  - { name: tokens, cost: { tokens: total }, limits: { algorithm: sliding-log, limit: 90000, window: 1h } }
  - name: budget
    cost: { prices: { "*": { input: 3, output: 15 } } }
    limits: { algorithm: sliding-log, limit: 12.50, window: 1h }`);
    onTestFinished(server.stop);
    const body = JSON.stringify({ model: 'large', messages: [] });
    await (await fetch(`${server.url()}/v1/chat/completions`, { method: 'POST', body })).text();
    const { shows, lookUp } = await open(server.url('admin'));
    await lookUp('127.0.0.1');
    await shows('#standings .count', '1,500 of 90,000 tokens used', '0.0105 of 12.50 used');
  });

  it('shows the requests in flight, waiting and shed under an adaptive limit', async () => {
    const server = await startServer(`
gateway: { listen: 0, upstream: "${await listen(() => {})}" }
admin: { listen: 0 }
rules:
  - name: backend
    by: global
    limits: { algorithm: adaptive-concurrency, min: 2, max: 2 }
    action: delay
    maxWait: 1m
    maxQueue: 3`);
    onTestFinished(server.stop);
    for (let i = 0; i < 6; i++) fetch(server.url()).catch(() => {});
    const { shows } = await open(server.url('admin'));
    await shows(
      '#checks > .warning > *',
      'Load on backend',
      'Limited to 2',
      '2 in flight · 3 waiting · 1 shed since the start',
    );
    await shows('#refused-note', '1 shed under load');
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
    await expect.poll(() => faults.join(), { timeout: 20_000 }).toContain('frame-ancestors');
  });
});
