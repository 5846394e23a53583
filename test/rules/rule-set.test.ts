import { describe, expect, test } from 'vitest';
import { accountOf } from '../../src/accounts/account.js';
import { loadRules } from '../../src/config/index.js';
import { parseConfig } from '../../src/config/read.js';
import { explain } from '../../src/reports/explain.js';
import { enforce, peek } from '../../src/rules/enforce.js';
import { RuleSet } from '../../src/rules/rule-set.js';
import { demandOf, digest, factsOf, fileWith, ruleSetOf } from '../support/rules.js';

const CLIENTS = `
clients:
  idHeader: X-User
  tierHeader: X-Tier
  regionHeader: X-Region
  keys:
    - { id: acme, tier: pro, sha256: ${digest('acme-key')} }
    - { id: 203.0.113.7, sha256: ${digest('odd-key')} }
`;
const withKey = (key, more = {}) => ({ headers: { 'x-api-key': key, ...more } });
const times = (count, call) => Array.from({ length: count }, call);

describe('keys', () => {
  const keyBy = (by, more, target = '/users/42') =>
    ruleSetOf(`${CLIENTS}rules: [{ name: r, match: { path: /users/:id }, by: ${by}, limits: 1/s }]`).keysFor(
      target,
      more,
    )[0];

  test.each([
    ['client', {}, 'ip:203.0.113.7'],
    ['client', withKey('acme-key'), 'client:acme'],
    ['client', { headers: { authorization: 'bearer  acme-key' } }, 'client:acme'],
    ['client', withKey('made-up'), 'ip:203.0.113.7'],
    ['client', withKey('junk', { authorization: 'Bearer acme-key' }), 'client:acme'],
    ['client', withKey('acme-key, acme-key'), 'client:acme'],
    ['client', withKey('junk, acme-key, odd-key'), 'client:acme'],
    ['client', withKey(`${'junk, '.repeat(50)}acme-key`), 'client:acme'],
    ['client', withKey('junk, '.repeat(50), { authorization: 'Basic eA==, Bearer acme-key' }), 'client:acme'],
    ['header:X-API-Key', withKey('junk, acme-key'), `header:x-api-key#${digest('acme-key').slice(0, 32)}`],
    [
      'header:X-API-Key',
      withKey('junk', { authorization: 'Bearer acme-key' }),
      `header:x-api-key#${digest('acme-key').slice(0, 32)}`,
    ],
    ['client', withKey('odd-key'), 'client:203.0.113.7'],
    ['client', { headers: { 'x-user': 'ada' } }, 'ip:203.0.113.7'],
    ['client', { headers: { 'x-user': 'ada' }, viaTrustedProxy: true }, 'client:ada'],
    ['client', { ...withKey('acme-key'), identity: { id: 0 } }, 'client:0'],
    ['client', { identity: { id: 'x'.repeat(101) } }, `client#${digest('x'.repeat(101)).slice(0, 32)}`],
    ['ip', { ...withKey('acme-key'), address: '2001:db8::1' }, 'ip:2001:db8::/56'],
    ['global', {}, 'global'],
    ['param:id', {}, 'param:id=42'],
    ['header:X-Org', { headers: { 'x-org': 'a b%\n' } }, 'header:x-org=a%20b%25%0A'],
    ['header:X-Org', { headers: { 'x-org': '' } }, 'ip:203.0.113.7'],
    ['header:X-API-Key', withKey('acme-key'), `header:x-api-key#${digest('acme-key').slice(0, 32)}`],
    ['header:X-API-Key', withKey('made-up'), 'ip:203.0.113.7'],
    [
      'header:Authorization',
      { headers: { authorization: 'BEARER t' } },
      `header:authorization#${digest('t').slice(0, 32)}`,
    ],
    ['header:Cookie', { headers: { cookie: 'sid=1' } }, `header:cookie#${digest('sid=1').slice(0, 32)}`],
    ['attr:org', { identity: { attrs: { org: 7 } } }, 'attr:org=7'],
    ['attr:constructor', { identity: { attrs: {} } }, 'ip:203.0.113.7'],
    ['[client, param:id]', withKey('acme-key'), 'client:acme param:id=42'],
  ])('by %s, %j', (by, more, key) => expect(keyBy(by, more)).toBe(key));

  test('every spelling of a parameter is one count, but its case matters', () => {
    const targets = ['/USERS/Ab', '/users/%41b/', '/users/Ab;x=1', '/users/x/../Ab?y'];
    expect(targets.map((target) => keyBy('param:id', {}, target))).toEqual(times(4, () => 'param:id=Ab'));
  });

  test('a parameter that can be read in several ways is charged to each', () => {
    const { keysFor } = ruleSetOf('rules: [{ name: r, match: { path: /orgs/:org/** }, by: param:org, limits: 1/s }]');
    expect(keysFor('/orgs/42/search/x%2F..%2F..%2F..%2Fr1')).toEqual(['param:org=r1', 'param:org=42']);
    expect(keysFor('/orgs/42/a%2Fb;c')).toEqual(['param:org=42']);
    expect(keysFor('/orgs/42/../../other')).toEqual(['param:org=42']);
  });
});

