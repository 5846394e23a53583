// The script's short and general paths, the order of calls, and long logs.
import { join } from 'node:path';
import fc from 'fast-check';
import { Redis } from 'ioredis';
import { afterAll, beforeAll, expect, it, onTestFinished, vi } from 'vitest';
import { builtRelease, RELEASES } from '../../scripts/release.js';
import { createLimiter, memoryStore, slidingLog } from '../../src/index.js';
import { StoreError } from '../../src/model/outcome.js';
import { Policy } from '../../src/model/policy.js';
import { adjustmentFor } from '../../src/model/ticket.js';
import { redisStore } from '../../src/stores/redis/index.js';
import { Stagger } from '../../src/stores/remote/stagger.js';
import { anyLimit, costFor, pauseFor } from '../support/arbitraries.js';
import { describeWith } from '../support/programs.js';
import { startRedis } from '../support/redis.js';
import { atOnce, figures } from './contract/calls.js';

const START = 1_800_000_000_000;
const PATIENT = { onStoreFailure: 'deny', timeoutMs: 30_000 };

describeWith(['redis-server'], 'the Redis script', () => {
  let redis;
  let client;
  let now;
  const clock = () => now;
  beforeAll(async () => {
    redis = await startRedis();
    client = new Redis(redis.url);
  });
  afterAll(() => {
    client.disconnect();
    return redis.stop();
  });

  const run = (store, operation, charges) =>
    new Promise((resolve, reject) =>
      store.run(operation, charges, (outcome) => (outcome instanceof StoreError ? reject : resolve)(outcome)),
    );

  it('stores the same bytes for short calls as its general path does, and decides as memory does', async () => {
    const anyLimits = fc.uniqueArray(anyLimit, { minLength: 1, maxLength: 3, selector: (limit) => limit.name });
    const scenario = fc.array(anyLimits, { minLength: 3, maxLength: 3 }).chain((plans) => {
      const call = fc.record({
        // Two plans share a record, and the third is another rule's.
        plans: fc.constantFrom([0], [0], [0], [0], [2], [0, 2], [2, 0], [1]),
        key: fc.constantFrom('a', 'b'),
        cost: fc.oneof(fc.constant(1), costFor(plans[0])),
      });
      const batch = fc.record({ pauseMs: pauseFor(plans[0]), calls: fc.array(call, { minLength: 1, maxLength: 6 }) });
      return fc.tuple(fc.constant(plans), fc.nat(3), fc.array(batch, { minLength: 6, maxLength: 12 }));
    });
    const [short, general] = ['short:', 'general:'].map((prefix) => redisStore({ url: redis.url, prefix, clock }));
    const events = [];
    const observer = { onEvent: (event) => events.push(event) };
    for (const store of [short, general]) store.observers.add(observer);
    // The general path takes over a batch at its first call that is not short.
    const opener = [{ policy: new Policy({ scope: 'opener', limits: [], ...PATIENT }), key: '', cost: 0 }];
    // Equal calls in a batch share one spare expiry, so the bytes match only if no batch is cut in two.
    const uncut = vi.spyOn(Stagger.prototype, 'isDue').mockReturnValue(false);
    onTestFinished(() => uncut.mockRestore());
    const stored = (prefix) => client.mgetBuffer(['api:a', 'api:b', 'other:a', 'other:b'].map((key) => prefix + key));

    await fc.assert(
      fc.asyncProperty(scenario, async ([plans, banChance, batches]) => {
        await client.flushall();
        now = START;
        const memory = memoryStore({ clock });
        const ban = banChance === 0 ? { after: 3, withinMs: 500, forMs: 40 } : undefined;
        const policies = plans.map(
          (limits, i) => new Policy({ scope: i < 2 ? 'api' : 'other', limits, ban, ...PATIENT }),
        );
        for (const { pauseMs, calls } of batches) {
          now += pauseMs;
          const chargesOf = ({ plans, key, cost }) => plans.map((plan) => ({ policy: policies[plan], key, cost }));
          const decide = (store) =>
            Promise.all(calls.map((call) => run(store, 'consume', chargesOf(call)).then(figures)));
          const opened = run(general, 'reset', opener);
          const [expected, ...decided] = await Promise.all([...[memory, short, general].map(decide), opened]);
          expect(decided.slice(0, 2)).toEqual([expected, expected]);
          expect(await stored('short:')).toEqual(await stored('general:'));
        }
      }),
      { seed: 20_261_229, numRuns: 150 },
    );
    expect(events).toEqual([]);
    await Promise.all([short.close(), general.close()]);
  });

  it('decides the calls on each key in order, also when Redis has lost the script', async () => {
    const store = redisStore({ url: redis.url, prefix: 'order:', clock });
    const call = fc.record({
      action: fc.constantFrom(...Array(12).fill('consume'), 'peek', 'reset', 'block', 'unblock'),
      key: fc.nat(3),
      cost: fc.integer({ min: 1, max: 9 }),
      turns: fc.constantFrom(...Array(20).fill(0), 1, 2),
    });
    await fc.assert(
      fc.asyncProperty(fc.array(call, { minLength: 200, maxLength: 400 }), fc.boolean(), async (calls, isLost) => {
        now = START;
        await client.flushall();
        const [remote, local] = [store, memoryStore({ clock })].map((store) =>
          createLimiter({ name: 'api', limits: '100000/h', store, ...PATIENT }),
        );
        await atOnce(4, (key) => remote.reset(`${key}`));
        if (isLost) await client.script('FLUSH');
        const answers = [[], []];
        for (const { action, key, cost, turns } of calls) {
          for (const [i, limiter] of [remote, local].entries()) {
            answers[i].push(limiter[action](`${key}`, cost).then((decision) => decision?.remaining));
          }
          for (let i = 0; i < turns; i++) await new Promise(setImmediate);
        }
        expect(await Promise.all(answers[0])).toEqual(await Promise.all(answers[1]));
      }),
      { seed: 20_261_229, numRuns: 30 },
    );
    await store.close();
  });

  /** A log with an entry of 2 units for each of `size` milliseconds, in Redis and in memory. */
  async function longLog(size, url = redis.url) {
    await client.flushall();
    const policy = new Policy({ scope: 'api', limits: [slidingLog({ limit: 2 * size, window: '1h' })], ...PATIENT });
    const stores = [redisStore({ url, clock }), memoryStore({ clock })];
    const tickets = [];
    const charged = [];
    for (now = START; now < START + size; now++) {
      const charges = [{ policy, key: 'a', cost: 2 }];
      tickets.push(stores[1].runSync('consume', charges).results[0].ticket);
      charged.push(run(stores[0], 'consume', charges));
    }
    await Promise.all(charged);
    const onBoth = async (act) => {
      const [got, expected] = await Promise.all(stores.map(async (store) => (await act(store)).map(figures)));
      expect(got).toEqual(expected);
      return got;
    };
    return {
      store: stores[0],
      /** Settles several charges in one batch. */
      settle: (settlements) =>
        onBoth((store) =>
          Promise.all(
            settlements.map(([i, cost]) => run(store, 'adjust', [adjustmentFor(tickets[i], policy, { cost })])),
          ),
        ),
      peek: (costs) =>
        onBoth((store) => Promise.all(costs.map((cost) => run(store, 'peek', [{ policy, key: 'a', cost }])))),
    };
  }

  /** How many entries an action pushes onto lists. */
  async function pushedDuring(action) {
    const monitor = await client.monitor();
    let pushed = 0;
    const ended = new Promise((resolve) =>
      monitor.on('monitor', (_time, [command, ...words]) => {
        if (/push/i.test(command)) pushed += words.length - 1;
        if (command === 'echo') resolve();
      }),
    );
    await action();
    await client.echo('end');
    await ended;
    monitor.disconnect();
    return pushed;
  }

  it('rewrites only the shorter side of a long log for a refund, and the release reads it', async () => {
    const log = await longLog(2000);
    const pushed = [];
    for (const settlements of [
      [[0, 0]],
      [[1, 1]],
      [[11, 0]],
      [[1989, 1]],
      [
        [1999, 0],
        [2, 0],
      ],
    ]) {
      pushed.push(await pushedDuring(() => log.settle(settlements)));
    }
    // Pushing at the front takes one entry more, which tries whether it is allowed.
    expect(pushed).toEqual([0, 0, 10 + 1, 11, 1 + 1]);

    const costs = [8, 9, 10, 11, 25, 26, 27, 3000, 3985, 4000];
    const expected = await log.peek(costs);
    const [released, { redisStore: releasedStore }] = await Promise.all(
      ['index.js', 'stores/redis/index.js'].map(
        (file) => import(join(builtRelease(RELEASES[0].commit), 'dist/esm', file)),
      ),
    );
    const store = releasedStore({ url: redis.url, clock });
    const limits = released.slidingLog({ limit: 4000, window: '1h' });
    const limiter = released.createLimiter({ name: 'api', limits, store, ...PATIENT });
    expect((await Promise.all(costs.map((cost) => limiter.peek('a', cost)))).map(figures)).toEqual(expected);
    await Promise.all([store.close(), log.store.close()]);
  });

  it.each(['+lpush', '-lpush'])('settles any charges of a long log as memory does, with %s', async (right) => {
    await client.acl('SETUSER', 'app', 'on', '>secret', '~*', '+@all', right);
    const log = await longLog(900, `redis://app:secret@127.0.0.1:${redis.port}`);
    const order = fc.sample(fc.shuffledSubarray([...Array(900).keys()], { minLength: 900 }), {
      seed: 7,
      numRuns: 1,
    })[0];
    for (let round = 0; round < 60; round++) {
      await log.settle(order.splice(0, 1 + (round % 7)).map((i) => [i, i % 4]));
      await log.peek([1, 100 + round, 500 + 7 * round, 1799]);
      now = round < 40 ? now + (round % 2) : START + 3_600_000 + 20 * (round - 40);
    }
    await log.store.close();
  });
});
