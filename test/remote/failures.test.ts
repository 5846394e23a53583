import { setImmediate as nextTurn, setTimeout as pause } from 'node:timers/promises';
import { expect, it, vi } from 'vitest';
import { ManualScheduler } from '../../src/common/scheduler.js';
import { consumeAll, fixedWindow } from '../../src/index.js';
import { admitted, atOnce, inTurn } from '../stores/contract/calls.js';
import { withoutPauses } from '../support/heartbeat.js';
import { eventually, freePort, freeze, startScript } from '../support/processes.js';
import { describeWith } from '../support/programs.js';
import { startCluster, startSentinel } from '../support/redis-groups.js';
import { forTest, PATIENT, SERVERS, watched } from './fixtures.js';
import { RECOVERY_MS } from './fleet.js';
import { startRelay } from './relay.js';

const holdEventLoop = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
const sources = (decisions) => [...new Set(decisions.map(({ source }) => source))];

for (const { name, program, scheme, startServer, open } of SERVERS) {
  const storeAt = (port) => forTest(open({ url: `${scheme}://127.0.0.1:${port}` }));

  describeWith([program], `${name}, when it fails`, () => {
    it('is stood in for as onStoreFailure says', async () => {
      const store = storeAt(await freePort());
      const [local, allow, deny] = ['local', 'allow', 'deny'].map(
        (onStoreFailure) => watched(store, { name: onStoreFailure, capacity: 3, onStoreFailure }).limiter,
      );
      const results = async (limiter) =>
        (await inTurn(4, () => limiter.consume('a'))).map(({ source, reason }) => `${source} ${reason ?? 'allowed'}`);
      expect(await results(local)).toEqual([...Array(3).fill('fallback allowed'), 'fallback limit']);
      expect(await results(allow)).toEqual(Array(4).fill('fallback allowed'));
      expect(await results(deny)).toEqual(Array(4).fill('fallback unavailable'));
      expect((await consumeAll([allow, deny].map((limiter) => ({ limiter, key: 'b' })))).reason).toBe('unavailable');
      await expect(local.reset('a')).rejects.toThrow(/127\.0\.0\.1:\d+: connect ECONNREFUSED/);
    });

    it('is used once it comes up, gets the calls that it missed, and each change is told once', async () => {
      const port = await freePort();
      const { limiter, changes, used } = watched(storeAt(port), { timeoutMs: 1000 });
      for (const outage of [1, 2]) {
        expect(sources(await atOnce(50, () => limiter.consume('a')))).toEqual(['fallback']);
        await eventually(async () => (await limiter.peek('a')) && changes().at(-1) === 'store-down');
        const server = forTest(await startServer([], port));
        await eventually(() => changes().filter((type) => type === 'store-up').length === outage, RECOVERY_MS);
        expect(await used('a')).toBe(50 * outage);
        await server.stop();
      }
      expect(changes()).toEqual(['store-down', 'store-up', 'store-down', 'store-up', 'store-lost']);
    });

    it('decides the call after a restart on the count that it had', async () => {
      const server = forTest(await startServer());
      const { limiter, changes } = watched(storeAt(server.port), PATIENT);
      await limiter.consume('a');
      await server.stop();
      forTest(await startServer([], server.port));
      expect(await limiter.consume('a')).toMatchObject({ source: 'store', remaining: 98 });
      expect(changes().filter((type) => type === 'store-lost')).toHaveLength(1);
    });

    it('keeps only a few calls waiting while it is frozen, and drops the queue behind them', async () => {
      withoutPauses();
      const server = forTest(await startServer());
      const { limiter, events, used } = watched(storeAt(server.port), { capacity: 10_000 });
      await used('a');
      await freeze(server);
      expect(sources(await atOnce(10_000, () => limiter.consume('a')))).toEqual(['fallback']);
      expect(events.at(-1).type).toBe('store-down');
      expect(events.at(-1).error.message).toMatch(/no reply within 250 ms/);
      expect(await Promise.race([limiter.consume('b'), Promise.resolve().then(() => 'waited')])).not.toBe('waited');
      server.child.kill('SIGCONT');
      // Redis still runs what was written, and that is not charged again.
      expect(await used('a')).toBe(10_000);
    });

    it('holds no call behind a more patient heartbeat after a pause', async () => {
      const server = forTest(await startServer());
      const store = Object.assign(storeAt(server.port), { scheduler: new ManualScheduler() });
      const [patient, hasty] = [watched(store, PATIENT), watched(store, { timeoutMs: 50 })];
      withoutPauses();
      await patient.limiter.consume('warm');
      await freeze(server);
      store.scheduler.runNext();
      await nextTurn();
      vi.setSystemTime(Date.now() + 2000);
      expect(await hasty.limiter.consume('b')).toMatchObject({ allowed: true, source: 'fallback' });
      server.child.kill('SIGCONT');
    });

    it('gives each call its own deadline', async () => {
      withoutPauses();
      const server = forTest(await startServer());
      const store = storeAt(server.port);
      const [patient, hasty] = [watched(store, PATIENT), watched(store, { timeoutMs: 50 })];
      await patient.limiter.consume('warm');
      await freeze(server);
      const slow = patient.limiter.consume('a');
      expect((await hasty.limiter.consume('b')).source).toBe('fallback');
      server.child.kill('SIGCONT');
      expect(await slow).toMatchObject({ source: 'store', remaining: 99 });
      expect(await patient.used('b')).toBe(1);
    });

    it('has a half-open socket replaced after a single call', async () => {
      const relay = forTest(await startRelay(forTest(await startServer()).port));
      const { limiter, changes, used } = watched(storeAt(relay.port), { timeoutMs: 1000 });
      await used('a');
      relay.silenceAt('api:a');
      expect((await limiter.consume('a')).source).toBe('fallback');
      await eventually(
        () => relay.silent === 0 && relay.connections > 1 && changes().at(-1) !== 'store-down',
        RECOVERY_MS,
      );
      expect(await limiter.consume('a')).toMatchObject({ source: 'store', remaining: 98 });
    });
  });

  describeWith([program], `${name}, when this process is the slow one`, () => {
    it('has no outage while the event loop is held past the timeout', async () => {
      const { limiter, events } = watched(storeAt(forTest(await startServer()).port));
      const decisions = [];
      // The first call also has to connect and to load the script.
      for (const delayMs of [0, 0, 1]) {
        const calls = atOnce(70, (i) => limiter.consume(`${i}`));
        if (delayMs) await pause(delayMs);
        holdEventLoop(delayMs ? 400 : 1100);
        decisions.push(...(await calls));
      }
      expect([sources(decisions), events]).toEqual([['store'], []]);
    });

    it('decides a burst of 200,000 calls exactly', async () => {
      const { limiter, events } = watched(storeAt(forTest(await startServer()).port), {
        capacity: 1500,
        timeoutMs: 1000,
      });
      const decisions = await atOnce(200_000, (i) => limiter.consume(`${i % 100}`));
      expect([sources(decisions), events]).toEqual([['store'], []]);
      expect(admitted(decisions.slice(0, 150_000))).toBe(150_000);
      expect(admitted(decisions)).toBe(150_000);
    });
  });

  describeWith([program], `${name}, when the store is closed`, () => {
    it.each(['up', 'down', 'frozen'])('lets a script end by itself while the server is %s', async (state) => {
      const server = forTest(await startServer());
      if (state === 'down') await server.stop();
      if (state === 'frozen') await freeze(server);
      const options = JSON.stringify({ url: server.url });
      const script = forTest(startScript('test/remote/short-script.ts', [options, state === 'up' ? '20000' : '50']));
      expect(await script.exited).toBe(0);
      expect(JSON.parse(script.output())).toEqual({ source: state === 'up' ? 'store' : 'fallback', holding: [] });
    });

    it('finishes the calls under way, and refers later ones to onStoreFailure', async () => {
      const store = storeAt(forTest(await startServer()).port);
      const { limiter } = watched(store, PATIENT);
      const calls = [limiter.consume('a'), consumeAll(['b', 'c', 'd'].map((key) => ({ limiter, key })))];
      const closing = store.close();
      expect((await limiter.consume('a')).source).toBe('fallback');
      await closing;
      expect(sources(await Promise.all(calls))).toEqual(['store']);
    });
  });
}

