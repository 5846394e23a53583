// Two gateways with default settings, a monthly budget, and a Redis that dies.
import { expect, it } from 'vitest';
import { startTeam } from '../costs/setup.js';
import { forTest } from '../remote/fixtures.js';
import { inTurn } from '../stores/contract/calls.js';
import { eventually } from '../support/processes.js';
import { describeWith } from '../support/programs.js';
import { startRedis } from '../support/redis.js';

const DOLLAR = 1_000_000;
const RULES = `
  - name: budget
    cost: { prices: { "large-*": { input: 0, output: 1000 } } }
    limits: { algorithm: calendar-quota, limit: 30, per: month }`;
/** It may cost a dollar, and does. */
const CALL = { model: 'large-1', max_tokens: 1000, messages: [{ role: 'user', content: 'Hi' }] };

describeWith(['redis-server'], 'a budget of $30', () => {
  it('ends at $30, though Redis is down at $29 and comes back empty', async () => {
    const redis = forTest(await startRedis());
    const settings = { rules: RULES, redis, prefix: 'team:', storeTimeout: '1s' };
    const teams = [await startTeam(settings), await startTeam(settings)];
    for (const { provider } of teams) provider.usage = { input: 1, cached: 0, written: 0, output: 1000 };
    const statuses = async (calls) => (await inTurn(calls, (i) => teams[i % 2].post(CALL))).map(({ status }) => status);
    expect(await statuses(29)).toEqual(Array(29).fill(200));

    await redis.stop();
    expect(await statuses(4)).toEqual(Array(4).fill(503));
    forTest(await startRedis([], redis.port));
    await eventually(() => teams.every(({ logs }) => logs.some(({ msg }) => msg === 'store lost counts')));
    expect(await statuses(4)).toEqual([200, 429, 429, 429]);
    expect(await teams[0].used()).toEqual({ budget: 30 * DOLLAR });
  });
});