test('a lookup is asked about a few of the values, until one is known', async () => {
  const asked = [];
  const lookupKey = (key) => {
    asked.push(key);
    return key === 'real' ? { id: 'ada' } : undefined;
  };
  const rules = await loadRules(fileWith('rules: [{ name: api, limits: 1/s }]'), { lookupKey });
  const many = times(50, (_, i) => i).join();
  const {
    charges: [{ key }],
  } = await rules.demandFor(factsOf('/', withKey(many, { authorization: 'Bearer real' })));
  expect([key, asked]).toEqual(['client:ada', [many, '0', '1', '48', '49', 'real']]);
});

describe('overrides and lists', () => {
  const { rules, decide } = ruleSetOf(`${CLIENTS}
exempt: [192.0.2.0/24, friend]
blocked: [192.0.2.66, "2001:db8::/32", foe]
rules:
  - name: api
    match: { path: /api }
    limits: 1/min
    overrides:
      - { client: vip, limits: unlimited }
      - { tier: pro, region: IN, limits: 2/min }
      - { client: [acme, ada], limits: 3/min }
      - { tier: pro, limits: 4/min }
      - { region: [IN, BR], limits: 5/min }
`);
  const quotaFor = (more) => demandOf(rules, factsOf('/api', more)).charges[0]?.policy.limits[0].quota;

  test.each([
    [{}, 1],
    [{ id: 'vip', tier: 'pro' }, undefined],
    [{ id: 'ada', tier: 'PRO', region: 'in' }, 2],
    [{ id: 'acme', region: 'IN' }, 2],
    [{ id: 'ada', tier: 'pro' }, 3],
    [{ tier: 'pro', region: 'BR' }, 4],
    [{ tier: 'free', region: 'BR' }, 5],
  ])('%j gets %s', (identity, quota) => expect(quotaFor({ identity })).toBe(quota));

  test('headers count only from a trusted proxy', () => {
    const headers = { 'x-tier': 'pro', 'x-region': 'IN' };
    expect([quotaFor({ headers }), quotaFor({ headers, viaTrustedProxy: true })]).toEqual([1, 2]);
  });

  test("another client's key does not lend its tier", () => {
    expect(quotaFor({ ...withKey('acme-key'), identity: { id: 'eve' } })).toBe(1);
  });

  test('the exempt meet no rule', () => {
    for (const more of [{ address: '192.0.2.1' }, { identity: { id: 'friend' } }]) {
      expect(decide('/api', more)).toMatchObject({ allowed: true, decision: undefined });
    }
  });

  test('the blocked are refused on any path, even if they are also exempt', () => {
    for (const more of [
      { address: '192.0.2.66' },
      { address: '2001:db8:1::1' },
      { address: '192.0.2.1', identity: { id: 'foe' } },
    ]) {
      expect(decide('/other', more)).toMatchObject({
        allowed: false,
        decision: { reason: 'blocked', retryAfterMs: Infinity },
      });
    }
  });
});

