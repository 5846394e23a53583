// Reservations beside the other things that a rule can do, and beside what can happen while a call is open.
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { START } from '../gateway/setup.js';
import { eventually } from '../support/processes.js';
import { describeWith } from '../support/programs.js';
import { startRedis } from '../support/redis.js';
import { begin, CHAT, onBothStores, startTeam } from './setup.js';

const STREAMED = { ...CHAT, stream: true };
const tokens = (more) => `{ name: tokens, cost: { tokens: total }, ${more} }`;

/** Each stream stops after its first event. `finish` ends the oldest, which reports 1,050 tokens. */
function holding({ provider }) {
  const open = [];
  provider.answer = (response, { type, pieces: [first, ...rest] }) => {
    begin(response, type).write(first);
    open.push(() => response.end(rest.join('')));
  };
  return async function finish() {
    await eventually(() => open.length > 0);
    open.shift()();
  };
}

const waitingAt = ({ runtime }) => runtime.rules.engine.waitingRoom.countByScope().get('tokens') ?? 0;

function suite(start) {
  test('a refund lets the calls that wait in at once, shared between their senders', async () => {
    const share = 'by: global, action: delay, maxWait: 10h, share: { by: "header:x-user" }';
    const rules = `[${tokens(`limits: { capacity: 2100, refill: 2100/h }, ${share}`)}]`;
    const team = await start({ rules });
    team.provider.usage = { input: 5, cached: 0, written: 0, output: 5 };
    const finish = holding(team);
    const answers = [];
    for (const [i, user] of [...'aaaab'].entries()) {
      answers.push(team.post(STREAMED, undefined, { 'x-user': user }));
      await eventually(() => team.provider.calls.length === 1 && waitingAt(team) === i);
    }
    for (const _ of answers) await finish();
    expect((await Promise.all(answers)).map(({ status }) => status)).toEqual(Array(5).fill(200));
    expect(team.provider.calls.map(({ headers }) => headers['x-user']).join('')).toBe('aabaa');
  });

  test('a shadow rule and a leased rule are settled as any other', async () => {
    const leased =
      '{ name: leased, cost: { tokens: total }, limits: { algorithm: fixed-window, limit: 1000000, window: 1h }, lease: 50000 }';
    const clock = { now: START };
    const team = await start({ clock, rules: `[${tokens('limits: 1000000/h, shadow: true')}, ${leased}]` });
    for (let i = 0; i < 40; i++) await team.post(STREAMED);
    // A request does not wait for a shadow rule, so it may end before that rule has been decided.
    await expect.poll(async () => (await team.used(40)).tokens, { timeout: 20_000 }).toBe(42_000);
    clock.now += 1500;
    await expect.poll(async () => (await team.used(40)).leased, { timeout: 20_000 }).toBe(42_000);
  });

  test('a reservation may reach into the overage, and leaves it when it is settled', async () => {
    const team = await start({
      rules: `[${tokens('limits: { algorithm: calendar-quota, limit: 2000, per: month, overage: 1100 }')}]`,
    });
    const used = [];
    for (let i = 1; i <= 3; i++) used.push([(await team.post()).status, (await team.used(i)).tokens]);
    expect(used).toEqual([
      [200, 1050],
      [200, 2100],
      [429, 2100],
    ]);
  });

  test.each([
    ['10000/h', '1500/h'],
    ['10000/h', '50000/h'],
    ['{ capacity: 10000, refill: 1/s }', '{ capacity: 50000, refill: 7/s }'],
    ['{ capacity: 10000, refill: 1/s }', '{ capacity: 3000, refill: 7/s }'],
    [
      '{ algorithm: calendar-quota, limit: 10000, per: month }',
      '{ algorithm: calendar-quota, limit: 5000, per: month }',
    ],
  ])('a stream that is open while %s becomes %s is charged what it reports', async (before, after) => {
    const team = await start({ rules: `[${tokens(`limits: ${before}`)}]` });
    const finish = holding(team);
    const response = await (await team.begin(STREAMED)).response();
    await team.rewrite(team.text.replace(before, after));
    await finish();
    expect(await text(response)).toContain('[DONE]');
    expect(await team.used()).toEqual({ tokens: 1050 });
  });

  test.each([
    ['capacity: 30000, refill: 1/s', 1050],
    ['capacity: 30000, refill: 1/min', 0],
  ])('a stream from before a reload to %s does not undo what was counted since', async (after, kept) => {
    const team = await start({ rules: `[${tokens('limits: { capacity: 3000, refill: 1/s }')}]` });
    const finish = holding(team);
    const answers = [team.post(STREAMED)];
    await eventually(() => team.provider.calls.length === 1);
    await team.rewrite(team.text.replace('capacity: 3000, refill: 1/s', after));
    for (let i = 0; i < 3; i++) answers.push(team.post(STREAMED));
    await eventually(() => team.provider.calls.length === 4);
    await finish();
    expect(await team.used()).toEqual({ tokens: kept + 3 * 2010 });
    for (let i = 0; i < 3; i++) await finish();
    await Promise.all(answers);
  });

  test('a call that an adaptive limit sheds during a stream reserves nothing', async () => {
    const backend = '{ name: backend, by: global, limits: { algorithm: adaptive-concurrency, max: 1 } }';
    const team = await start({ rules: `[${tokens('limits: 10000/h')}, ${backend}]` });
    const finish = holding(team);
    await (await team.begin(STREAMED)).response();
    const error = await team.openai.chat.completions.create(CHAT).catch((thrown) => thrown);
    expect([error.status, await team.used()]).toEqual([503, { tokens: 2010 }]);
    await finish();
    expect(await team.used(2)).toEqual({ tokens: 1050 });
  });
}

onBothStores(suite);

describeWith(['redis-server'], 'when Redis stops', () => {
  test('a stream outlives the store, and the gateway goes on', async () => {
    const doomed = await startRedis();
    const team = await startTeam({ redis: doomed, storeTimeout: '500ms', rules: `[${tokens('limits: 10000/h')}]` });
    const finish = holding(team);
    const response = await (await team.begin(STREAMED)).response();
    await doomed.stop();
    await finish();
    expect(await text(response)).toContain('[DONE]');
    const next = team.post(STREAMED);
    await finish();
    expect([(await next).status, await team.used(2)]).toEqual([200, { tokens: 2100 }]);
  });
});
