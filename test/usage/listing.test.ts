import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { parse } from 'csv-parse/sync';
import { describe, expect, onTestFinished, test } from 'vitest';
import { listUsage } from '../../src/accounts/listing.js';
import { heaviestFirst, ranked } from '../../src/accounts/ranking.js';
import { asCsv, asJson, asTable, usageProgress } from '../../src/cli/accounts/lists.js';
import { loadRules } from '../../src/config/index.js';
import { enforce } from '../../src/rules/enforce.js';
import { mapStore } from '../custom/map-store.js';
import { startMemcached } from '../support/memcached.js';
import { startPostgres } from '../support/postgres.js';
import { freePort, scratchFolder, startCli } from '../support/processes.js';
import { startRedis } from '../support/redis.js';
import { startCluster, startSentinel } from '../support/redis-groups.js';
import { digest, factsOf, fileWith, START } from '../support/rules.js';

const DAY_MS = 86_400_000;
const RULES = `
clients: { keys: [{ id: acme, tier: pro, sha256: ${digest('acme-key')} }], tierHeader: X-Tier }
rules:
  - name: daily calls
    match: { path: /calls }
    limits: { algorithm: calendar-quota, name: calls, limit: 100, per: day, overage: unlimited }
    overrides:
      - { tier: pro, limits: { algorithm: calendar-quota, name: calls, limit: 5000, per: day } }
      - { tier: trial, limits: { algorithm: sliding-log, name: trial, limit: 9, window: 1h } }
  - name: projects
    match: { path: /projects/:id }
    by: [client, param:id]
    limits: { algorithm: sliding-log, name: hourly, limit: 9, window: 1h }`;

async function open(store, options = { clock: () => START }) {
  const file = fileWith(`store: ${store}\nstoreTimeout: 20s\nonStoreFailure: deny${RULES}`);
  const rules = await loadRules(file, options);
  onTestFinished(() => rules.close());
  async function use(id, cost, path = '/calls', tier = undefined) {
    const charges = rules.demandFor(factsOf(path), { id, tier }).charges.map((charge) => ({ ...charge, cost }));
    expect((await enforce(rules, { charges })).allowed).toBe(true);
  }
  const list = async (query = {}) =>
    (await listUsage(rules, query)).rows.map(({ key, name, used, limit }) => `${key} ${name} ${used}/${limit}`);
  return { file, rules, use, list };
}

async function running(starting) {
  const server = await starting;
  onTestFinished(() => server.stop());
  return server;
}

const STORES = {
  Redis: async () => open(`{ url: "${(await running(startRedis())).url}", prefix: "a[*]:" }`),
  'Redis Cluster': async () => open(`{ cluster: "${(await running(startCluster())).urls[0]}" }`),
  async Sentinel() {
    const { url } = await running(startSentinel('one', 'two'));
    return open(`{ sentinel: { name: main, urls: "${url}" }, username: app, password: one }`);
  },
  Memcached: async () => open((await running(startMemcached())).url),
  PostgreSQL: async () => open((await running(startPostgres())).url),
  SQLite: () => open(`"sqlite:${join(scratchFolder(), 'counts.db')}"`),
  'a defined store': () => open('memory', { store: mapStore(new Map(), { clock: () => START }) }),
};

test.each(Object.keys(STORES))('lists what each client has used, on %s', async (name) => {
  const { use, list, rules } = await STORES[name]();
  await Promise.all(Array.from({ length: 450 }, (_, i) => use(`small-${i}`, 1)));
  await Promise.all([
    use('acme', 700),
    use('ada', 130),
    use('bob', 5, '/calls', 'trial'),
    use('ada', 3, '/projects/7'),
  ]);
  const all = await list();
  const heaviest = [
    'client:acme calls 700/5000',
    'client:ada calls 130/100',
    'client:bob trial 5/9',
    'client:ada param:id=7 hourly 3/9',
  ];
  if (name === 'Memcached') {
    heaviest.pop();
    expect((await listUsage(rules, { top: 1 })).notes).toEqual([expect.stringContaining('several parts')]);
  }
  expect(all.slice(0, -450)).toEqual(heaviest);
  expect(await list({ top: 2 })).toEqual(heaviest.slice(0, 2));
  expect(await list({ rule: 'projects' })).toEqual(heaviest.slice(3));
  expect(await list({ client: 'ada' })).toEqual([heaviest[1], ...heaviest.slice(3)]);
  expect(await rules.usage('ada', { tier: 'pro' })).toEqual([
    {
      rule: 'daily calls',
      key: 'client:ada',
      name: 'calls',
      limit: 5000,
      used: 130,
      remaining: 4870,
      credit: 0,
      resetAt: START + DAY_MS,
    },
  ]);
});

test('says which limits it had to assume, and how many keys it shows as digests', async () => {
  const { use, rules } = await open('memory');
  await use('acme', 1);
  expect((await listUsage(rules, {})).notes).toEqual([]);
  await use('ada', 1, '/calls', 'pro');
  expect(await listUsage(rules, { client: 'ada' })).toMatchObject({ rows: [{ limit: 5000 }], notes: [] });
  await use('bob', 1, '/calls', 'trial');
  await use('a'.repeat(90), 1, `/projects/${'7'.repeat(90)}`);
  const { notes } = await listUsage(rules, {});
  expect(notes).toEqual([expect.stringContaining('counts, not plans'), expect.stringContaining('as digests: 1.')]);
});

