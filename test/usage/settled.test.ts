import { describe, expect, test } from 'vitest';
import { ManualScheduler } from '../../src/common/scheduler.js';
import { parseConfig } from '../../src/config/read.js';
import { replay } from '../../src/replay/replay.js';
import { Demand } from '../../src/rules/demand.js';
import { enforce } from '../../src/rules/enforce.js';
import { RuleSet } from '../../src/rules/rule-set.js';
import { MemoryBackend } from '../../src/stores/memory/index.js';
import { CHAT, onBothStores } from '../costs/setup.js';
import { fileOf, gateway } from '../replay/samples.js';
import { eventually } from '../support/processes.js';
import { fileWith, START } from '../support/rules.js';
import { startReceiver } from './receiver.js';

const RULES = `
rules:
  - name: budget
    cost: { tokens: total }
    limits: { algorithm: calendar-quota, limit: 1000, per: day }
    notify: { url: "http://127.0.0.1/", secret: abcd }`;

async function budget() {
  const scheduler = new ManualScheduler();
  scheduler.advanceTo(START);
  const heard = [];
  const store = new MemoryBackend({ clock: () => scheduler.now }, scheduler);
  const notifier = { crossed: ({ percent, used }) => heard.push(`${percent}% ${used}`) };
  const rules = new RuleSet(await parseConfig(RULES, 'rules.yaml'), store, { notifier });
  const admit = async (cost) => enforce(rules, new Demand([rules.compiled.get('budget').chargeOn('ada', {}, cost)]));
  const spend = async (reserved, cost) => (await admit(reserved)).reservation.settle(() => cost);
  return { heard, rules, admit, spend, after: (ms) => scheduler.advanceTo(scheduler.now + ms) };
}

describe('a threshold under a rule that reserves', () => {
  test('is crossed by what is settled, whatever other calls hold', async () => {
    const { heard, admit, spend } = await budget();
    const [first, second] = [await admit(450), await admit(450)];
    expect(first.decision.limits).toHaveLength(1);
    await spend(50, 2);
    await first.reservation.settle(() => 8);
    await spend(500, 789);
    expect(heard).toEqual([]);
    await second.reservation.settle(() => 1);
    expect(heard).toEqual(['80% 800']);
  });

  test('is crossed by a cost that equals its reservation', async () => {
    const { heard, spend } = await budget();
    await spend(800, 800);
    expect(heard).toEqual(['80% 800']);
  });

  test('is crossed by a reservation that stands, once it is too late to expect a settlement', async () => {
    const { heard, admit, after } = await budget();
    const [late, never] = [await admit(100), await admit(850)];
    await Promise.all([late.reservation.end(200), never.reservation.end(200)]);
    after(9999);
    await late.reservation.settle(() => 1);
    expect(heard).toEqual([]);
    after(1);
    await expect.poll(() => heard).toEqual(['80% 851']);
  });

  test('is crossed by a settlement that corrects a refund, which closes no other reservation', async () => {
    const { heard, admit } = await budget();
    const [failed] = [await admit(100), await admit(500)];
    await failed.reservation.end(500);
    await failed.reservation.settle(() => 820);
    expect(heard).toEqual(['80% 820']);
  });

  test('of 100% is reached by the first refusal', async () => {
    const { heard, admit, spend, after } = await budget();
    await spend(10, 700);
    expect((await admit(400)).allowed).toBe(false);
    after(3_600_000);
    await admit(400);
    expect(heard).toEqual(['100% 700']);
  });

  test('of 100% is not reached by a guess that loses a race, and then fits', async () => {
    const { heard, rules } = await budget();
    const estimate = { least: 10, stated: 10, most: 640 };
    const guess = () => ({ ...rules.compiled.get('budget').chargeOn('ada', {}, 640), estimate });
    const calls = await Promise.all([guess(), guess()].map((charge) => enforce(rules, new Demand([charge]))));
    expect(calls.map(({ reservation }) => reservation.charges[0].cost)).toEqual([640, 360]);
    expect(heard).toEqual([]);
  });
});

test("replay counts the webhooks of settled costs, to the log's last line, and of first refusals", async () => {
  const call = (second, address, budget) =>
    gateway(second, { address, method: 'POST', path: '/v1/chat/completions', costs: { budget } });
  const lines = [
    call(0, '192.0.2.1', 700),
    call(60, '192.0.2.1', 400),
    call(61, '192.0.2.1', 400),
    call(99, '192.0.2.2', 850),
  ];
  const { rules } = await replay(fileWith(RULES), [fileOf(lines)], {});
  expect(rules[0].webhooks).toEqual([
    { percent: 80, count: 1 },
    { percent: 100, count: 1 },
  ]);
});

onBothStores((startTeam) => {
  test('the gateway warns at the real 80% of a budget, and not when open calls have reserved it', async () => {
    const receiver = await startReceiver();
    const team = await startTeam({
      rules: `
  - name: budget
    cost: { prices: { "large-*": { input: 1, output: 10 } } }
    limits: { algorithm: calendar-quota, limit: 1, per: month }
    notify: ${receiver.notify()}`,
    });
    const { provider } = team;
    const { answer } = provider;
    const held = [];
    provider.usage = { input: 600, cached: 0, written: 0, output: 100 };
    provider.answer = (...call) => held.push(() => answer(...call));
    const open = [await team.begin({ ...CHAT, max_tokens: 45_000 }), await team.begin({ ...CHAT, max_tokens: 45_000 })];
    await eventually(() => held.length === 2);
    provider.answer = answer;
    await team.post();
    expect(await team.used(1)).toEqual({ budget: 900_020 + 1600 });

    for (const finish of held) finish();
    for (const call of open) (await call.response()).resume();
    expect(await team.used(3)).toEqual({ budget: 4800 });
    provider.usage = { input: 200, cached: 0, written: 0, output: 79_500 };
    await team.post();
    await team.used(4);
    await team.stop();
    expect(receiver.events()).toMatchObject([{ percent: 80, used: 800_000, limit: 1_000_000 }]);
  });
});
