import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { keyOf, Siblings } from '../../src/server/service/envoy/matching.js';
import { descriptor } from '../support/grpc.js';
import { startEnvoyService } from '../support/service.js';

const perHour = (count) => `rate_limit: { unit: hour, requests_per_unit: ${count} }`;
const UNMATCHED = { code: 'OK', remaining: 0 };

describe('matching descriptors', () => {
  it('prefers the exact value, then the first wildcard in the file, then the bare key', async () => {
    const { status } = await startEnvoyService(`
      - { key: path, ${perHour(1)} }
      - { key: path, value: "/api/*", ${perHour(2)} }
      - { key: path, value: "/api/v2/*", ${perHour(3)} }
      - { key: path, value: /api/v2/users, ${perHour(4)} }`);
    expect((await status('path=/api/v2/users')).limit).toBe('4/hour');
    expect((await status('path=/api/v2/items')).limit).toBe('2/hour');
    expect((await status('path=/api/')).limit).toBe('2/hour');
    expect((await status('path=/other')).limit).toBe('1/hour');
    expect((await status('path=')).limit).toBe('1/hour');
    expect(await status('Path=/other')).toEqual(UNMATCHED);
  });

  it('reads a key that has its value joined to it', async () => {
    const { status } = await startEnvoyService(`
      - { key: path, value: "/api/v1/*", ${perHour(1)} }
      - { key: "path_/api/*", ${perHour(2)} }
      - { key: path, value: "/api/v2/*", ${perHour(3)} }
      - { key: path_/api/v1/users, ${perHour(4)} }
      - { key: "path_/a/*", share_threshold: true, ${perHour(5)} }
      - { key: "path_/b/*", share_threshold: true, ${perHour(6)} }`);
    const seen = [];
    for (const path of ['/api/v1/x', '/api/x', '/api/v2/x', '/api/v1/users', '/a/1', '/a/2', '/b/1']) {
      const { limit, remaining } = await status(`path=${path}`);
      seen.push(`${remaining} of ${limit}`);
    }
    expect(seen.join()).toBe('0 of 1/hour,1 of 2/hour,1 of 2/hour,3 of 4/hour,4 of 5/hour,3 of 5/hour,5 of 6/hour');
    expect(await status('path=/other')).toEqual(UNMATCHED);
  });

  it('never goes back on a choice', async () => {
    const { status } = await startEnvoyService(`
      - { key: plan, value: pro, descriptors: [{ key: team, ${perHour(1)} }] }
      - { key: plan, descriptors: [{ key: user, ${perHour(2)} }] }
      - { key: ip, value: 192.0.2.1 }
      - { key: ip, ${perHour(3)} }`);
    expect((await status('plan=free,user=ann')).limit).toBe('2/hour');
    expect(await status('plan=pro,user=ann')).toEqual(UNMATCHED);
    expect(await status('ip=192.0.2.1')).toEqual(UNMATCHED);
  });

  it('takes the limit of the last entry alone', async () => {
    const { status } = await startEnvoyService(`
      - key: a
        ${perHour(1)}
        descriptors:
          - key: b
            descriptors: [{ key: c, ${perHour(3)} }]`);
    expect((await status('a=1')).limit).toBe('1/hour');
    expect((await status('a=1,b=1,c=1')).limit).toBe('3/hour');
    for (const entries of ['a=1,b=1', 'a=1,x=1', 'a=1,b=1,c=1,d=1', 'b=1,a=1', descriptor([])]) {
      expect(await status(entries)).toEqual(UNMATCHED);
    }
  });

  it('counts each list of entries apart, unless a wildcard shares its threshold', async () => {
    const { status } = await startEnvoyService(`
      - { key: own, value: "f*", ${perHour(5)} }
      - { key: pooled, value: "f*", share_threshold: true, ${perHour(5)}, descriptors: [{ key: user, ${perHour(5)} }] }`);
    const left = [];
    for (const entries of ['own=f1', 'own=f2', 'own=f1', 'pooled=f1', 'pooled=f2']) left.push(await status(entries));
    for (const entries of ['f1,user=ann', 'f2,user=ann', 'f2,user=bob']) left.push(await status(`pooled=${entries}`));
    expect(left.map(({ remaining }) => remaining)).toEqual([4, 4, 3, 4, 3, 4, 3, 4]);
  });

  it('disables the limits that a matched one replaces, for that request', async () => {
    const { ask } = await startEnvoyService(`
      - { key: user, rate_limit: { name: everyone, unit: hour, requests_per_unit: 1 } }
      - { key: vip, rate_limit: { unit: hour, requests_per_unit: 9, replaces: [{ name: everyone }] } }
      - { key: staff, rate_limit: { unlimited: true, replaces: [{ name: everyone }] } }`);
    expect((await ask('user=ann', 'vip=ann')).statuses).toMatchObject([UNMATCHED, { remaining: 8 }]);
    expect((await ask('staff=ann', 'user=ann')).statuses).toEqual([{ code: 'OK', remaining: 4294967295 }, UNMATCHED]);
    expect((await ask('user=ann')).statuses).toEqual([
      { code: 'OK', limit: '1/hour', name: 'everyone', remaining: 0, reset: 3600 },
    ]);
  });

  it("applies a descriptor's own limit whatever the file says, and never in shadow", async () => {
    const { status } = await startEnvoyService(`
      - { key: user, shadow_mode: true, ${perHour(9)} }`);
    for (const entries of ['user=ann', 'absent=1']) {
      const oneAMinute = descriptor(entries, { limit: [1, 2] });
      expect(await status(oneAMinute)).toEqual({ code: 'OK', limit: '1/minute', remaining: 0, reset: 60 });
      expect((await status(oneAMinute)).code).toBe('OVER_LIMIT');
    }
  });

  it('matches nothing in an unknown domain, and says so in the log', async () => {
    const { grpc, warnings } = await startEnvoyService(`
      - { key: user, ${perHour(0)} }`);
    const reply = await grpc.shouldRateLimit('egde', ['user=ann', descriptor('user=ann', { limit: [0, 1] })]);
    expect(reply).toEqual({ code: 'OK', statuses: [UNMATCHED, UNMATCHED], headers: {} });
    expect(warnings()).toEqual(['No file in service.envoy has the domain "egde", so its requests all pass.']);
  });

  it('compares values as they were typed', async () => {
    const values = ['007', '1.10', 'true', '1e3', '0x1F', `\${HOME}`];
    const { status } = await startEnvoyService(
      values.map((value, i) => `\n  - key: k\n    value: ${value}\n    ${perHour(i)}`).join(''),
    );
    for (const [i, value] of values.entries()) expect((await status(`k=${value}`)).limit).toBe(`${i}/hour`);
    expect(await status('k=7')).toEqual(UNMATCHED);
  });

  it('lets * stand for any characters, anywhere and repeatedly', () => {
    const word = (letters) => fc.string({ unit: fc.constantFrom(...letters), maxLength: 6 });
    const property = fc.property(word('ab*').filter(Boolean), word('ab'), (pattern, value) => {
      const level = new Siblings();
      level.add('k', { value: pattern, children: new Siblings() });
      const expected = new RegExp(`^${pattern.replaceAll('*', '.*')}$`).test(value);
      expect(level.follow([{ key: 'k', value }]) !== undefined).toBe(expected);
    });
    fc.assert(property, { seed: 7, numRuns: 5000 });
  });

  it('gives different lists of entries different keys', () => {
    const texts = ['', ...',=\\a'].flatMap((first) => ['', ...',=\\'].map((second) => first + second));
    const entries = [...new Set(texts)].flatMap((key) => [...new Set(texts)].map((value) => ({ key, value })));
    const lists = [...entries.map((one) => [one]), ...entries.flatMap((one) => entries.map((two) => [one, two]))];
    expect(new Set(lists.map((list) => keyOf(list))).size).toBe(lists.length);
  });
});
