// What the engine does through an outage, on the injected clock.
import { describe, expect, it, vi } from 'vitest';
import { MAX_WAITING } from '../../src/engine/outage/arrears.js';
import { MAX_SIGHTINGS } from '../../src/engine/outage/sightings.js';
import { calendarQuota, concurrency, createLimiter, fixedWindow, tokenBucket } from '../../src/index.js';
import { admitted, atOnce, inTurn } from '../stores/contract/calls.js';
import { SimulatedServer, settled } from './simulated-store.js';
import { simulateAll } from './simulation.js';

const QUOTA = calendarQuota({ limit: 1000, per: 'month' });

async function fleetOf(size, options = {}, server = new SimulatedServer()) {
  const events = [];
  const join = () =>
    createLimiter({
      name: 'api',
      limits: QUOTA,
      store: server.connect(),
      onEvent: (event) => events.push(event),
      ...options,
    });
  const limiters = Array.from({ length: size }, join);
  await Promise.all(limiters.map((limiter) => limiter.peek('warm')));
  await server.pass(3000);
  return {
    ...{ server, limiters, events, join },
    types: () => events.map(({ type }) => type),
    used: async (key = 'a') => (await join().usage(key))[0].used,
    spread: async (calls, key = 'a') => admitted(await inTurn(calls, (i) => limiters[i % size].consume(key))),
    async recover() {
      server.setAll('up');
      await server.pass(5000);
    },
  };
}

describe('while the store is down', () => {
  it('a fleet shares what comes back to a bucket', async () => {
    const { server, spread } = await fleetOf(4, { limits: tokenBucket({ capacity: 100, refill: '10/s' }) });
    expect(await spread(200)).toBe(100);
    server.setAll('down');
    let total = 0;
    for (let second = 0; second < 20; second++) {
      await server.pass(1000);
      total += await spread(100);
    }
    expect(total).toBeGreaterThanOrEqual(160);
    expect(total).toBeLessThan(220);
  });

  it('a client that has moved from instance to instance gets little more than it has left', async () => {
    const { server, limiters, spread } = await fleetOf(16);
    for (const limiter of limiters) await inTurn(30, () => limiter.consume('a'));
    await server.pass(4000);
    server.setAll('down');
    expect(await spread(16_000)).toBeLessThan(520 + 150);
  });

  it('slots are shared, written when it returns, and freed there', async () => {
    const { server, limiters, recover, used } = await fleetOf(2, { limits: concurrency({ limit: 10 }) });
    const early = await limiters[0].consume('b');
    server.setAll('down');
    const held = (await inTurn(20, () => limiters[0].consume('a'))).filter(({ allowed }) => allowed);
    await Promise.all([held.pop(), early].map((decision) => limiters[0].release(decision)));
    await recover();
    expect([held.length, await used(), await used('b')]).toEqual([4, 4, 0]);
    await Promise.all(held.map((decision) => limiters[0].release(decision)));
    expect(await used()).toBe(0);
  });

  it('a limiter with no onEvent warns once', () => {
    const warn = vi.spyOn(console, 'warn').mockImplementation(() => {});
    const { observers } = new SimulatedServer().connect();
    for (const type of ['store-down', 'store-up', 'store-down']) observers.event({ type, error: new Error('refused') });
    expect(warn.mock.calls).toEqual([[expect.stringMatching(/^sluicegate: store-down: refused/)]]);
    warn.mockRestore();
  });
});