describeWith(['redis-server'], 'a closed store', () => {
  it('leaves no connection to a Sentinel or to a Cluster’s nodes', async () => {
    const [group, cluster] = (await Promise.all([startSentinel('a', 'b'), startCluster()])).map(forTest);
    for (const options of [{ sentinel: { name: 'main', urls: group.url } }, { cluster: cluster.urls }]) {
      const script = forTest(startScript('test/remote/short-script.ts', [JSON.stringify(options), '20000']));
      expect(await script.exited).toBe(0);
      expect(JSON.parse(script.output())).toEqual({ source: 'store', holding: [] });
    }
  });
});

describeWith(['redis-server'], 'a full queue', () => {
  it('refuses the overflow as overloaded, even where failures are allowed', async () => {
    const [{ startServer, open }] = SERVERS;
    const store = forTest(open({ url: forTest(await startServer()).url, clock: () => 1e12 }));
    const limits = fixedWindow({ limit: 1e6, window: '300d' });
    const { limiter, events } = watched(store, { ...PATIENT, limits, onStoreFailure: 'allow' });
    // The store has yet to connect, so every call joins the queue.
    const decisions = await atOnce(500_010, () => limiter.consume('a'));
    expect(admitted(decisions)).toBe(500_000);
    expect(decisions.slice(500_000).map(({ reason }) => reason)).toEqual(Array(10).fill('overloaded'));
    expect(await limiter.consume('a')).toMatchObject({ source: 'store', remaining: 499_999 });
    expect(events).toEqual([]);
  });
});