describe('a path with too many readings', () => {
  const target = `/repo/${'a%2Fb/'.repeat(1500)}.git/`;
  const withRule = (keys) =>
    ruleSetOf(`exempt: [192.0.2.1, friend]\nrules: [{ name: r, match: { path: /login }, limits: 1/s, ${keys} }]`);

  test.each([
    ['', {}, false],
    ['', { address: '192.0.2.1' }, true],
    ['', { identity: { id: 'friend' } }, true],
    ['shadow: true', {}, true],
    ['action: flag', {}, true],
  ])('under a rule with "%s", from %j, passes: %s', async (keys, more, passes) => {
    const { rules, decide } = withRule(keys);
    const facts = factsOf(target, more);
    expect(decide(target, more).allowed).toBe(passes);
    expect(enforce(rules, demandOf(rules, facts)).allowed).toBe(passes);
    expect((await explain(rules, facts, facts.identity)).includes('The request gets 429.')).toBe(!passes);
  });
});

describe('several rules', () => {
  test('apply all or nothing', () => {
    const { decide, outcomes } = ruleSetOf(
      'rules: [{ name: group, limits: 10/min }, { name: a, match: { path: /a }, limits: 3/min }]',
    );
    const admitted = (count, target) => times(count, () => decide(target)).filter(({ allowed }) => allowed).length;
    expect([admitted(5, '/a'), admitted(10, '/b')]).toEqual([3, 7]);
    expect(outcomes.slice(4, 8)).toEqual(['group allowed', 'a allowed', 'group spared', 'a refused']);
  });

  test('the strictest of those that refuse decides', () => {
    const { decide } = ruleSetOf(`rules:
      - { name: cached, action: stale, limits: 1/min }
      - { name: strict, match: { path: /strict }, limits: 1/min }
      - { name: loose, limits: 100/min }`);
    decide('/strict');
    expect(['/other', '/strict'].map((target) => decide(target).refusedBy.rule.name)).toEqual(['cached', 'strict']);
  });

  test('flag and shadow rules are decided on their own', () => {
    const { decide, outcomes } = ruleSetOf(`rules:
      - { name: trial, shadow: true, limits: 1/min }
      - { name: soft, action: flag, limits: 1/min }
      - { name: hard, limits: 2/min }`);
    const admissions = times(3, () => decide());
    expect(admissions.map(({ allowed, flags }) => [allowed, flags])).toEqual([
      [true, []],
      [true, ['soft']],
      [false, []],
    ]);
    expect(admissions[1].decision.charges.map(({ rule }) => rule.name)).toEqual(['hard', 'soft']);
    expect(outcomes.slice(3, 6)).toEqual(['trial shadowed', 'soft flagged', 'hard allowed']);
  });

  test("a refusal frees a flag rule's slot", () => {
    const { decide } = ruleSetOf(`rules:
      - { name: busy, action: flag, limits: { algorithm: concurrency, limit: 1 } }
      - { name: closed, match: { path: /closed }, limits: 0/min }`);
    expect(decide('/closed').allowed).toBe(false);
    expect(times(2, () => decide().flags)).toEqual([[], ['busy']]);
  });

  test('countStatuses refunds only its own rule, and only on a known status', () => {
    const { decide } = ruleSetOf(
      'rules: [{ name: all, limits: 9/min }, { name: bad, countStatuses: 4xx, limits: 9/min }]',
    );
    for (const status of [200, 404, undefined]) decide().reservation.end(status);
    expect(decide().decision.limits.map(({ remaining }) => remaining)).toEqual([5, 6]);
  });

  test('a delayed request that is refused, or whose client leaves, gives back what other rules took', async () => {
    const { rules, decide } = ruleSetOf(`rules:
      - { name: quota, limits: 10/day }
      - { name: pace, action: delay, maxWait: 90s, limits: { capacity: 1, refill: 1/min } }`);
    const departure = new AbortController();
    const waiting = { signal: () => departure.signal };
    expect((await decide('/', waiting)).allowed).toBe(true);
    const held = decide('/', waiting);
    expect(await decide('/', waiting)).toMatchObject({ allowed: false, decision: { retryAfterMs: 120_000 } });
    departure.abort();
    expect(await held).toMatchObject({ allowed: false, abandoned: true });
    const { decision } = await peek(rules.engine, rules.demandFor(factsOf()));
    expect(decision.limits.map(({ remaining }) => remaining)).toEqual([9, 0]);
  });
});

