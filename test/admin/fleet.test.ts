// Every instance tells the same truth: `one` takes the requests, and `other` or the command is asked.
import { text } from 'node:stream/consumers';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { startEndpoint } from '../clients/setup.js';
import { startWatchedGateway } from '../support/admin.js';
import { startPair } from '../support/pair.js';
import { scratchFolder, startCli } from '../support/processes.js';
import { describeWith } from '../support/programs.js';
import { startRedis } from '../support/redis.js';
import { containing } from './page.js';

const [HOUR_MS, DAY_MS] = [3_600_000, 86_400_000];
const ADA = { 'x-id': 'ada' };
const quota = (limit, more = '') => `{ algorithm: calendar-quota, name: calls, limit: ${limit}, per: month, ${more} }`;
const PLANS = `
service: { listen: 0 }
rules: [{ name: api, cost: 100, limits: ${quota(1000)}, overrides: [{ tier: pro, limits: ${quota(50_000)} }] }]`;
const LOGIN = `
rules:
  - { name: login, match: { path: /login }, by: [ip, query:user], limits: 1/h, ban: { after: 1, within: 1h, for: 24h } }`;
const BANS = 'rules: [{ name: api, limits: 1/m, ban: { after: 1, within: 1h, for: 1h } }]';
const FROM = { 'x-forwarded-for': '203.0.113.7' };

async function run(...args) {
  const command = startCli(args);
  const [stdout, stderr] = await Promise.all([text(command.child.stdout), text(command.child.stderr)]);
  return { code: await command.exited, stdout, stderr };
}

