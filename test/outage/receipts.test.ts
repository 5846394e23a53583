// A receipt that is settled during an outage, and then sent again.
import { expect, it } from 'vitest';
import { Engine } from '../../src/engine/engine.js';
import { OneTimeKeys } from '../../src/engine/one-time-keys.js';
import { forTest } from '../remote/fixtures.js';
import { RECOVERY_MS } from '../remote/fleet.js';
import { eventually, freeze } from '../support/processes.js';
import { describeWith } from '../support/programs.js';
import { startRedis } from '../support/redis.js';
import { startService } from '../support/service.js';
import { SimulatedServer } from './simulated-store.js';

const CASES = ['down', 'deaf', 'paused'].flatMap((state) => [0, 1].map((again) => [state, again] as const));

it.each(CASES)('a key is redeemed once if the store is %s, and instance %i is asked again', async (state, again) => {
  const server = new SimulatedServer();
  const keys = [0, 1].map(() => new OneTimeKeys(Engine.of(server.connect()), 'keys', 250));
  let redeemed = 0;
  const redeem = async (instance) => {
    if ((await keys[instance].redeem('a', () => redeemed++)) === true) redeemed++;
  };
  await keys[0].issue('a', 3_600_000);
  server.connections[0].set(state);
  const attempts = [redeem(0), redeem(again)];
  await server.pass(1000);
  server.setAll('up');
  await server.pass(5000);
  await Promise.all([...attempts, redeem(again)]);
  expect([redeemed, server.records.has('keys:a')]).toEqual([1, false]);
});

describeWith(['redis-server'], '/v1/settle', () => {
  it('answers 503 while Redis is frozen, and settles once, whether or not it is asked again', async () => {
    const redis = forTest(await startRedis());
    const rules = `
store: ${redis.url}
storeTimeout: 1s
service: { listen: 0 }
rules: [{ name: api, limits: { algorithm: calendar-quota, limit: 1000, per: month } }]`;
    const services = [await startService(rules), await startService(rules)];
    const call = { rule: 'api', key: 'a' };
    const reserve = async () => (await services[0].check({ ...call, cost: 100, receipt: true })).receipt;
    const [left, repeated] = [await reserve(), await reserve()];
    const used = async () => (await services[1].send('/v1/usage', call)).body[0]?.used;

    await freeze(redis);
    const answers = await Promise.all([
      services[0].settle({ receipt: left, cost: 99 }),
      ...[0, 0, 1].map((i) => services[i].settle({ receipt: repeated, cost: 90 })),
    ]);
    redis.child.kill('SIGCONT');
    expect(answers.map(({ status }) => status)).toEqual([503, 503, 503, 503]);
    expect(answers[0].body.detail).toContain('This instance will settle the receipt');
    await eventually(async () => (await used()) === 189, 2 * RECOVERY_MS);
    const last = await Promise.all(services.map((service) => service.settle({ receipt: repeated, cost: 90 })));
    expect([last.map(({ status }) => status).sort(), await used()]).toEqual([[200, 409], 189]);
  });
});
