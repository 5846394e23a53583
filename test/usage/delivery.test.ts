import { expect, onTestFinished, test } from 'vitest';
import { ManualScheduler } from '../../src/common/scheduler.js';
import { notifySection } from '../../src/config/sections/notify.js';
import { Notifier } from '../../src/notify/notifier.js';
import { eventually, freePort } from '../support/processes.js';
import { SECRET, startReceiver } from './receiver.js';

const EVENT = { type: 'threshold', rule: 'api', key: 'a', name: 'daily', percent: 80, used: 8, limit: 10, resetAt: 9 };
const never = () => {};

function notifierTo(origin) {
  const scheduler = new ManualScheduler();
  const errors = [];
  const notifier = new Notifier((error) => errors.push(error.message), scheduler);
  const send = (changes = {}, url = `${origin}/private-path`) =>
    notifier.crossed({ ...EVENT, ...changes }, { notify: notifySection.parse({ url, secret: SECRET }), shadow: false });
  async function close() {
    const closing = notifier.close();
    scheduler.advanceTo(scheduler.now + 2000);
    await closing;
  }
  onTestFinished(close);
  const until = (outcome, count) => eventually(() => notifier.counts[outcome] === count);
  return { notifier, scheduler, errors, send, until, close };
}

test('tries again under the same id, and follows no redirect', async () => {
  const answers = [
    (r) => r.writeHead(500).end(),
    (r) => r.writeHead(307, { location: '/x' }).end(),
    (r) => r.destroy(),
  ];
  const receiver = await startReceiver((response, count) => (answers[count - 1] ?? ((r) => r.end()))(response));
  const { send, scheduler, until, errors, notifier } = notifierTo(receiver.origin);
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
  expect(notifier.counts).toEqual({ delivered: 1, failed: 3, dropped: 0 });
  expect(errors).toEqual([`A webhook to ${receiver.origin} failed: it answered 500.`]);
});

test('gives up after 68 minutes, and tells what was lost', async () => {
  const origin = `http://127.0.0.1:${await freePort()}`;
  const { send, scheduler, until, errors } = notifierTo(origin);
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
  const { send, scheduler, until, errors, notifier, close } = notifierTo(hanging.origin);
  for (let i = 0; i < 10_002; i++) send({ key: `${i}` });
  send({}, healthy.origin);
  await Promise.all([hanging.until(8), until('delivered', 1)]);
  expect([hanging.received.length, notifier.counts.dropped]).toEqual([8, 2]);
  expect(errors[0]).toContain('was dropped: 10000 are waiting already');

  scheduler.advanceTo(10_000);
  await hanging.until(16);
  expect(errors[2]).toBe(`A webhook to ${hanging.origin} failed: no answer in 10000 ms.`);
  await close();
  expect(notifier.counts.dropped).toBe(10_002);
});

test('makes a last attempt when it closes', async () => {
  const receiver = await startReceiver((response, count) => response.writeHead(count === 1 ? 503 : 204).end());
  const { send, until, notifier } = notifierTo(receiver.origin);
  send();
  await until('failed', 1);
  send({ key: 'b' });
  await notifier.close();
  expect(notifier.counts).toEqual({ delivered: 2, failed: 1, dropped: 0 });
});

test('gives one id to a threshold of a period, in every process, and sends it once from each', async () => {
  const receiver = await startReceiver();
  const [first, second] = [notifierTo(receiver.origin), notifierTo(receiver.origin)];
  const others = [{ rule: 'b' }, { key: 'b' }, { name: 'b' }, { percent: 100 }, { limit: 20 }, { resetAt: 10 }];
  for (const changes of [{}, { used: 9 }, ...others]) first.send(changes);
  second.send({ used: 10 });
  await Promise.all([first.notifier.close(), second.notifier.close()]);
  expect([receiver.received.length, new Set(receiver.received.map(({ id }) => id)).size]).toEqual([8, 7]);
});
