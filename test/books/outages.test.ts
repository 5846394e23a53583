// Grants, overrides and closed periods through a store that fails or forgets, on the injected clock.
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { calendarQuota, createLimiter } from '../../src/index.js';
import { SimulatedServer } from '../outage/simulated-store.js';
import { expectBalanced } from '../stores/contract/books-properties.js';
import { admitted, inTurn } from '../stores/contract/calls.js';

const MONTH_END = Date.UTC(2027, 1);

async function fleetOf(size, limit = 100, leftMs = 3_600_000) {
  const server = new SimulatedServer();
  server.time.now = MONTH_END - leftMs - 3000;
  const limits = calendarQuota({ limit, per: 'month' });
  const join = () => createLimiter({ name: 'api', limits, store: server.connect(), onEvent() {} });
  const limiters = Array.from({ length: size }, join);
  await Promise.all(limiters.map((limiter) => limiter.peek('warm')));
  await server.pass(3000);
  return {
    ...{ server, limiters, join },
    spread: async (calls) => admitted(await inTurn(calls, (i) => limiters[i % size].consume('a'))),
    history: async () => (await join().history('a')).map(({ limit, used, fromGrants }) => [limit, used, fromGrants]),
    async recover() {
      server.setAll('up');
      await server.pass(5000);
    },
  };
}

it('goes on from the grants and the override that it last saw, and writes back what it spent of them', async () => {
  const { server, limiters, spread, recover, history } = await fleetOf(1);
  await limiters[0].override('a', 200);
  await limiters[0].grant('a', 300, { id: 'pack' });
  expect(await spread(250)).toBe(250);
  server.setAll('down');
  expect(await limiters[0].consume('a')).toMatchObject({ source: 'fallback', limit: 200, remaining: 249 });
  expect(await spread(400)).toBe(249);
  await recover();
  expect(await history()).toEqual([[200, 500, 300]]);
});

it.each([
  ['keeps its data', false],
  ['comes back empty', true],
])('bills each side of a month end once, if the store is down across it and %s', async (_, isEmptied) => {
  const { server, limiters, spread, recover, history } = await fleetOf(2, 100, 10_000);
  await limiters[0].grant('a', 1000, { id: 'pack' });
  await spread(90);
  server.setAll('down');
  expect(await spread(30)).toBe(30);
  const decision = await limiters[0].consume('a', 20);
  await server.pass(20_000);
  await limiters[0].settle(decision, 5);
  await inTurn(7, () => limiters[0].consume('a'));
  if (isEmptied) server.restart();
  await recover();
  expect(await history()).toEqual([
    [100, 7, 0],
    [100, 125, 25],
  ]);
  await expectBalanced(limiters[1], 'a', { granted: 1000, admitted: 132 });
});

it('spends a grant that was live at the time, though it has expired when the store returns', async () => {
  const { server, limiters, spread, recover, history } = await fleetOf(1, 0);
  await limiters[0].grant('a', 50, { id: 'brief', for: '10s' });
  await spread(5);
  server.setAll('down');
  await spread(20);
  await server.pass(20_000);
  expect(await spread(1)).toBe(0);
  await recover();
  expect(await history()).toEqual([[0, 25, 25]]);
});

it('puts back grants, overrides and closed periods, and neither credits an id twice nor undoes a revoke', async () => {
  const { server, limiters, join, spread, recover, history } = await fleetOf(3, 100, 10_000);
  await limiters[0].grant('a', 500, { id: 'pack' });
  await limiters[1].grant('a', 70, { id: 'refunded' });
  await limiters[2].grant('idle', 9, { id: 'unused' });
  await spread(130);
  await server.pass(20_000);
  await limiters[0].override('a', 10);
  await spread(16);
  await limiters[1].revoke('a', 'refunded');
  server.restart();
  // The webhook comes again, to an instance that remembers nothing, before any other has put the record back.
  await join().grant('a', 500, { id: 'pack' });
  await recover();
  expect(await history()).toEqual([
    [10, 16, 6],
    [100, 130, 30],
  ]);
  expect(await join().usage('a')).toMatchObject([{ limit: 10, credit: 464 }]);
  expect(await join().usage('idle')).toMatchObject([{ credit: 9 }]);
  expect(await join().grant('a', 70, { id: 'refunded' })).toBe(false);
});

it('does not bring back what a reset or a flush has removed', async () => {
  const { server, limiters, spread, recover, join } = await fleetOf(2, 10);
  await limiters[0].grant('a', 50, { id: 'pack' });
  await spread(30);
  await limiters[1].reset('a');
  await server.pass(3000);
  server.restart();
  await recover();
  expect(await join().usage('a')).toMatchObject([{ used: 0, credit: 30 }]);
  await server.pass(15_000);
  server.records.clear();
  await server.pass(3000);
  server.restart();
  await recover();
  expect(await join().usage('a')).toMatchObject([{ used: 0, credit: 0 }]);
});

const anyStep = fc.record({
  action: fc.constantFrom(
    ...Array(8).fill('consume'),
    'settle',
    'settle',
    'grant',
    'grant',
    'revoke',
    'down',
    'up',
    'lose',
  ),
  instance: fc.nat(2),
  units: fc.integer({ min: 1, max: 20 }),
  pauseMs: fc.constantFrom(0, 1, 5, 300, 2000),
});

it('accounts for every unit, through outages and losses around a month end', async () => {
  for (const [run, steps] of fc
    .sample(fc.array(anyStep, { minLength: 80, maxLength: 80 }), { seed: 26, numRuns: 60 })
    .entries()) {
    const { server, limiters, join, recover } = await fleetOf(3, 40, 20_000);
    const told = { granted: 0, admitted: 0 };
    const unsettled = [];
    for (const { action, instance, units, pauseMs } of steps) {
      const limiter = limiters[instance];
      if (action === 'consume') {
        const decision = await limiter.consume('a', units);
        if (decision.allowed) unsettled.push([limiter, decision, units]);
        if (decision.allowed) told.admitted += units;
      } else if (action === 'settle' && unsettled.length > 0) {
        const [own, decision, charged] = unsettled.pop();
        await own.settle(decision, units - 1);
        told.admitted += units - 1 - charged;
      } else if (action === 'grant') {
        const options = { id: `${units}`, for: units % 3 ? undefined : '9s' };
        if (await limiter.grant('a', 3 * units, options).catch(() => false)) told.granted += 3 * units;
      } else if (action === 'revoke') await limiter.revoke('a', `${units}`).catch(() => {});
      else if (action === 'down' || action === 'up') server.setAll(action);
      else if (action === 'lose' && units < 6) {
        server.restart();
        await recover();
      }
      await server.pass(pauseMs);
    }
    await recover();
    await expectBalanced(join(), 'a', told).catch((error) => {
      throw Object.assign(error, { message: `Run ${run}: ${error.message}` });
    });
  }
}, 60_000);