describe('when the store returns', () => {
  it('what was admitted under allow is written, as a debt', async () => {
    const { server, spread, recover, used } = await fleetOf(2, { onStoreFailure: 'allow' });
    server.setAll('down');
    expect(await spread(1500)).toBe(1500);
    await recover();
    expect(await used()).toBe(1500);
  });

  it('nothing is charged to a later window', async () => {
    const { server, spread, recover, used } = await fleetOf(1, { limits: fixedWindow({ limit: 100, window: '1m' }) });
    await spread(30);
    server.setAll('down');
    server.restart();
    await Promise.all([spread(20), spread(9, 'b')]);
    await server.pass(60_000);
    await spread(7);
    await recover();
    expect([await used(), await used('b')]).toEqual([7, 0]);
  });

  it.each(['down', 'deaf', 'paused'])('settlements that were made while it was %s are applied once', async (state) => {
    const { server, limiters, recover, used } = await fleetOf(1);
    const streams = await inTurn(26, () => limiters[0].consume('a', 30));
    server.setAll(state);
    const settling = Promise.all(streams.map((decision, i) => limiters[0].settle(decision, i < 25 ? 2 : 40)));
    await server.pass(1000);
    await settling;
    expect(limiters[0].engine.waitingWrites).toBe(26);
    await recover();
    expect([await used(), limiters[0].engine.waitingWrites]).toEqual([90, 0]);
  });

  it('a call that was admitted meanwhile can still be settled', async () => {
    const { server, limiters, recover, used } = await fleetOf(1);
    server.setAll('down');
    const [first, second] = await inTurn(2, () => limiters[0].consume('a', 100));
    await limiters[0].settle(first, 10);
    await recover();
    await limiters[0].settle(second, 20);
    expect(await used()).toBe(30);
  });

  it('thresholds that were crossed meanwhile are reported', async () => {
    const crossed = [];
    const { server, spread, recover } = await fleetOf(1, { onThreshold: ({ percent }) => crossed.push(percent) });
    server.setAll('down');
    await spread(900);
    await recover();
    expect(crossed).toEqual([80]);
  });
});

describe('a store that has lost counts', () => {
  it('gets them back beside the charges of an instance that never saw them, twice in a row', async () => {
    const { server, spread, join, recover, used, types } = await fleetOf(3);
    for (const round of [1, 2]) {
      await spread(100);
      await server.pass(1);
      server.restart();
      await join().consume('a', 5);
      await recover();
      expect(await used()).toBe(105 * round);
    }
    expect(new Set(types())).toEqual(new Set(['store-lost']));
  });

  it.each(['empty', 'older'])(
    'gets them back from an instance that was away until it came back %s again',
    async (how) => {
      const { server, limiters, recover, used } = await fleetOf(2);
      const [present, away] = limiters;
      await present.consume('a', 50);
      await server.pass(1);
      await away.consume('a', 10);
      server.connections[1].set('down');
      await server.pass(1);
      server.restart();
      await present.consume('a', 5);
      const snapshot = server.snapshot();
      await server.pass(1);
      await present.consume('a', 2);
      server.connections[0].set('down');
      await server.pass(1);
      server.restart(how === 'older' ? snapshot : undefined);
      server.connections[1].set('up');
      await away.consume('a', 100);
      await recover();
      expect(await used()).toBe(167);
    },
  );

  it.each([0, 1])(
    'gets a refund once whose reply was lost, though another saw it (%i is back first)',
    async (first) => {
      const { server, limiters, recover, used } = await fleetOf(2);
      const decision = await limiters[0].consume('a', 50);
      server.connections[0].set('deaf');
      const settling = limiters[0].settle(decision, 40);
      await limiters[1].consume('a', 1);
      server.connections[0].set('down');
      await server.pass(300);
      await settling;
      server.setAll('down');
      server.restart();
      server.connections[first].set('up');
      await server.pass(1000);
      await recover();
      expect(await used()).toBe(41);
    },
  );

  it('gets back a charge that followed a settlement in one batch', async () => {
    const { server, limiters, recover, used } = await fleetOf(1);
    const decision = await limiters[0].consume('a', 50);
    server.setAll('paused');
    const batch = [limiters[0].settle(decision, 40), settled().then(() => limiters[0].consume('a', 8))];
    await settled();
    await settled();
    server.setAll('up');
    await Promise.all(batch);
    await server.pass(1);
    server.restart();
    await recover();
    expect(await used()).toBe(48);
  });

  it.each([true, false])(
    'gets back a charge whose reply a refund made look like a loss (run id: %s)',
    async (hasRunId) => {
      const { server, limiters, recover, used } = await fleetOf(2, {}, new SimulatedServer(hasRunId));
      const refunded = await limiters[1].consume('a', 50);
      await limiters[0].consume('a', 100);
      await limiters[1].settle(refunded, 10);
      const [connection] = server.connections;
      connection.set('paused');
      const unanswered = limiters[0].peek('b');
      await server.pass(200);
      const slow = limiters[0].consume('a', 7);
      await server.pass(100);
      connection.set('up');
      expect([(await unanswered).source, (await slow).source]).toEqual(['fallback', 'store']);
      await settled();
      server.setAll('down');
      server.restart();
      await recover();
      expect(await used()).toBe(117);
    },
  );

  it('gets back a refund that had emptied the count', async () => {
    const { server, limiters, recover, used } = await fleetOf(1);
    const decision = await limiters[0].consume('a', 4);
    const snapshot = server.snapshot();
    await limiters[0].settle(decision, 0);
    server.restart(snapshot);
    await recover();
    expect(await used()).toBe(0);
  });

  it('gets other limits back at least as full', async () => {
    const { server, spread, recover, used } = await fleetOf(4, { limits: '100/h' });
    await spread(60);
    server.setAll('down');
    server.restart();
    const during = await spread(20);
    await recover();
    expect(await used()).toBe(60 + during);
  });

  it('does not get back what an instance that has since gone reset or unblocked', async () => {
    const { server, limiters, spread, join, recover, used } = await fleetOf(2);
    await limiters[0].block('b', '1h');
    await Promise.all([spread(100), spread(2, 'b')]);
    const command = join();
    await Promise.all([command.reset('a'), command.unblock('b')]);
    await command.engine.store.close();
    await server.pass(2000);
    server.restart();
    await recover();
    expect([await used(), (await join().consume('b')).allowed]).toEqual([0, true]);
  });

  it('does not get back what was reset a moment before', async () => {
    const { server, limiters, spread, recover, used } = await fleetOf(2);
    await spread(100);
    await limiters[0].reset('a');
    server.restart();
    await recover();
    expect(await used()).toBe(0);
  });

  it.each([true, false])('does not get back what another instance cleared (run id: %s)', async (hasRunId) => {
    const { server, spread, join, recover, used, types } = await fleetOf(2, {}, new SimulatedServer(hasRunId));
    await spread(100);
    await join().engine.store.clear();
    await server.pass(2000);
    expect([await used(), types()]).toEqual([0, []]);
    await spread(3);
    server.restart();
    await recover();
    expect(await used()).toBe(3);
  });

  it('is reported for a record that has gone, which may have been deleted on purpose, and not for a reset', async () => {
    const { server, spread, join, used, types } = await fleetOf(1);
    await Promise.all([spread(100), spread(100, 'b')]);
    await join().reset('b');
    await spread(1, 'b');
    await server.pass(3000);
    expect(types()).toEqual([]);
    server.records.delete('api:a');
    await spread(1);
    await server.pass(3000);
    expect([await used(), types()]).toEqual([1, ['store-lost']]);
  });
});

