import { expect, it } from 'vitest';
import { accountOf } from '../../src/accounts/account.js';
import { shortenedBy } from '../../src/accounts/changes.js';
import { readStandings } from '../../src/accounts/usage.js';
import { loadRules } from '../../src/config/index.js';
import { calendarQuota, createLimiter, headersFor, memoryStore } from '../../src/index.js';
import { enforce } from '../../src/rules/enforce.js';
import { all } from '../stores/contract/books.js';
import { inTurn } from '../stores/contract/calls.js';
import { factsOf } from '../support/rules.js';

const [JAN, FEB] = [0, 1].map((month) => Date.UTC(2030, month));
const quota = (limit) => ({ algorithm: 'calendar-quota', limit, per: 'month', keep: 3 });
const rules = [
  { name: 'api', match: { path: '/api' }, limits: quota(1000), overrides: [{ tier: 'pro', limits: quota(50_000) }] },
  {
    name: 'login',
    match: { path: '/login' },
    by: ['ip', 'query:user'],
    limits: '1/h',
    ban: { after: 2, within: '1m', for: '1h' },
  },
];

async function twoInstances() {
  const time = { now: JAN };
  const store = memoryStore({ clock: () => time.now });
  const [one, other] = await Promise.all([1, 2].map(() => loadRules({ store, rules })));
  async function call(path, identity, cost = 1) {
    const charges = one.demandFor(factsOf(path), identity).charges.map((charge) => ({ ...charge, cost }));
    return (await enforce(one, { charges })).allowed;
  }
  return { time, one, other, call };
}

it('tells and bills, on another instance, the limit that was enforced', async () => {
  const { time, other, call } = await twoInstances();
  const acme = { id: 'acme', tier: 'pro' };
  await call('/api', acme, 1200);
  expect(await other.usage('acme')).toMatchObject([{ limit: 50_000, used: 1200 }]);
  await other.override('acme', 1200);
  expect([await call('/api', acme), await other.grant('acme', 50, { id: 'x' }), await call('/api', acme, 30)]).toEqual([
    false,
    true,
    true,
  ]);
  await other.override('acme', null);
  expect(await other.usage('acme')).toMatchObject([{ limit: 50_000, used: 1230, credit: 20 }]);
  time.now = FEB;
  const january = {
    rule: 'api',
    key: 'client:acme',
    client: 'acme',
    limit: 1200,
    used: 1230,
    fromGrants: 30,
    overage: 0,
  };
  expect(await all(other.report({ at: JAN }))).toMatchObject([january]);
  expect(await other.history('acme')).toMatchObject([{ used: 0 }, january]);
  expect(await other.revoke('acme', 'x', { rule: 'api' })).toBe(20);
});

it('lists a ban with its cause, says that a block would shorten it, and lifts it by address', async () => {
  const { other, call } = await twoInstances();
  await inTurn(3, () => call('/login?user=ada'));
  const [ban] = await all(other.blocked());
  expect(ban).toEqual({
    rule: 'login',
    key: expect.stringMatching(/ query:user=ada$/),
    until: JAN + 3_600_000,
    cause: 'ban',
  });
  const standings = await readStandings(other, accountOf(other, ban.key).counts);
  expect([60_000, 7_200_000].map((ms) => shortenedBy(other, standings, ms).length)).toEqual([1, 0]);
  await other.unblock(/^ip:(\S+)/.exec(ban.key)[1]);
  expect(await all(other.blocked())).toEqual([]);
});

it('sends an override in every header', async () => {
  const limiter = createLimiter({ name: 'api', limits: '10/min' });
  await limiter.override('a', 50);
  const headers = new Headers(headersFor(await limiter.consume('a'), { headers: ['draft-8', 'x-ratelimit'] }));
  expect(['ratelimit-policy', 'x-ratelimit-limit'].map((name) => headers.get(name))).toEqual(['"api";q=50;w=60', '50']);
});

it('never evicts a grant from memory, and refuses those that it has no room for', async () => {
  const limiter = createLimiter({
    limits: calendarQuota({ limit: 1, per: 'day' }),
    store: memoryStore({ maxKeys: 10 }),
  });
  await inTurn(9, (i) => limiter.grant(`paid${i}`, 5, { id: 'x' }));
  await expect(limiter.grant('one more', 5, { id: 'x' })).rejects.toThrow('Raise maxKeys');
  await inTurn(500, (i) => limiter.consume(`flood${i}`));
  expect(await inTurn(9, async (i) => (await limiter.usage(`paid${i}`))[0].credit)).toEqual(Array(9).fill(5));
});
