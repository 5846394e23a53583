import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { loadRules } from '../../src/config/index.js';
import { parseConfig } from '../../src/config/read.js';
import { Engine } from '../../src/engine/engine.js';
import { calendarQuota } from '../../src/index.js';
import { PlanNotes } from '../../src/notify/plan-notes.js';
import { webhookFor } from '../../src/notify/webhook.js';
import { RuleSet } from '../../src/rules/rule-set.js';
import { postgresStore } from '../../src/stores/postgres/index.js';
import { defineStore } from '../../src/stores/records/index.js';
import { redisStore } from '../../src/stores/redis/index.js';
import { sqliteStore } from '../../src/stores/sqlite/index.js';
import { mapStore, writeTo } from '../custom/map-store.js';
import { SimulatedServer } from '../outage/simulated-store.js';
import { withoutHeartbeat } from '../support/heartbeat.js';
import { startPostgres, urlAt } from '../support/postgres.js';
import { eventually, scratchFolder } from '../support/processes.js';
import { describeWith } from '../support/programs.js';
import { startRedis } from '../support/redis.js';
import { fileWith } from '../support/rules.js';
import { startServerProcess } from '../support/server.js';
import { post } from '../support/service.js';
import { startReceiver } from './receiver.js';

const START = Date.UTC(2100, 0);
const OWN_PLAN = {
  limits: new Map([['api', [calendarQuota({ name: 'monthly', limit: 20, per: 'month', startDay: 15 })]]]),
};
const quota = (limit) => `{ algorithm: calendar-quota, name: monthly, limit: ${limit}, per: month }`;
const rulesFor = (receiver) => `
storeTimeout: 20s
rules:
  - name: api
    limits: ${quota(10)}
    overrides: [{ tier: pro, limits: ${quota(100)} }]
    notify: ${receiver.notify()}`;

const chargeOf = (rules, key, cost, more = {}) => rules.chargeFor(rules.rule('api'), { key, cost, ...more });
const spend = (rules, ...call: [string, number, object?]) => rules.engine.consume([chargeOf(rules, ...call)]);
const summary = (events) => events.map(({ key, percent, used, limit }) => `${key} ${percent}% ${used}/${limit}`).sort();

/** Instances on one store, which `open` connects to. */
function fleetOn(open, receiver) {
  const time = { now: START };
  function connect() {
    const store = open({ clock: () => time.now });
    onTestFinished(() => store.close());
    return store;
  }
  return {
    time,
    async start() {
      const rules = await loadRules(fileWith(rulesFor(receiver)), { store: connect(), onEvent() {} });
      onTestFinished(() => rules.close());
      return rules;
    },
    /** An instance that dies as soon as the store has made each charge. */
    async doomed() {
      const store = connect();
      const notes = new PlanNotes(store);
      const lost = [];
      const notifier = { charging: (charge) => notes.write(charge), crossed: (event) => lost.push(event) };
      return { lost, rules: new RuleSet(await parseConfig(rulesFor(receiver), 'rules.yaml'), store, { notifier }) };
    },
  };
}

function recoveryCases(prepare) {
  test('sends once what a crash lost before any note of it, for clients who never call again', async () => {
    const receiver = await startReceiver();
    const fleet = fleetOn(await prepare(), receiver);
    const { rules, lost } = await fleet.doomed();
    await spend(rules, 'ada', 8);
    await spend(rules, 'pro', 85, { tier: 'pro' });
    await rules.engine.consume([rules.compiled.get('api').chargeOn('client:own', OWN_PLAN, 16)]);
    await spend(rules, 'light', 50, { tier: 'pro' });
    await spend(rules, 'holder', 9, { wantsReceipt: true });
    await spend(rules, 'holder', 1);
    await spend(rules, 'refused', 7);
    await spend(rules, 'refused', 7);
    await eventually(() => lost.length === 4);

    const survivors = await Promise.all([fleet.start(), fleet.start()]);
    await receiver.until(4);
    await Promise.all(survivors.map((each) => each.close()));
    const later = await fleet.start();
    await spend(later, 'ada', 1);
    await later.close();
    expect(summary(receiver.events())).toEqual([
      'client:ada 80% 8/10',
      'client:own 80% 16/20',
      'client:pro 80% 85/100',
      'client:refused 100% 7/10',
    ]);
    expect(receiver.received.map(({ id }) => id).sort()).toEqual(
      lost.map((each) => webhookFor(each, {}, false).id).sort(),
    );
  });
}

