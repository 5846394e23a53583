import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { descriptor } from '../support/grpc.js';
import { describeWith } from '../support/programs.js';
import { startRedis } from '../support/redis.js';
import { startEnvoyService } from '../support/service.js';

const perHour = (count, more = '') => `rate_limit: { unit: hour, requests_per_unit: ${count}, ${more} }`;
const summary = ({ code, statuses }) => [code, ...statuses.map((status) => `${status.code} ${status.remaining}`)];

function chargingTests(store: () => string) {
  const start = (descriptors) => startEnvoyService(descriptors, { settings: store() });

  it('counts in windows aligned to the epoch, for every unit', async () => {
    const seconds = {
      second: 1,
      minute: 60,
      hour: 3600,
      day: 86_400,
      week: 604_800,
      month: 2_592_000,
      year: 31_536_000,
    };
    const { status, time } = await start(
      Object.keys(seconds)
        .map((unit) => `\n  - { key: ${unit}, rate_limit: { unit: ${unit.toUpperCase()}, requests_per_unit: 1 } }`)
        .join(''),
    );
    const startedAt = time.now;
    for (const [unit, length] of Object.entries(seconds)) {
      time.now = startedAt + length * 1000 - 1;
      expect(await status(`${unit}=1`)).toEqual({ code: 'OK', limit: `1/${unit}`, remaining: 0, reset: 1 });
      expect((await status(`${unit}=1`)).code).toBe('OVER_LIMIT');
      time.now++;
      expect(await status(`${unit}=1`)).toMatchObject({ code: 'OK', reset: length });
    }
  });

  it('charges no descriptor of a refused request, and says when to come back', async () => {
    const { ask, time } = await start(`
      - { key: user, ${perHour(1)} }
      - { key: all, ${perHour(10)} }
      - { key: banned, ${perHour(0)} }`);
    expect(summary(await ask('user=ann', 'all=1'))).toEqual(['OK', 'OK 0', 'OK 9']);
    time.now += 600_500;
    const refused = await ask('user=ann', 'all=1');
    expect(summary(refused)).toEqual(['OVER_LIMIT', 'OVER_LIMIT 0', 'OK 9']);
    expect(refused.headers).toEqual({ 'retry-after': '3000' });
    expect((await ask('banned=1', 'all=1')).headers).toEqual({});
    expect(summary(await ask('user=bob', 'all=1'))).toEqual(['OK', 'OK 0', 'OK 8']);
  });

  it('sums descriptors that name one count, and keeps each status in its place', async () => {
    const { ask } = await start(`
      - { key: a, ${perHour(3)} }
      - { key: b, ${perHour(10)} }`);
    const perMinute = descriptor('a=1', { limit: [7, 2] });
    expect(summary(await ask('a=1', 'a=1', 'x=1', perMinute, 'b=1'))).toEqual([
      'OK',
      'OK 1',
      'OK 1',
      'OK 0',
      'OK 6',
      'OK 9',
    ]);
    expect(summary(await ask('a=1', 'b=1', 'a=1'))).toEqual(['OVER_LIMIT', 'OVER_LIMIT 0', 'OK 9', 'OVER_LIMIT 0']);
  });

  it('takes the cost from the descriptor, else the request, where 0 means 1', async () => {
    const { grpc, status } = await start(`
      - { key: a, ${perHour(100)} }`);
    const ask = async (hits, ...list) => summary(await grpc.shouldRateLimit('edge', list, hits));
    expect(await ask(0, 'a=1')).toEqual(['OK', 'OK 99']);
    expect(await ask(10, 'a=1', descriptor('a=2', { hits: 3 }))).toEqual(['OK', 'OK 89', 'OK 97']);
    expect((await status(descriptor('a=1', { hits: 2n ** 64n - 1n }))).code).toBe('OVER_LIMIT');
    expect((await status('a=1')).remaining).toBe(88);
  });

  it('lets a cost of 0 pass at the limit, and refuses it once charge_refusals has run up a debt', async () => {
    const { ask, status, warnings } = await start(`
      - { key: tokens, ${perHour(100, 'charge_refusals: true')} }
      - { key: calls, ${perHour(10)} }`);
    const tokens = (hits) => descriptor('tokens=ann', { hits });
    expect(await status(tokens(0))).toMatchObject({ code: 'OK', remaining: 100 });
    await status(tokens(100));
    expect(await status(tokens(0))).toMatchObject({ code: 'OK', remaining: 0 });
    expect((await status(tokens(30))).code).toBe('OVER_LIMIT');
    expect(summary(await ask(tokens(0), 'calls=ann'))).toEqual(['OVER_LIMIT', 'OVER_LIMIT 0', 'OK 10']);
    expect(warnings()).toEqual([]);

    await status(descriptor('calls=ann', { hits: 0 }));
    expect(warnings()).toEqual([expect.stringMatching(/^edge\.calls .*charge_refusals: true/)]);
  });

  it.each(['fixed-window', 'sliding-window', 'sliding-log', 'token-bucket'])(
    'refunds negative hits, down to nothing used, in a %s',
    async (algorithm) => {
      const { status } = await start(`
      - { key: a, ${perHour(10, `algorithm: ${algorithm}`)} }`);
      const refund = (hits) => status(descriptor('a=1', { hits, isNegative: true }));
      await status(descriptor('a=1', { hits: 10 }));
      expect((await status('a=1')).code).toBe('OVER_LIMIT');
      expect(await refund(3)).toMatchObject({ code: 'OK', remaining: 3 });
      expect((await status('a=1')).remaining).toBe(2);
      expect(await refund(1000)).toMatchObject({ code: 'OK', remaining: 10 });
      expect((await status(descriptor('a=1', { hits: 11 }))).code).toBe('OVER_LIMIT');
    },
  );

  it('counts a shadow limit on its own, and never refuses for it', async () => {
    const { ask } = await start(`
      - { key: trial, shadow_mode: true, ${perHour(2)} }
      - { key: real, ${perHour(1)} }`);
    expect(summary(await ask('trial=1', 'real=1'))).toEqual(['OK', 'OK 1', 'OK 0']);
    expect(summary(await ask('trial=1', 'real=1'))).toEqual(['OVER_LIMIT', 'OK 0', 'OVER_LIMIT 0']);
    expect(summary(await ask('trial=1', 'real=2'))).toEqual(['OK', 'OK 0', 'OK 0']);
  });

  it('refuses in quota mode only when every quota is spent', async () => {
    const { ask } = await start(`
      - { key: small, quota_mode: true, rate_limit: { unit: minute, requests_per_unit: 1 } }
      - { key: large, quota_mode: true, ${perHour(2)} }
      - { key: all, ${perHour(10)} }
      - { key: banned, ${perHour(0)} }`);
    const all = ['small=1', 'large=1', 'all=1'];
    expect(summary(await ask('small=1', 'banned=1'))).toEqual(['OVER_LIMIT', 'OK 1', 'OVER_LIMIT 0']);
    expect(summary(await ask(...all))).toEqual(['OK', 'OK 0', 'OK 1', 'OK 9']);
    expect(summary(await ask(...all))).toEqual(['OK', 'OVER_LIMIT 0', 'OK 0', 'OK 8']);
    const refused = await ask(...all);
    expect(summary(refused)).toEqual(['OVER_LIMIT', 'OVER_LIMIT 0', 'OVER_LIMIT 0', 'OK 8']);
    expect(refused.headers).toEqual({ 'retry-after': '60' });
  });

  it.each([
    ['algorithm: token-bucket, capacity: 3', 3, 43_200],
    ['algorithm: Sliding Window', 2, 126_000],
    ['algorithm: sliding-window, segments: 24', 2, 88_200],
    ['algorithm: sliding-log', 2, 86_400],
    ['algorithm: calendar-quota, time_zone: Asia/Tokyo', 2, 50_400],
    ['algorithm: fixed-window', 2, 82_800],
  ])('decides 2 a day at 01:00 with %s', async (keys, burst, waitSeconds) => {
    const { ask, time } = await start(`
      - { key: a, rate_limit: { unit: day, requests_per_unit: 2, ${keys} } }`);
    time.now += 3_600_000;
    for (let i = 0; i < burst; i++) expect((await ask('a=1')).code).toBe('OK');
    expect((await ask('a=1')).headers).toEqual({ 'retry-after': String(waitSeconds) });
  });
}

describe('Envoy descriptors in memory', () => chargingTests(() => ''));

describeWith(['redis-server'], 'Envoy descriptors on Redis', () => {
  let redis;
  let stores = 0;
  beforeAll(async () => {
    redis = await startRedis();
  });
  afterAll(() => redis.stop());
  chargingTests(() => `store: { url: "${redis.url}", prefix: "test${stores++}:" }\nstoreTimeout: 10s`);
});
