import { createServer } from 'node:http';
import { describe, expect, onTestFinished, test } from 'vitest';
import { accountOf } from '../../src/accounts/account.js';
import { listUsage } from '../../src/accounts/listing.js';
import { readStandings } from '../../src/accounts/usage.js';
import { rateLimit } from '../../src/adapters/node.js';
import { loadRules } from '../../src/config/index.js';
import { listen } from '../support/listen.js';
import { fileWith, START } from '../support/rules.js';

const RULES = `
trustedProxies: [127.0.0.1]
clients: { idHeader: X-Id, tierHeader: X-Tier }
exempt: [office]
rules:
  - { name: login, match: { path: /login }, by: ip, limits: 2/h }
  - name: api
    match: { path: /api }
    limits: { algorithm: sliding-log, name: usual, limit: 2, window: 1h }
    overrides: [{ tier: trial, limits: { algorithm: sliding-log, name: trial, limit: 9, window: 1d } }]`;

async function serve() {
  const time = { now: START };
  const rules = await loadRules(fileWith(RULES), { clock: () => time.now });
  onTestFinished(() => rules.close());
  const limit = rateLimit({ rules });
  const url = await listen(createServer((request, response) => limit(request, response, () => response.end())));
  const status = async (path, headers = {}) =>
    (await fetch(new URL(path, url), { headers: { 'x-forwarded-for': '203.0.113.7', ...headers } })).status;
  return { rules, time, status, both: async () => [await status('/login'), await status('/api')] };
}

describe('Rules', () => {
  test('block a client under one rule, until the block ends', async () => {
    const { rules, time, both } = await serve();
    await rules.block('203.0.113.7', '1h', { rule: 'login' });
    expect(await both()).toEqual([429, 200]);
    time.now += 3_600_000;
    expect(await both()).toEqual([200, 200]);
  });

  test('unblock and keep the counts, or reset them', async () => {
    const { rules, both } = await serve();
    await both();
    await rules.block('ip:203.0.113.7', 60_000);
    expect(await both()).toEqual([429, 429]);
    await rules.unblock('203.0.113.7');
    expect([...(await both()), ...(await both())]).toEqual([200, 200, 429, 429]);
    await rules.reset('203.0.113.7', { rule: 'api' });
    expect(await both()).toEqual([429, 200]);
  });

  test('block a numeric id, and leave an exempt client alone', async () => {
    const { rules, status } = await serve();
    await Promise.all([rules.block(42, '1h'), rules.block('office', '1h')]);
    expect([await status('/api', { 'x-id': '42' }), await status('/api', { 'x-id': 'office' })]).toEqual([429, 200]);
  });

  test.each([
    [['ada', '1h', { rule: 'logn' }], 'Invalid rule: "logn". No rule named "logn" counts "ada". Did you mean login?'],
    [['ada', '1h', { rule: 'login' }], 'No rule named "login" counts "ada". It is counted under api.'],
    [['10.0.0.0/8', '1h'], 'This is a range'],
    [['param:id=7', '1h'], 'No rule counts "param:id=7". The rules are: login and api.'],
    [[undefined, '1h'], 'Invalid client: undefined.'],
    [['ada', 'soon'], 'Invalid duration: "soon".'],
    [['ada', '1h', { rules: 'api' }], 'Invalid option for block: "rules". Use: rule.'],
  ])('refuse to block %j', async (call, message) => {
    const { rules } = await serve();
    await expect(rules.block(...call)).rejects.toThrow(message);
  });
});

test('every reader shows what a client used in a tier that only its requests tell', async () => {
  const { rules, status } = await serve();
  await status('/api', { 'x-id': 'bob', 'x-tier': 'trial' });
  const brief = (rows) => rows.map(({ name, used, limit }) => `${name} ${used}/${limit}`);
  expect(brief(await rules.usage('bob'))).toEqual(['usual 0/2', 'trial 1/9']);
  expect(brief((await readStandings(rules, accountOf(rules, 'bob').counts)).usage)).toEqual(['usual 0/2', 'trial 1/9']);
  expect(brief((await listUsage(rules, { client: 'bob' })).rows)).toEqual(['trial 1/9']);
  expect(brief(await rules.usage('bob', { tier: 'free' }))).toEqual(['usual 0/2']);
  expect(brief(await rules.usage('ada'))).toEqual(['usual 0/2']);
});