describeWith(['redis-server'], 'two instances on Redis', () => {
  let redis;
  let prefixes = 0;
  beforeAll(async () => {
    redis = await startRedis();
  });
  afterAll(() => redis.stop());
  // The command reads the real clock.
  const pair = (rules, options = {}) =>
    startPair(rules, { store: { url: redis.url, prefix: `${prefixes++}:` }, now: Date.now(), ...options });

  describe.each(['a header', 'a lookup'])('with a plan from %s', (source) => {
    async function afterUse() {
      const limits = { api: { algorithm: 'calendar-quota', name: 'calls', limit: 50_000, per: 'month' } };
      const endpoint = await startEndpoint({ 'key-1': { id: 'ada', limits } });
      const fleet = await pair(PLANS, source === 'a lookup' ? { clients: endpoint.setting } : {});
      await fleet.one.send(12, source === 'a lookup' ? { 'x-api-key': 'key-1' } : { ...ADA, 'x-tier': 'pro' });
      return fleet;
    }

    it('give the limit that was enforced, in every format', async () => {
      const { other } = await afterUse();
      const row = { used: 1200, limit: 50_000 };
      const { body } = await other.call('/api/client?client=ada');
      expect(body).toMatchObject({ usage: [row], history: [{ ...row, overage: 0 }], isRefused: false });
      expect(body.rules[0].limits).toMatchObject([{ limit: 50_000, remaining: 48_800 }]);
      const asked = await fetch(`${other.url('service')}/v1/usage`, {
        method: 'POST',
        body: '{"rule":"api","key":"ada"}',
      });
      expect(await asked.json()).toMatchObject([row]);
      expect((await other.call('/api/usage')).body).toMatchObject([row]);
      expect((await run('usage', other.file, '--csv')).stdout).toContain('\napi,client:ada,calls,1200,50000,');
    });

    it('say what a reset cleared', async () => {
      const { one, other } = await afterUse();
      expect((await other.call('/api/client/reset', { client: 'ada' })).body).toMatchObject({
        hasEffect: true,
        message: 'Cleared the counts and blocks of client:ada under api. That was 1,200 of calls (api).',
      });
      expect(other.logs.find(({ msg }) => msg === 'client reset').cleared).toMatchObject([
        { name: 'calls', used: 1200 },
      ]);
      expect((await one.call('/api/client?client=ada')).body.usage).toMatchObject([{ used: 0 }]);
    });
  });

  it('say so, in every format, where the limit cannot be known', async () => {
    const { one, other } = await pair(`
service: { listen: 0 }
rules: [{ name: api, limits: 2/h, overrides: [{ tier: pro, limits: 50/h }] }]`);
    await one.send(3, { ...ADA, 'x-tier': 'pro' });
    const assumed = [{ used: 3, isPlanAssumed: true }];
    expect((await other.call('/api/client?client=ada')).body).toMatchObject({
      usage: assumed,
      summary: containing('unless its own plan, which is not known here, allows more'),
    });
    const { usage, summary } = (await one.call('/api/client?client=ada')).body;
    expect([usage[0].limit, usage[0].isPlanAssumed, summary]).toEqual([
      50,
      undefined,
      'client:ada is not refused now.',
    ]);
    expect((await other.call('/api/usage')).body).toMatchObject(assumed);
    const asked = await fetch(`${other.url('service')}/v1/usage`, {
      method: 'POST',
      body: '{"rule":"api","key":"ada"}',
    });
    expect(await asked.json()).toMatchObject(assumed);
    const [csv, json] = await Promise.all(['--csv', '--json'].map((format) => run('usage', other.file, format)));
    expect(csv.stdout).toContain(',3,unknown,');
    expect(JSON.parse(json.stdout)).toMatchObject(assumed);
  });

  it.each(['another instance', 'a reload'])('show and lift a ban of an address and a user, after %s', async (way) => {
    const { one, other, time, text } = await pair(LOGIN);
    expect(await one.send(2, FROM, '/login?user=ada')).toEqual([200, 429]);
    const asked = way === 'a reload' ? one : other;
    await asked.reload(text);
    const [key, until] = ['ip:203.0.113.7 query:user=ada', time.now + DAY_MS];
    expect((await asked.call('/api/client?client=203.0.113.7')).body).toMatchObject({
      isRefused: true,
      summary: containing('because it is banned'),
      rules: [{ key, blocked: true, block: { until, cause: 'ban' } }],
    });
    expect((await asked.call('/api/blocked')).body).toEqual([{ rule: 'login', key, until, cause: 'ban' }]);
    expect((await asked.call('/api/client/unblock', { client: '203.0.113.7' })).body).toMatchObject({
      hasEffect: true,
      message: 'Lifted the block of ip:203.0.113.7 under login.',
    });
    time.now += 2 * HOUR_MS;
    expect(await one.send(1, FROM, '/login?user=ada')).toEqual([200]);
  });

  it('say that a block of an address does not hold under that rule', async () => {
    const { one, other, text } = await pair(LOGIN);
    await one.send(1, FROM, '/login?user=ada');
    const block = async (gateway, client) => (await gateway.call('/api/client/block', { client, duration: '1h' })).body;
    const caveat = 'A block of ip:203.0.113.7 does not refuse it under login (by ip, query:user)';
    for (const gateway of [one, other]) {
      expect(await block(gateway, '203.0.113.7')).toMatchObject({
        hasEffect: false,
        message: containing(`Did not block ip:203.0.113.7. ${caveat}`),
      });
    }
    expect(await block(other, 'ip:203.0.113.7 query:user=eve')).toMatchObject({
      hasEffect: true,
      warnings: expect.not.arrayContaining([containing('does not refuse')]),
    });
    expect([await one.send(1, FROM, '/login?user=eve'), await one.send(1, FROM, '/login?user=bob')]).toEqual([
      [429],
      [200],
    ]);
    await other.reload(`${text}\n  - { name: site, by: ip, limits: 9/h }`);
    expect((await block(other, '203.0.113.7')).message).toContain(`for 1h under site. ${caveat}`);
  });

  it('keep a longer ban, and say so, until told to shorten it', async () => {
    const { one, other, time } = await pair(BANS);
    await one.send(2, ADA);
    const ends = async () => (await one.call('/api/blocked')).body.map(({ cause, until }) => [cause, until - time.now]);
    const call = { client: 'ada', duration: '1m' };
    expect((await other.call('/api/client/block', call)).body).toMatchObject({
      hasEffect: false,
      message: expect.stringMatching(/^Did not block client:ada\. Under api it is already banned until .* That stays/),
    });
    expect(await ends()).toEqual([['ban', HOUR_MS]]);
    expect((await other.call('/api/client/block', { ...call, shorten: true })).body.message).toContain('has shortened');
    expect(await ends()).toEqual([['block', 60_000]]);
    expect(other.logs.filter(({ msg }) => msg === 'client blocked')).toMatchObject([
      { blockMs: 60_000, replaced: [{ cause: 'ban' }] },
    ]);
  });

  it('log a ban once between them, and a first refusal in each minute', async () => {
    const { one, other, time } = await pair(BANS, { now: Date.UTC(2030, 0, 1) });
    await one.send(4, ADA);
    time.now += 2000;
    for (const gateway of [one, other]) await gateway.send(2, ADA);
    time.now += 60_000;
    await one.send(2, ADA);
    const lines = ({ logs }) => logs.filter(({ key }) => key === 'client:ada').map(({ msg, until }) => until ?? msg);
    expect([lines(one), lines(other)]).toEqual([
      ['client refused', '2030-01-01T01:00:00.000Z', 'client refused'],
      ['client refused'],
    ]);
  });

  it('credit a grant that reaches both once, and bill the month that it was spent in', async () => {
    const { one, other, time } = await pair(`rules: [{ name: api, limits: ${quota(2, 'overage: 1')} }]`, {
      now: Date.UTC(2030, 0, 31),
    });
    const grant = { client: 'ada', rule: 'api', units: 2, id: 'payment-1' };
    const answers = await Promise.all([one, other].map((gateway) => gateway.call('/api/client/grant', grant)));
    expect(answers.map(({ body }) => body.hasEffect).sort()).toEqual([false, true]);
    expect([...one.logs, ...other.logs].filter(({ msg }) => msg === 'credit granted')).toMatchObject([
      { rule: 'api', key: 'client:ada', units: 2, id: 'payment-1' },
    ]);
    await one.send(1, { 'x-id': 'bob' });
    expect(await one.send(4, ADA)).toEqual([200, 200, 200, 200]);
    const summary = async () => (await one.call('/api/client?client=ada')).body.summary;
    expect(await summary()).toBe('client:ada is not refused now, and is on overage under api.');
    expect(await one.send(2, ADA)).toEqual([200, 429]);
    expect(await summary()).toBe(
      'client:ada is refused by api until 2030-02-01 00:00:00 UTC, because it has used up calls.',
    );
    time.now += DAY_MS;
    const january = {
      key: 'client:ada',
      start: Date.UTC(2030, 0),
      end: time.now,
      limit: 2,
      used: 5,
      fromGrants: 2,
      overage: 1,
    };
    for (const period of ['previous', '2030-01', '2030-01-31'])
      expect((await other.call(`/api/usage?rule=api&period=${period}&top=1`)).body).toMatchObject([january]);
    expect((await other.call('/api/usage?period=current')).body).toEqual([]);
    expect((await other.call('/api/client?client=ada')).body.history).toMatchObject([{ used: 0 }, january]);
  });

  it('obey an override and a revocation, and refuse a wrong call', async () => {
    const { one, other, time } = await pair(
      `rules: [{ name: api, limits: ${quota(1)} }, { name: burst, limits: 9/h }]`,
      { now: Date.UTC(2030, 0, 1) },
    );
    const change = async (action, call) => (await other.call(`/api/client/${action}`, { client: 'ada', ...call })).body;
    expect(await change('override', { rule: 'api', limit: 3, for: '1d' })).toMatchObject({
      message: 'Set a limit of 3 for client:ada under api (calls), for 1d.',
      overrides: [{ limit: 3, until: time.now + DAY_MS }],
    });
    await change('grant', { units: 5, id: 'ticket' });
    expect(await one.send(4, ADA)).toEqual([200, 200, 200, 200]);
    expect((await change('revoke', { id: 'ticket' })).message).toContain('Took back the 4 left');
    expect(await one.send(1, ADA)).toEqual([429]);
    expect((await change('override', { rule: 'api', limit: null })).overrides).toEqual([]);
    expect(other.logs.at(-1)).toMatchObject({ msg: 'override lifted', previous: 3 });
    for (const [action, call, detail] of [
      ['override', { limit: 3 }, 'Name the rule: api and burst.'],
      ['override', { rule: 'api' }, 'Invalid limit: undefined'],
      ['grant', { units: 5 }, 'Invalid id'],
      ['grant', { units: -5, id: 'a' }, 'Invalid units: -5'],
      ['grant', { units: 5, id: 'a', for: 60 }, 'as in 60s'],
      ['grant', { units: 5, id: 'a', rule: 'burst' }, 'belongs to a calendar quota'],
    ])
      expect(await change(action, call)).toMatchObject({ status: 400, detail: containing(detail) });
    for (const query of [
      'usage?period=2030-13',
      'usage?period=2030-02-30',
      'usage?top=0',
      'usage?rules=api',
      'blocked?rule=apj',
    ])
      expect((await other.call(`/api/${query}`)).status, query).toBe(400);
  });

  it('obey the command, which takes and shows money in whole currency', async () => {
    const { one } = await pair(`
currency: USD
rules: [{ name: budget, cost: { prices: { "*": { input: 1, output: 1 } } }, limits: ${quota('12.50')} }]`);
    const client = (...args) => run('client', one.file, 'ada', ...args);
    const [granted, ambiguous] = await Promise.all([
      client('grant', '2.75', '--id', 't-7'),
      client('grant', '1.000'),
      client('override', '20'),
      client('block', '1d'),
    ]);
    expect(granted.stdout).toContain('Granted $2.75 to client:ada under budget (calls), with no end. Its id is t-7.');
    expect(JSON.parse(granted.stderr.split('\n')[0])).toMatchObject({ msg: 'credit granted', units: 2_750_000 });
    expect(ambiguous).toMatchObject({ code: 1, stderr: containing('Write 1000 or 1, whichever you mean.') });
    expect((await one.call('/api/client?client=ada')).body.usage).toMatchObject([{ limit: 20e6, credit: 2_750_000 }]);
    const [shown, blocked] = await Promise.all([client(), run('blocked', one.file)]);
    expect(shown.stdout).toMatch(
      /^client:ada is refused by budget until .* because it is blocked\..*\$0\.00 +\$20\.00 +0% +\$2\.75/s,
    );
    expect(blocked.stdout).toMatch(/\nbudget +client:ada +block +\d{4}-/);
  });
});