test('new rules on the same store keep the counts', () => {
  const { rules, decide } = ruleSetOf('rules: [{ name: api, limits: 3/min }]');
  times(3, () => decide());
  const next = new RuleSet(
    parseConfig('rules: [{ name: new, limits: 9/s }, { name: api, limits: 5/min }]', ''),
    rules.store,
  );
  expect(enforce(next, next.demandFor(factsOf())).decision.remaining).toBe(1);
});

describe('by name', () => {
  const text = `${CLIENTS}
blocked: [foe]
exempt: [10.0.0.0/8]
rules:
  - { name: api, cost: 2, limits: 10/min, overrides: [{ tier: pro, limits: 20/min }] }
  - { name: login, by: ip, limits: 1/min }
  - { name: org, by: header:X-Org, limits: 1/min }
  - { name: all, by: global, limits: 1/min }
  - { name: pair, by: [client, ip], limits: 1/min }
`;
  const { rules } = ruleSetOf(text);
  const { rules: named } = ruleSetOf(`${text}
  - { name: keyed, by: header:X-API-Key, limits: 1/min }
  - { name: user, by: attr:user, limits: 1/min, overrides: [{ tier: pro, limits: 20/min }] }
  - { name: mixed, by: [ip, attr:user], limits: 1/min }`);
  const brief = (charge) =>
    charge.rule ? `${charge.rule.name} ${charge.key} ${charge.cost}/${charge.policy.limits[0].quota}` : charge;

  test.each([
    ['api', { key: 'acme' }, 'api client:acme 2/20'],
    ['api', { key: 'acme-key' }, 'api client:acme 2/20'],
    ['api', { key: 'ada', tier: 'pro', cost: 5 }, 'api client:ada 5/20'],
    ['api', { key: '::ffff:198.51.100.1' }, 'api ip:198.51.100.1 2/10'],
    ['api', { key: 'foe' }, 'blocked'],
    ['login', { key: 'ada' }, 'login key:ada 1/1'],
    ['org', { key: '7' }, 'org header:x-org=7 1/1'],
    ['all', { key: 'ada' }, 'all global 1/1'],
    ['all', { key: 'foe' }, 'blocked'],
    ['keyed', { key: 'foe' }, 'blocked'],
    ['org', { key: 'foe' }, 'org header:x-org=foe 1/1'],
    ['user', { key: '10.1.2.3' }, 'user attr:user=10.1.2.3 1/1'],
    ['user', { key: 'acme' }, 'user attr:user=acme 1/1'],
    ['mixed', { key: '10.1.2.3' }, 'mixed key:10.1.2.3 1/1'],
  ])('%s for %j', (name, call, charge) => expect(brief(named.chargeFor(named.rule(name), call))).toBe(charge));

  test.each([
    ['acme', ['api client:acme 2/20', 'org header:x-org=acme 1/1']],
    ['client:acme', ['api client:acme 2/20']],
    ['client:acme ip:198.51.100.1', ['pair client:acme ip:198.51.100.1 1/1']],
    ['global', ['all global 1/1']],
    ['2001:DB8::5', ['api ip:2001:db8::/56 2/10', 'login ip:2001:db8::/56 1/1', 'org ip:2001:db8::/56 1/1']],
  ])('an operator looks up %s', (text, charges) => expect(accountOf(rules, text).counts.map(brief)).toEqual(charges));

  test('an API key that an operator pastes is never made into a key', () => {
    expect(accountOf(rules, 'acme-key').counts.map(brief)).toEqual([
      'api client:acme 2/20',
      'org header:x-org=acme 1/1',
    ]);
  });
});
