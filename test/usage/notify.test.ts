import { readFileSync } from 'node:fs';
import { Webhook } from 'standardwebhooks';
import { describe, expect, onTestFinished, test } from 'vitest';
import { rateLimit } from '../../src/adapters/node.js';
import { loadRules } from '../../src/config/index.js';
import { calendarQuota, createLimiter } from '../../src/index.js';
import { listen } from '../support/listen.js';
import { eventually, freePort } from '../support/processes.js';
import { fileWith, mistakesIn, START } from '../support/rules.js';
import { startService } from '../support/service.js';
import { SECRET, startReceiver } from './receiver.js';

const DAY_MS = 86_400_000;
const DAILY = '{ algorithm: calendar-quota, name: daily, limit: 5, per: day }';

/** Middleware on a rule. It answers with the status that the path names. */
async function serve(rule, options = {}, settings = '') {
  const rules = await loadRules(fileWith(`${settings}\nrules: [{ name: api, ${rule} }]`), {
    clock: () => START,
    ...options,
  });
  onTestFinished(() => rules.close());
  const limit = rateLimit({ rules, identify: () => ({ id: 'ada' }) });
  const origin = await listen((request, response) =>
    limit(request, response, () => response.writeHead(Number(request.url.slice(1))).end()),
  );
  async function call(times, status = 200) {
    const statuses = [];
    while (statuses.length < times) statuses.push((await fetch(`${origin}/${status}`)).status);
    return statuses;
  }
  return { rules, call };
}

describe('notify', () => {
  const event = { type: 'threshold', rule: 'api', key: 'client:ada', name: 'daily', limit: 5, resetAt: START + DAY_MS };

  test('posts at 80% and 100% from middleware, and no request waits for the receiver', async () => {
    const held = [];
    const receiver = await startReceiver((response) => held.push(response));
    const { call, rules } = await serve(`limits: ${DAILY}, notify: ${receiver.notify()}`);
    await call(4);
    await receiver.until(1);
    expect(await call(2)).toEqual([200, 429]);
    await receiver.until(2);
    for (const response of held) response.end();
    await rules.close();
    expect(receiver.events()).toEqual([
      { ...event, percent: 80, used: 4 },
      { ...event, percent: 100, used: 5 },
    ]);
  });

  test('posts once, however often refunds let a client cross', async () => {
    const receiver = await startReceiver();
    const { call, rules } = await serve(`limits: ${DAILY}, countStatuses: 2xx, notify: ${receiver.notify('at: 80%')}`);
    await call(3);
    await call(5, 404);
    await call(1);
    await rules.close();
    expect(receiver.events()).toEqual([{ ...event, percent: 80, used: 4 }]);
  });

  test('says so if the rule is a shadow', async () => {
    const receiver = await startReceiver();
    const { call, rules } = await serve(`limits: ${DAILY}, shadow: true, notify: ${receiver.notify('at: 100')}`);
    expect(await call(7)).toEqual(Array(7).fill(200));
    await rules.close();
    expect(receiver.events()).toEqual([{ ...event, percent: 100, used: 5, shadow: true }]);
  });

  test('posts nothing for counts that were kept while the store was down', async () => {
    const receiver = await startReceiver();
    const store = `store: redis://127.0.0.1:${await freePort()}`;
    const { call, rules } = await serve(`limits: ${DAILY}, notify: ${receiver.notify()}`, {}, store);
    expect(await call(6)).toEqual([200, 200, 200, 200, 200, 429]);
    await expect(rules.usage('ada')).rejects.toThrow(/Redis|redis/);
    await rules.close();
    expect(receiver.events()).toEqual([]);
  });

  test('tells onEvent of a failure', async () => {
    const receiver = await startReceiver((response) => response.writeHead(500).end());
    const events = [];
    const { call } = await serve(`limits: ${DAILY}, notify: ${receiver.notify()}`, { onEvent: (e) => events.push(e) });
    await call(4);
    await eventually(() => events.length > 0);
    const error = new Error(`A webhook to ${receiver.origin} failed: it answered 500.`);
    expect(events[0]).toEqual({ type: 'notify-error', error });
  });

  test.each([
    ['without its prefix', SECRET.slice('whsec_'.length), {}],
    ['in hex', 'ab12'.repeat(16), {}],
    ['that is not base64', 'open sesame!', { format: 'raw' }],
  ])('signs with a secret %s as the receiver reads it', async (_, secret, options) => {
    const receiver = await startReceiver(undefined, new Webhook(secret, options));
    const { call, rules } = await serve(`limits: ${DAILY}, notify: { url: "${receiver.origin}", secret: "${secret}" }`);
    await call(4);
    await rules.close();
    expect(receiver.events()).toEqual([{ ...event, percent: 80, used: 4 }]);
  });

  test('posts from the service when a settlement crosses, also across a reload and a stop', async () => {
    const receiver = await startReceiver((response, count) => response.writeHead(count === 1 ? 500 : 200).end());
    const rules = `service: { listen: 0 }\nadmin: { listen: 0 }\nrules: [{ name: api, limits: ${DAILY}, notify: ${receiver.notify('at: 100')} }]`;
    const service = await startService(rules, { time: { now: START } });
    const { receipt } = await service.check({ rule: 'api', key: 'ada', receipt: true });
    await service.settle({ receipt, cost: 7 });
    await eventually(() => service.logs.some(({ msg }) => msg === 'webhook failed'));
    const metrics = await (await fetch(`${service.url('admin')}/metrics`)).text();
    expect(metrics).toContain('sluicegate_webhooks_total{result="failed"} 1');
    await service.rewrite(readFileSync(service.file, 'utf8').replace('limit: 5', 'limit: 9'));
    await service.stop();
    expect(receiver.events()).toEqual(Array(2).fill({ ...event, percent: 100, used: 7 }));
  });
});