describe('with no store in the file', () => {
  it('a block outlives a restart, and the command changes nothing behind a running server', async () => {
    const [folder, now] = [scratchFolder(), Date.now()];
    const start = () => startWatchedGateway('rules: [{ name: api, limits: 9/h }]', { folder, clock: () => now });
    const first = await start();
    expect(await run('client', first.file, 'bob', 'block', '1h')).toMatchObject({
      code: 1,
      stderr: containing('admin API'),
    });
    await first.call('/api/client/block', { client: 'ada', duration: '1d' });
    await first.stop();
    const second = await start();
    const blocks = [{ rule: 'api', key: 'client:ada', until: now + DAY_MS, cause: 'block' }];
    expect((await second.call('/api/blocked')).body).toEqual(blocks);
    const [listed, refused] = await Promise.all([
      run('blocked', second.file, '--json'),
      run('client', second.file, 'ada', 'unblock'),
    ]);
    expect(JSON.parse(listed.stdout)).toEqual(blocks);
    expect(refused).toMatchObject({
      code: 1,
      stdout: '',
      stderr: expect.stringMatching(/^Nothing was changed\. .* is in use/),
    });
    await second.stop();
    expect((await run('client', second.file, 'ada', 'unblock')).stdout).toContain('Lifted the block');
    expect(await (await start()).send(1, ADA)).toEqual([200]);
  });
});