describe('the bounds', () => {
  it('closing writes what it can, and else says what was dropped', async () => {
    const { server, limiters, spread, used, events } = await fleetOf(2);
    server.setAll('down');
    await spread(20);
    server.connections[0].set('up');
    await Promise.all(limiters.map(({ engine }) => engine.store.close()));
    expect([await used(), events]).toMatchObject([10, [{ type: 'store-dropped', writes: 1, units: 10 }]]);
  });

  it('past the most records that may wait, calls are still limited, and an event says what was dropped', async () => {
    const { server, limiters, spread, events } = await fleetOf(1, { limits: fixedWindow({ limit: 3, window: '1h' }) });
    server.setAll('down');
    await atOnce(MAX_WAITING + 1, (i) => limiters[0].consume(`${i}`));
    expect(await spread(10)).toBe(3);
    await server.pass(1000);
    expect(events).toMatchObject([{ type: 'store-dropped', writes: 3, units: 3 }]);
  });

  it('a flood of short-lived records does not push out a quota', async () => {
    const { server, limiters, spread } = await fleetOf(1);
    await spread(1000);
    const flooded = createLimiter({ name: 'flood', limits: '5/min', store: limiters[0].engine.store });
    for (let i = 0; i <= MAX_SIGHTINGS; i++) flooded.peek(`${i}`);
    await server.pass(2000);
    server.setAll('down');
    expect(await limiters[0].consume('a', 2)).toMatchObject({ allowed: false, source: 'fallback' });
  });
});

it('over 500 seeded schedules, the overshoot is under one limit and the store ends with what was admitted', async () => {
  const { examples, worst, knowable } = await simulateAll(1, 500);
  expect(examples).toEqual([]);
  expect(worst.overshoot, worst.story).toBeLessThan(1);
  expect(knowable).toBeGreaterThan(380);
});
