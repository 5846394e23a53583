import { describe, expect, test } from 'vitest';
import { accountOf } from '../../src/accounts/account.js';
import { parseConfig } from '../../src/config/read.js';
import { customerPage } from '../../src/reports/customer-page.js';
import { ownerInWords } from '../../src/rules/owner-in-words.js';
import { digest, mistakesIn } from '../support/rules.js';
import { CHAT, startTeam } from './setup.js';
import { PRICED } from './usages.js';

const budget = (name, by, limit) => `
  - name: ${name}
    by: ${by}
    cost: { prices: { "*": { input: 3, output: 15 } } }
    limits: { algorithm: calendar-quota, limit: ${limit}, per: month }`;

describe('an organisation, its teams and their members', () => {
  const ATTRS = { ada: { team: 'red' }, ben: { team: 'red' }, cy: { team: 'blue' }, di: {}, ed: {} };
  const keys = Object.entries(ATTRS).map(([id, attrs]) => ({ id, attrs, sha256: digest(`${id}-key`) }));

  /** Each call reserves and costs 0.03003. */
  async function start() {
    const rules = budget('org', 'global', 0.2) + budget('team', 'attr:team', 0.1) + budget('member', 'client', 0.07);
    const clock = { now: Date.UTC(2027, 0, 1, 3) };
    const team = await startTeam({ rules, clock, keys, settings: 'errors: llm\ncurrency: usd' });
    team.provider.usage = { input: 10, output: 2000 };
    async function call(id) {
      const { status, body } = await team.post(CHAT, undefined, { authorization: `Bearer ${id}-key` });
      return status === 200 ? status : JSON.parse(body).error.message;
    }
    return { team, call };
  }

  test('are each told whose budget ran out, in money, and when it renews', async () => {
    const { call } = await start();
    const answers = [];
    for (const id of ['ada', 'ada', 'ada', 'ben', 'ben', 'cy', 'cy', 'di', 'ed']) answers.push(await call(id));
    const over = (limit, whose, left) =>
      `Over the limit of $${limit} per calendar month (UTC) for ${whose}: this call needs $0.03003, with $${left} left. It renews on 2027-02-01 at 00:00 UTC.`;
    expect(answers).toEqual([
      ...[200, 200, over('0.07', 'client ada', '0.00994')],
      ...[200, over('0.10', 'team red', '0.00991')],
      ...[200, 200, 200, over('0.20', 'everyone together', '0.01982')],
    ]);
  });

  test('count a known client that has no team by its own id', async () => {
    const { team, call } = await start();
    for (const id of ['di', 'di', 'ed', 'ed']) expect(await call(id)).toBe(200);
    await team.used(4);
    const { rules } = team.runtime;
    const count = accountOf(rules, 'client:di').counts.find(({ rule }) => rule.name === 'team');
    expect((await rules.engine.peek([count])).limits[0].used).toBe(60_060);
  });
});

test.each([
  ['ip:2001:db8::/56', 'address 2001:db8::/56'],
  ['client:a=b#c body:model=large%201', 'client a=b#c and model large 1'],
  ['attr:team=a:b', 'team a:b'],
  ['header:authorization#9f86d0', 'this authorization'],
  ['client#9f86d0', 'this client'],
])('the key %s is that of %s', (key, words) => expect(ownerInWords(key)).toBe(words));

test("the currency is on the customers' page, with every price", () => {
  const page = customerPage(parseConfig(`currency: CHF\nrules: ${PRICED}`, 'rules.yaml', {}), 'Limits');
  for (const words of [
    'CHF 50.00 per calendar month',
    'over 200,000 tokens of input: CHF 6.00 and CHF 22.50; priority: × 2',
  ])
    expect(page).toContain(words);
  expect(mistakesIn('currency: $\nrules: []')).toEqual([expect.stringContaining('three letters')]);
});
