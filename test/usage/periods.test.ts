import { join } from 'node:path';
import { expect, test } from 'vitest';
import { rankPeriods } from '../../src/accounts/listing.js';
import { parsePeriod } from '../../src/accounts/periods.js';
import { periodsAsCsv, periodsAsTable } from '../../src/cli/accounts/lists.js';
import { loadRules } from '../../src/config/index.js';
import { enforce } from '../../src/rules/enforce.js';
import { releasedCode } from '../release/code.js';
import { scratchFolder } from '../support/processes.js';

/** Uses as many units on each of the dates as its place in the list. */
async function after(dates, quota) {
  let now;
  const limits = { algorithm: 'calendar-quota', name: 'calls', limit: 1, overage: 'unlimited', ...quota };
  const rules = await loadRules({ rules: [{ name: 'api', limits }] }, { clock: () => now ?? 0 });
  for (const [i, date] of dates.entries()) {
    now = Date.parse(`${date}T12:00Z`);
    await enforce(rules, { charges: [rules.chargeFor(rules.rules[0], { key: 'ada', cost: i + 1 })] });
  }
  return (period) => rankPeriods(rules, { at: parsePeriod(period) });
}

const usedIn = ({ rows }) => rows.map(({ used }) => used);

test.each(['UTC', 'Pacific/Auckland', 'Pacific/Honolulu'])(
  'a month is the one that people mean in %s',
  async (timeZone) => {
    const list = await after(['2029-12-15', '2030-01-15', '2030-02-15'], { per: 'month', keep: 2, timeZone });
    const periods = ['2029-12', '2030-01', '2030-01-01', '2030-01-31', 'previous', 'current'];
    expect((await Promise.all(periods.map(list))).map(usedIn)).toEqual([[1], [2], [2], [2], [2], [3]]);
    expect([...periodsAsTable((await list('2030-01')).rows)][1]).toMatch(/calls +2030-01-01 +2 +1 +0 +1$/);
  },
);

test('a period from a billing day is billed in the month in which it begins', async () => {
  const list = await after(['2030-01-10', '2030-01-20', '2030-02-20'], { per: 'month', keep: 2, startDay: 17 });
  expect([...periodsAsCsv((await list('2030-01')).rows)]).toEqual([
    'rule,key,name,start,end,used,limit,fromGrants,overage,unit',
    'api,client:ada,calls,2030-01-17T00:00:00.000Z,2030-02-17T00:00:00.000Z,2,1,0,1,requests',
  ]);
});

test('a month of days says when it is not all kept', async () => {
  const list = await after(['2030-01-29', '2030-01-31', '2030-02-01', '2030-02-02'], { per: 'day', keep: 2 });
  const [january, february] = [await list('2030-01'), await list('2030-02')];
  expect([usedIn(january), january.notes]).toEqual([
    [2],
    ['api (calls) keeps nothing from before 2030-01-31. Raise its `keep`.'],
  ]);
  expect([usedIn(february), february.notes]).toEqual([[4, 3], []]);
});

test('a period that 0.2.0 charged under a plan from a header is billed no overage', async () => {
  const [old, file] = [await releasedCode('5637387'), join(scratchFolder(), 'counts.db')];
  const clock = () => Date.UTC(2030, 0, 15);
  const quota = (limit) => ({ name: 'calls', limit, per: 'month' });
  const store = old.sqliteStore({ file, clock });
  await old
    .createLimiter({ name: 'api', store, timeoutMs: 20_000, limits: old.calendarQuota(quota(50_000)) })
    .consume('client:ada', 1300);
  await store.close();
  const plan = (limit) => ({ algorithm: 'calendar-quota', ...quota(limit) });
  const rules = await loadRules(
    {
      store: `sqlite:${file}`,
      trustedProxies: ['127.0.0.1'],
      clients: { tierHeader: 'X-Tier' },
      rules: [{ name: 'api', limits: plan(1000), overrides: [{ tier: 'pro', limits: plan(50_000) }] }],
    },
    { clock },
  );
  const { rows } = await rankPeriods(rules, { at: 'current' }).finally(() => rules.close());
  expect(rows).toMatchObject([{ used: 1300, isPlanAssumed: true }]);
  expect([...periodsAsCsv(rows)][1]).toMatch(/,1300,unknown,0,unknown,requests$/);
});
