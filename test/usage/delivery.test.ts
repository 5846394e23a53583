import { expect, onTestFinished, test } from 'vitest';
import { ManualScheduler } from '../../src/common/scheduler.js';
import { notifySection } from '../../src/config/sections/notify.js';
import { WebhookSender } from '../../src/notify/sender.js';
import { webhookFor } from '../../src/notify/webhook.js';
import { eventually, freePort } from '../support/processes.js';
import { SECRET, startReceiver } from './receiver.js';

const EVENT = { type: 'threshold', rule: 'api', key: 'a', name: 'daily', percent: 80, used: 8, limit: 10, resetAt: 9 };
const never = () => {};

function senderTo(origin, random = () => 0.5) {
  const scheduler = new ManualScheduler();
  const errors = [];
  const sender = new WebhookSender((error) => errors.push(error.message), scheduler, random);
  const send = (changes = {}, url = `${origin}/private-path`) =>
    sender.send(webhookFor({ ...EVENT, ...changes }, notifySection.parse({ url, secret: SECRET }), false));
  async function close() {
    const closing = sender.close();
    scheduler.advanceTo(scheduler.now + 2000);
    await closing;
  }
  onTestFinished(close);
  const until = (outcome, count) => eventually(() => sender.counts[outcome] === count);
  return { sender, scheduler, errors, send, until, close };
}

test('tries again under the same id, and follows no redirect', async () => {
  const answers = [
    (r) => r.writeHead(500).end(),
    (r) => r.writeHead(307, { location: '/x' }).end(),
    (r) => r.destroy(),
  ];
  const receiver = await startReceiver((response, count) => (answers[count - 1] ?? ((r) => r.end()))(response));
  const { send, scheduler, until, errors, sender } = senderTo(receiver.origin);
  send();
  for (const [i, time] of [1000, 3000, 7000].entries()) {
    await until('failed', i + 1);
    scheduler.runNext();
    expect(scheduler.now).toBe(time);
  }
  await until('delivered', 1);
  expect(receiver.received).toEqual(
    Array(4).fill({ id: receiver.received[0].id, path: '/private-path', event: EVENT }),
  );
  expect(sender.counts).toEqual({ delivered: 1, failed: 3, dropped: 0 });
  expect(errors).toEqual([`A webhook to ${receiver.origin} failed: it answered 500.`]);
});

test('gives up after 68 minutes, and tells what was lost', async () => {
  const origin = `http://127.0.0.1:${await freePort()}`;
  const { send, scheduler, until, errors } = senderTo(origin);
  send();
  for (let attempts = 1; attempts < 13; attempts++) {
    await until('failed', attempts);
    scheduler.runNext();
  }
  await until('dropped', 1);
  expect([scheduler.now, scheduler.hasTimerBy(Infinity)]).toEqual([4_095_000, false]);
  const why = `connect ECONNREFUSED ${origin.slice(7)}`;
  expect(errors[1]).toBe(`A webhook to ${origin} was dropped: ${why}. It was ${JSON.stringify(EVENT)}`);
});

test('bounds what waits for a receiver that hangs, which holds up no other', async () => {
  const [hanging, healthy] = [await startReceiver(never), await startReceiver()];
  const { send, scheduler, until, errors, sender, close } = senderTo(hanging.origin);
  for (let i = 0; i < 10_002; i++) send({ key: `${i}` });
  send({}, healthy.origin);
  await Promise.all([hanging.until(8), until('delivered', 1)]);
  expect([hanging.received.length, sender.counts.dropped]).toEqual([8, 2]);
  expect(errors[0]).toContain('was dropped: 10000 are waiting already');

  scheduler.advanceTo(10_000);
  await hanging.until(16);
  expect(errors[2]).toBe(`A webhook to ${hanging.origin} failed: no answer in 10000 ms.`);
  await close();
  expect(sender.counts.dropped).toBe(10_002);
});

test('makes a last attempt when it closes', async () => {
  const receiver = await startReceiver((response, count) => response.writeHead(count === 1 ? 503 : 204).end());
  const { send, until, sender } = senderTo(receiver.origin);
  send();
  await until('failed', 1);
  send({ key: 'b' });
  await sender.close();
  expect(sender.counts).toEqual({ delivered: 2, failed: 1, dropped: 0 });
});

test('gives one id to a threshold of a period', () => {
  const others = [{ rule: 'b' }, { key: 'b' }, { name: 'b' }, { percent: 100 }, { limit: 20 }, { resetAt: 10 }];
  const ids = [{}, { used: 9 }, ...others].map((changes) => webhookFor({ ...EVENT, ...changes }, {}, false).id);
  expect([ids[1], new Set(ids).size]).toEqual([ids[0], 7]);
});

test('spreads retries from half their wait to half as long again', async () => {
  const draws = [0, 0.25, 0.999];
  const { send, scheduler, until } = senderTo(`http://127.0.0.1:${await freePort()}`, () => draws.shift() ?? 0);
  for (const key of 'abc') send({ key });
  await until('failed', 3);
  const times = [1, 2, 3].map(() => {
    scheduler.runNext();
    return scheduler.now;
  });
  expect(times).toEqual([500, 750, 1499]);
});

test.each([
  ['120', 120_500, 120_500],
  [() => new Date(Date.now() + 600_000).toUTCString(), 590_000, 600_500],
  ['9'.repeat(30), 86_400_500, 86_400_500],
])('sends a receiver nothing until its Retry-After has passed: %s', async (field, least, most) => {
  const headers = { 'retry-after': typeof field === 'string' ? field : field() };
  const receiver = await startReceiver((response, count) => response.writeHead(count > 1 ? 200 : 429, headers).end());
  const { send, scheduler, until, sender } = senderTo(receiver.origin);
  send();
  await until('failed', 1);
  const other = send({ key: 'b' });
  scheduler.advanceTo(least - 1);
  await send({}, (await startReceiver()).origin);
  expect(receiver.received).toHaveLength(1);
  scheduler.advanceTo(most);
  await Promise.all([other, until('delivered', 3)]);
  expect(sender.counts).toEqual({ delivered: 3, failed: 1, dropped: 0 });
});

test('keeps to a Retry-After when it closes, and leaves the webhook owed', async () => {
  const receiver = await startReceiver((response) => response.writeHead(503, { 'retry-after': '60' }).end());
  const { send, until, sender } = senderTo(receiver.origin);
  const fate = send();
  await until('failed', 1);
  await sender.close();
  expect([await fate, receiver.received.length]).toEqual(['left', 1]);
});

test('sends nothing more to a URL that has answered 410, until the rules are loaded again', async () => {
  const receiver = await startReceiver((response, count) => response.writeHead([500, 410][count - 1] ?? 200).end());
  const { send, until, scheduler, sender, errors } = senderTo(receiver.origin);
  const waiting = send();
  await until('failed', 1);
  expect([await send({ key: 'b' }), await waiting, await send({ key: 'c' })]).toEqual(['finished', 'left', 'left']);
  expect([receiver.received.length, scheduler.hasTimerBy(Infinity)]).toEqual([2, false]);
  expect(errors[1]).toContain('it answered 410, and gets no more until the rules are loaded again');
  sender.forgetIdle();
  await send({ key: 'c' });
  expect(sender.counts).toEqual({ delivered: 1, failed: 2, dropped: 3 });
});