describe("a user's own store", () => {
  recoveryCases(() => {
    const data = new Map();
    return (options) => mapStore(data, options);
  });

  test('sends what a stop lost, with the same id', async () => {
    const data = new Map();
    const receiver = await startReceiver((response, count) => response.writeHead(count <= 2 ? 500 : 200).end());
    const fleet = fleetOn((options) => mapStore(data, options), receiver);
    const first = await fleet.start();
    await spend(first, 'ada', 8);
    await receiver.until(2);
    await fleet.start();
    await first.close();
    await receiver.until(3);
    expect(receiver.received).toEqual(Array(3).fill(receiver.received[0]));
  });

  test("that cannot list its keys sends what was lost at the client's next call", async () => {
    const data = new Map();
    const receiver = await startReceiver();
    const fleet = fleetOn((options) => mapStore(data, { list: undefined, ...options }), receiver);
    await spend((await fleet.doomed()).rules, 'ada', 8);
    await spend(await fleet.start(), 'ada', 1);
    await receiver.until(1);
    expect(summary(receiver.events())).toEqual(['client:ada 80% 9/10']);
  });

  test('makes one round trip for each ordinary call, and none of its own without notify', async () => {
    const data = new Map();
    const trips = [];
    const transact = (keys, decide) => {
      trips.push(keys);
      writeTo(data, decide(keys.map((key) => data.get(key))));
    };
    const open = (options) => defineStore({ name: 'counting', transact, ...options });
    const plain = await loadRules({ rules: [{ name: 'api', limits: '9/h' }] }, { store: withoutHeartbeat(open({})) });
    onTestFinished(() => plain.store.close());
    await spend(plain, 'ada', 1);
    await plain.close();
    expect(trips.splice(0).flat()).toEqual(['sluicegate:api:client:ada']);

    const rules = await fleetOn(open, await startReceiver()).start();
    for (let i = 0; i < 3; i++) await spend(rules, 'bob', 1, { wantsReceipt: i > 0 });
    expect(trips.filter((keys) => keys.includes('sluicegate:api:client:bob'))).toHaveLength(3);
    expect(await Engine.of(rules.store).read(chargeOf(rules, 'bob', 1).policy, 'client:bob')).toMatchObject([
      { used: 3 },
    ]);
  });
});

test('sends what was spent during an outage once it is written, and nothing for what is only reserved', async () => {
  const [server, receiver] = [new SimulatedServer(), await startReceiver()];
  const rules = await loadRules(fileWith(rulesFor(receiver)), { store: server.connect(), onEvent() {} });
  for (const key of ['ada', 'holder']) await spend(rules, key, 1);
  await server.pass(3000);
  server.setAll('down');
  expect(await spend(rules, 'holder', 8, { wantsReceipt: true })).toMatchObject({ allowed: true, source: 'fallback' });
  await spend(rules, 'ada', 7);
  server.setAll('up');
  await server.pass(8000);
  await receiver.until(1);
  await rules.close();
  expect((await rules.usage('holder'))[0].used).toBe(9);
  expect(summary(receiver.events())).toEqual(['client:ada 80% 8/10']);
});

describe('SQLite', () => {
  recoveryCases(() => {
    const file = join(scratchFolder(), 'counts.db');
    return (options) => sqliteStore({ file, ...options });
  });
});

describeWith(['postgres'], 'PostgreSQL', () => {
  recoveryCases(async () => {
    const server = await startPostgres();
    onTestFinished(() => server.stop());
    return (options) => postgresStore({ url: urlAt(server.port), ...options });
  });
});

describeWith(['redis-server'], 'Redis', () => {
  async function redis() {
    const server = await startRedis();
    onTestFinished(() => server.stop());
    return server.url;
  }
  recoveryCases(async () => {
    const url = await redis();
    return (options) => redisStore({ url, ...options });
  });

  test('sends from one server what another held when it was killed, and what a receipt settles', async () => {
    // The first is never answered.
    const receiver = await startReceiver((response, count) => count > 1 && response.end());
    const text = `store: ${await redis()}\nservice: { listen: 0 }${rulesFor(receiver)}`;
    const [first, second] = await Promise.all([startServerProcess(text), startServerProcess(text)]);
    onTestFinished(() => second.stop());
    const check = { rule: 'api', key: 'ada', cost: 9, receipt: true };
    const { receipt } = (await post(`${second.url('service')}/v1/check`, check)).body;
    await post(`${first.url('service')}/v1/settle`, { receipt, cost: 8 });
    await receiver.until(1);
    await first.stop('SIGKILL');
    await eventually(() => receiver.received.length > 1, 40_000);
    await second.stop('SIGTERM');
    expect(summary(receiver.events())).toEqual(Array(2).fill('client:ada 80% 8/10'));
    expect(receiver.received[1].id).toBe(receiver.received[0].id);
  }, 60_000);
});