describe('mistakes', () => {
  const HOOK = 'url: "http://127.0.0.1/hook", secret: abcd';
  const quota = (more) => `limits: { algorithm: calendar-quota, limit: 5, ${more} }`;

  test.each([
    [quota('per: day, startDay: 3'), /startDay.*Count per month, or remove it/],
    [quota('per: month, startDay: 32'), /startDay.*from 1 to 31/],
    [quota('per: month, overage: lots'), /overage.*or unlimited/],
    [quota('per: month, overage: -1'), /overage.*from 0/],
    [`limits: ${DAILY}, notify: { at: 0.8, ${HOOK} }`, /at.*whole percentages from 1 to 1000, such as 80/],
    [`limits: ${DAILY}, notify: { at: "80, 100", ${HOOK} }`, /at.*in brackets/],
    [`limits: ${DAILY}, notify: { url: example.com, secret: abcd }`, /url.*starts with http/],
    [`limits: ${DAILY}, notify: { url: "http://127.0.0.1/" }`, /notify.*secret/],
    [`limits: ${DAILY}, notify: { secret: abcd }`, /notify.*url/],
    [`limits: ${DAILY}, notify: { url: "http://127.0.0.1/", secret: whsec_hunter2! }`, /^(?!.*hunter).*base64/],
    [`limits: 5/h, notify: { ${HOOK} }`, /notify.*calendar-quota or a fixed-window/],
  ])('in %s', (rule, message) => {
    expect(mistakesIn(`rules: [{ name: api, ${rule} }]`)).toEqual([expect.stringMatching(message)]);
  });

  test('are not found in other spellings, or in a cost that only fits with the overage', () => {
    const limits = quota('per: month, startDay: "07", overage: Unlimited');
    expect(mistakesIn(`rules: [{ name: api, cost: 9, ${limits}, notify: { at: [100%, "50"], ${HOOK} } }]`)).toEqual([]);
  });

  const limits = calendarQuota({ limit: 5, per: 'day' });
  const onThreshold = () => {};
  test.each([
    [{ limits, thresholds: [80] }, 'Invalid onThreshold'],
    [{ limits, thresholds: [0.8], onThreshold }, 'Invalid thresholds: 0.8'],
    [{ limits, thresholds: 80, onThreshold }, 'Invalid thresholds: 80'],
    [{ limits: '5/h', onThreshold }, 'need a calendarQuota or a fixedWindow'],
  ])('in the options %j', (options, message) => expect(() => createLimiter(options)).toThrow(message));
});