test('shows a budget, and its overage, as money', async () => {
  const budget = '{ algorithm: calendar-quota, name: budget, limit: 12.50, per: day, overage: 0.25 }';
  const file = fileWith(
    `rules: [{ name: llm, cost: { prices: { "*": { input: 1, output: 1 } } }, limits: ${budget} }]`,
  );
  const rules = await loadRules(file, { clock: () => START });
  const spend = async (cost) =>
    (await enforce(rules, { charges: [rules.chargeFor(rules.rules[0], { key: 'ada', cost })] })).allowed;
  expect([await spend(12_750_000), await spend(1)]).toEqual([true, false]);
  expect([...asTable((await listUsage(rules, {})).rows)][1]).toMatch(/budget +12\.75 +12\.50 +102%/);
});

describe('the output', () => {
  const row = {
    rule: 'api',
    key: 'client:ada',
    name: 'calls',
    used: 1200,
    limit: 1000,
    resetAt: START,
    unit: 'requests',
  };
  const money = { ...row, name: 'budget', used: 1_234_500_000, limit: 5e9, unit: 'money', isPlanAssumed: true };
  const tokens = { ...row, name: 'tokens', unit: 'tokens' };

  test('gives people amounts, and programs whole units', () => {
    expect([...asTable([row, tokens, money])]).toEqual([
      'Rule  Key         Name            Used         Limit  Share         Resets (UTC)',
      'api   client:ada  calls          1,200         1,000   120%  2030-01-15 00:00:00',
      'api   client:ada  tokens  1,200 tokens  1,000 tokens   120%  2030-01-15 00:00:00',
      'api   client:ada  budget      1,234.50     5,000.00?   24%?  2030-01-15 00:00:00',
    ]);
    expect([...asCsv([money])][1]).toBe('api,client:ada,budget,1234.50,unknown,2030-01-15T00:00:00.000Z,money');
    expect(JSON.parse([...asJson([money])].join(''))).toEqual([money]);
  });

  test('keeps text as text in a spreadsheet and on a terminal', () => {
    const keys = ['=1+1', '+1', '-1', '@SUM(A1)', ' =1', '\t=1', 'a,"b";=1', 'a\n=1', '\x1b[2J'];
    const rows = keys.map((key) => ({ ...row, key }));
    const cells = parse([...asCsv(rows)].join('\n'), { columns: true }).map(({ key }) => key);
    const escaped = ['\\u0009=1', 'a,"b";=1', 'a\\u000a=1', '\\u001b[2J'];
    expect(cells).toEqual(["'=1+1", "'+1", "'-1", "'@SUM(A1)", "' =1", ...escaped]);
    expect([...asTable(rows)].join('')).not.toMatch(/\p{Cc}/u);
  });

  test.each([1, 3, 5000, 25_000, 30_000, undefined])('keeps the heaviest %s of many rows, in order', async (top) => {
    const rows = Array.from({ length: 25_000 }, (_, i) => ({ ...row, key: `${i}`, used: (i * 7919) % 25_000 }));
    const heaviest = Array.from({ length: Math.min(top ?? Infinity, rows.length) }, (_, i) => 24_999 - i);
    expect((await ranked(rows, heaviestFirst, top)).map(({ used }) => used)).toEqual(heaviest);
  });

  test('shows progress on one line, and clears it', () => {
    let written = '';
    let now = 0;
    const progress = usageProgress({ write: (text) => (written += text) }, () => now);
    progress.show(192);
    now = 250;
    progress.show(1920);
    progress.clear();
    expect(written).toBe('\r\x1b[KReading the store: 1,920 keys\r\x1b[K');
  });
});

describe('sluicegate usage', () => {
  async function run(...args) {
    const command = startCli(['usage', ...args]);
    const [stdout, stderr] = await Promise.all([text(command.child.stdout), text(command.child.stderr)]);
    return { code: await command.exited, stdout, stderr };
  }

  test('prints JSON and CSV, with its notes kept out of them', async () => {
    const { file, use, rules } = await open((await running(startRedis())).url, {});
    await use('=1+1', 2, '/calls', 'trial');
    const [{ resetAt }] = await rules.usage('=1+1', { tier: 'trial' });
    const [json, csv] = await Promise.all([run(file, '--json'), run(file, '--csv', '--client', '=1+1')]);
    const row = {
      rule: 'daily calls',
      key: 'client:=1+1',
      name: 'trial',
      used: 2,
      limit: 9,
      resetAt,
      isPlanAssumed: true,
    };
    expect(JSON.parse(json.stdout)).toEqual([row]);
    expect(json.stderr).toMatch(/^Note: The store holds counts, not plans/);
    const line = `daily calls,client:=1+1,trial,2,unknown,${new Date(resetAt).toISOString()},requests`;
    expect(csv.stdout).toBe(`rule,key,name,used,limit,resetAt,unit\n${line}\n`);
  });

  test.each([
    ['the memory store', () => 'memory', [], 'GET /api/client?client=ID'],
    ['a store that is down', async () => `redis://127.0.0.1:${await freePort()}`, [], 'ECONNREFUSED'],
    ['a misspelt rule', () => '"sqlite:counts.db"', ['--rule', 'projets'], 'Did you mean projects?'],
    ['a Memcached that will not list', async () => (await running(startMemcached(['-X']))).url, [], '--client'],
  ])('says what to do about %s', async (_, store, args, remedy) => {
    const result = await run(fileWith(`store: ${await store()}${RULES}`), ...args);
    expect(result).toEqual({ code: 1, stdout: '', stderr: expect.stringContaining(remedy) });
  });
});
