import { afterAll, beforeAll, expect, it } from 'vitest';
import { describeWith } from '../support/programs.js';
import { startRedis } from '../support/redis.js';
import { startService } from '../support/service.js';

const twice = [
  { rule: 'a', key: 'k' },
  { rule: 'a', key: 'k' },
];

/** A list that names one count twice is one refusal toward a ban, and no trouble to the calls beside it. */
async function expectOneStrikeEach(store) {
  const { runtime, check, warnings } = await startService(`
service: { listen: 0 }
store: ${store}
storeTimeout: 10s
rules:
  - { name: a, limits: [2/h, 2/d], ban: { after: 4, within: 1h, for: 1h } }
  - { name: b, limits: 100/h }`);
  const { engine } = runtime.rules;
  const neighbour = runtime.rules.chargeFor(runtime.rules.rule('b'), { key: 'n' });
  const [batches, neighbours] = [[], []];
  const observer = { onBatch: ({ size }) => batches.push(size) };
  engine.store.observers.add(observer);
  // Sent in the same tick as the list, and behind another call, so that they share a batch.
  const consume = engine.consume.bind(engine);
  engine.consume = (charges) => {
    neighbours.push(consume([neighbour]), consume([neighbour]));
    const decision = consume(charges);
    neighbours.push(consume([neighbour]));
    return decision;
  };

  const answers = [];
  while (answers.length < 6) answers.push(await check(twice));
  expect(answers.map(({ reason }) => reason)).toEqual([undefined, 'limit', 'limit', 'limit', 'blocked', 'blocked']);
  const others = (await Promise.all(neighbours)).map(({ source, remaining }) => [source, remaining]);
  expect(others).toEqual(Array.from({ length: 18 }, (_, i) => ['store', 99 - i]));
  expect(warnings()).toEqual(['client banned']);
  return batches;
}

it('a repeated check strikes once, in memory', async () => {
  await expectOneStrikeEach('memory');
});

describeWith(['redis-server'], 'on Redis', () => {
  let redis;
  beforeAll(async () => {
    redis = await startRedis();
  });
  afterAll(() => redis.stop());

  it('a repeated check strikes once, and its batch succeeds', async () => {
    expect(Math.max(...(await expectOneStrikeEach(redis.url)))).toBeGreaterThan(1);
  });
});
