import { describe, expect, test } from 'vitest';
import { parseConfig } from '../../src/config/read.js';
import { tablesOf } from '../../src/replay/output/tables.js';
import { replay } from '../../src/replay/replay.js';
import { customerPage } from '../../src/reports/customer-page.js';
import { explain } from '../../src/reports/explain.js';
import { send } from '../gateway/setup.js';
import { start } from '../support/processes.js';
import { factsOf, fileWith, mistakesIn, ruleSetOf } from '../support/rules.js';
import { CHAT, RULES, startTeam } from './setup.js';

const PRICES = 'cost: { prices: { "*": { input: 1, output: 2 } } }';
const configOf = (text) => parseConfig(text, 'rules.yaml', {});

describe('a rules file', () => {
  test.each([
    [PRICES, '12.50/d', 12_500_000, '12.50 per 1d (rolling window)'],
    [PRICES, '"1,000 per week"', 1e9, '1000.00 per 1w (rolling window)'],
    [PRICES, '{ limit: 0.000001, window: 1h }', 1, '0.000001 per 1h (rolling window)'],
    [PRICES, '{ capacity: 4.35, refill: 0.07/min }', 4_350_000, '0.07 per 1m, in bursts of up to 4.35 (token bucket)'],
    [
      PRICES,
      '{ algorithm: calendar-quota, limit: 50, per: month, overage: 2.5 }',
      5e7,
      '50.00 per calendar month (UTC), then 2.50 more as overage',
    ],
    [PRICES, '{ algorithm: concurrency, limit: 2 }', 2, '2 at a time (concurrency)'],
    ['cost: { tokens: total }', '90000 tokens/min', 90_000, '90000 tokens per 1m (rolling window)'],
    ['cost: 1', '90000/min', 90_000, '90000 per 1m (rolling window)'],
  ])('with %s reads %s', (cost, limits, quota, description) => {
    const [limit] = configOf(`rules: [{ name: a, ${cost}, limits: ${limits} }]`).rules[0].limits;
    expect([limit.quota, limit.describe()]).toEqual([quota, description]);
  });

  test.each([
    [`${PRICES}, limits: $5/d`, 'limits cannot be "$5/d". Write money as a number with no currency'],
    [`${PRICES}, limits: "12,50/d"`, 'Write money as a number'],
    [`${PRICES}, limits: 0.0000001/d`, 'up to six decimals'],
    [`${PRICES}, limits: 2000000/d`, 'Use at most 1,000,000'],
    ['cost: { tokens: totl }, limits: 1/s', 'cost.tokens cannot be "totl". Did you mean total?'],
    ['cost: { tokens: total, actual: header:X }, limits: 1/s', 'Give one of tokens, prices and actual'],
    ['cost: { prices: { a: { input: 1 } } }, limits: 1/s', 'output is missing'],
    ['cost: { prices: {} }, limits: 1/s', 'List from 1 to 1000 models'],
    ['cost: { actual: X-Cost }, limits: 1/s', 'Write header:NAME, or body:FIELD'],
    ['cost: { actual: header:X, reserve: 2 }, limits: 1/s', 'It can never fit a limit of 1'],
  ])('with %s is refused', (keys, message) => {
    expect(mistakesIn(`rules: [{ name: a, ${keys} }]`)).toEqual([expect.stringContaining(message)]);
  });

  test.each([
    '{ Authorization: "Bearer sk-123\\n4" }',
    '{ Authorization:Bearer sk-123 }',
    '"Authorization: Bearer sk-123"',
    '{ Content-Length: sk-123 }',
    // biome-ignore lint/suspicious/noTemplateCurlyInString: it is a variable of the rules file.
    '{ Authorization: "sk-123 ${UNSET}" }',
  ])('with the upstream headers %s is refused, and shows no key', (headers) => {
    const mistakes = mistakesIn(
      `gateway: { listen: 0, upstream: { url: "http://a", headers: ${headers} } }\nrules: []`,
    );
    expect(mistakes).toEqual([expect.not.stringContaining('sk-123')]);
  });

  test('is explained and documented in tokens and money', async () => {
    expect(await explain(ruleSetOf(`rules: ${RULES}`).rules, factsOf('/', { method: 'POST' }))).toContain(
      'cost        the input and output tokens that the response reports, with an estimate of the input and the most output asked for (a guess if none is) reserved until then',
    );
    const page = customerPage(configOf(`rules: ${RULES}`), 'Limits');
    const rows = [
      '1,000,000 tokens per hour',
      '| 12.50 per calendar month',
      '| `small-*` | 0.15 | 0.075 | 0.15 | 0.60 |',
    ];
    for (const row of rows) expect(page).toContain(row);
  });
});

test('metrics and the dashboard count tokens and money as such', async () => {
  const team = await startTeam({ settings: 'admin: { listen: 0 }' });
  await Promise.all([team.post(), team.post()]);
  await team.used(2);
  const { body } = await send(team.url('admin'), '/metrics');
  expect(body.match(/^sluicegate_cost.*/gm)).toEqual([
    'sluicegate_cost_total{rule="tokens",unit="tokens"} 2100',
    'sluicegate_cost_total{rule="budget",unit="money"} 0.00441',
  ]);
  const dashboard = (await send(team.url('admin'), '/api/dashboard')).body;
  for (const amount of ['2100 tokens', '0.00441']) expect(dashboard).toContain(`"limits":"${amount}"`);
});

test('the access log has the settled cost, and replay charges it under other limits and prices', async () => {
  const team = await startTeam();
  for (const model of ['large-1', 'large-1', 'large-1', 'small-1']) await team.post({ ...CHAT, model });
  team.provider.answer = (response) => response.writeHead(500).end();
  await team.post();
  await team.used(5);
  expect(team.lines()[0]).toMatchObject({
    model: 'large-1',
    usage: { input: 1000, cachedInput: 600, cacheWrite: 100, output: 50 },
    costs: { tokens: 1050, budget: 2205 },
  });
  const log = fileWith(
    team
      .lines()
      .map((line) => `${JSON.stringify(line)}\n`)
      .join(''),
  );
  const shadow = (name, more) => `{ name: ${name}, shadow: true, ${more} }`;
  const rules = [
    shadow('tokens', 'by: body:model, cost: { tokens: total }, limits: 2100/h'),
    shadow('budget', `${PRICES}, limits: 0.003/h`),
  ];
  const report = await replay(fileWith(`rules: [${rules}]`), [log]);
  expect(report.rules).toMatchObject([
    { refused: 3, missing: [], limits: [{ smallest: { all: 5160 } }] },
    { refused: 2, missing: [], limits: [{ smallest: { all: 8410 } }] },
  ]);
  expect(tablesOf(report.rules[1])[1].rows[0].slice(2)).toEqual(['0.003', '0.00841', '0.00841', '0.00841']);
});

test('examples/team-gateway runs as its README says', async () => {
  const example = start(process.execPath, ['examples/team-gateway/run.js']);
  expect(await example.exited).toBe(0);
  expect(example.output()).toMatch(/5\. Hello.*\n {2}6\. 429 Over the limit of 5000 tokens per 1m/);
  expect(example.output()).toMatch(/2\. Hello.*\n {2}3\. 429 Over the limit of 0\.03 per calendar month/);
});
