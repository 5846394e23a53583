// An operator's jobs in Chromium: `one` takes the requests, and the page is that of `other`.
import { expect, it } from 'vitest';
import { demoPanel } from '../../src/demo/panel.js';
import { StoppableStore } from '../../src/demo/store.js';
import { startWatchedGateway } from '../support/admin.js';
import { startPair } from '../support/pair.js';
import { describeWith } from '../support/programs.js';
import { containing, useDashboard } from './page.js';

const ADA = { 'x-id': 'ada' };
const RULES = `
currency: USD
service: { listen: 0 }
rules:
  - { name: api, match: { path: / }, limits: { algorithm: calendar-quota, name: calls, limit: 3, per: month, overage: 2, keep: 6 } }
  - { name: login, match: { path: /login }, by: ip, limits: 1/m, ban: { after: 1, within: 1h, for: 1h } }
  - name: budget
    match: { path: /v1/** }
    cost: { prices: { "*": { input: 3, output: 15 } } }
    limits: { algorithm: calendar-quota, name: spend, limit: 12.50, per: month }`;
const SCREENS = {
  desk: { viewport: { width: 1280, height: 900 } },
  phone: { viewport: { width: 360, height: 740 }, hasTouch: true, isMobile: true },
};

const spend = async ({ url }, key, cost) =>
  (
    await fetch(`${url('service')}/v1/check`, { method: 'POST', body: JSON.stringify({ rule: 'budget', key, cost }) })
  ).json();

describeWith(['chromium'], 'support', () => {
  const open = useDashboard();

  it.each(Object.keys(SCREENS))(
    'finds a refused customer, gives them more, and takes it back, on a %s',
    async (screen) => {
      const { one, other, time } = await startPair(RULES, { now: Date.UTC(2029, 9, 1) });
      await one.send(2, ADA);
      time.now = Date.UTC(2029, 11, 1);
      await one.send(4, ADA);
      await spend(one, 'bob', 7_250_000);
      time.now = Date.UTC(2030, 0, 1);
      await one.send(1, { 'x-id': 'bob' });
      expect(await one.send(6, ADA)).toEqual([200, 200, 200, 200, 200, 429]);
      const { page, faults, shows, act, amend } = await open(other.url('admin'), SCREENS[screen]);
      await shows('#top-users li', 'client:ada 2 overage 5 of 3', 'client:bob 1 of 3');
      await page.getByLabel('Period', { exact: true }).selectOption('Last period');
      await shows('#top-users li', 'client:ada 1 overage 4 of 3');
      await page.locator('#top-users button').click();
      await shows(
        '#client-summary.refused',
        'client:ada is refused by api until 2030-02-01 00:00:00 UTC, because it has used up calls.',
      );
      expect(
        await page.locator('#history .stack').evaluateAll((bars) => bars.map(({ ariaLabel }) => ariaLabel)),
      ).toEqual([
        'From Oct 1, 2029: 2 of 3',
        'Nothing was used in this period.',
        'From Dec 1, 2029: 4 of 3 · 1 overage',
        'From Jan 1, 2030: 5 of 3 · 2 overage',
      ]);
      await page.locator('#history .stack').first()[screen === 'phone' ? 'tap' : 'hover']();
      await shows('#history .caption', 'From Oct 1, 2029: 2 of 3');

      await amend('Grant', 'api · calls', '500');
      await shows('#client-summary.good', 'client:ada is not refused now.');
      // An instance remembers a refusal for a second.
      time.now += 1001;
      expect(await one.send(1, ADA)).toEqual([200]);
      await amend('Override', 'budget · spend', '20.75');
      await shows('#client-message.good', containing('Set a limit of $20.75'));
      await shows(
        '#entitlements li',
        'Limit of $20.75 budget · spend · until Jan 2, 00:00 UTC Lift',
        '499 left of a grant of 500 api · calls · until Jan 2, 00:00 UTC Revoke',
      );
      expect([(await spend(one, 'ada', 20_750_000)).allowed, (await spend(one, 'ada', 1)).allowed]).toEqual([
        true,
        false,
      ]);
      await page.getByLabel('Rule to rank by').selectOption('budget');
      await shows('#top-users li', 'client:bob $7.25 of $12.50');
      expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(SCREENS[screen].viewport.width);

      await act('Lift');
      await shows('#client-message', containing('Lifted the override of $20.75'));
      await act('Revoke');
      await shows('#entitlements li', '0 left of a grant of 500 api · calls · revoked');
      expect(await one.send(1, ADA)).toEqual([429]);
      await act('Reset');
      await shows('#client-message', containing('That was 6 of calls (api) and $20.75 of spend (budget).'));
      time.now += 1001;
      expect([await one.send(1, ADA), faults]).toEqual([[200], []]);
    },
  );

  it.each(Object.keys(SCREENS))('sees a ban, is told before shortening it, and lifts it, on a %s', async (screen) => {
    const { one, other, time } = await startPair(RULES);
    const login = (count) => one.send(count, { 'x-forwarded-for': '203.0.113.7' }, '/login');
    await login(2);
    const { page, faults, shows, act } = await open(other.url('admin'), SCREENS[screen]);
    await shows('#blocks li', 'ip:203.0.113.7 banned by login until Jan 1, 01:00 UTC');
    await page.locator('#blocks button').click();
    await shows('#client-summary', containing('by login until 2030-01-01 01:00:00 UTC, because it is banned.'));
    await page.locator('#action-rule').selectOption('login');
    await page.locator('#block').click();
    await shows(
      '#confirm-warnings li:first-child',
      'This shortens its ban under login, which lasts until Jan 1, 01:00 UTC.',
    );
    await page.locator('#confirm-yes').click();
    await shows('#blocks li', 'ip:203.0.113.7 blocked under login until Jan 1, 00:15 UTC');
    await act('Unblock');
    await shows('#blocks li, #blocks + p', 'Nobody is blocked or banned.');
    time.now += 120_000;
    expect([await login(1), faults]).toEqual([[200], []]);
  });

  it('sees overage in amber, and a budget that refuses in red', async () => {
    const { one, other } = await startPair(RULES);
    await one.send(4, ADA);
    expect([(await spend(one, 'ada', 12_000_000)).allowed, (await spend(one, 'ada', 1_000_000)).allowed]).toEqual([
      true,
      false,
    ]);
    const here = await open(one.url('admin'));
    await here.lookUp('ada');
    await here.shows('#standings .warning .count', '4 of 3 used');
    await here.shows('#standings .refused .count', '$12.00 of $12.50 used');
    await here.shows('#client-summary', containing('because the $0.50 that it has left is too little.'));
    expect((await other.call('/api/client?client=ada')).body.summary).toContain(
      'budget refuses any call that may need more than the $0.50 that is left',
    );
  });

  it('is not left with word of a flood or of a silence that is over', async () => {
    const rule = { name: 'api', path: '/' };
    const panel = demoPanel({
      bucket: rule,
      quota: rule,
      store: new StoppableStore(),
      startOverload: () => ({ seconds: 0 }),
    });
    const { url } = await startWatchedGateway('rules: [{ name: api, limits: 9/h }]', { panel });
    const { page, shows } = await open(url('admin'));
    await page.locator('#overload').click();
    await shows('#burst-result', 'The flood is over.');
    await page.context().setOffline(true);
    await page.locator('#burst').click();
    await page.locator('#client-name').fill('ada');
    await page.keyboard.press('Enter');
    await shows('#burst-result, #client-message', 'The server did not answer.', 'The server did not answer.');
    await page.context().setOffline(false);
    await shows('#burst-result, #client-message, #client-heading', '', 'client:ada', '');
  });
});
