import { expect, test } from 'vitest';
import { startEnvoyService, startService } from '../support/service.js';

const RULES = 'rules: [{ name: api, limits: 9/h }]';

test('a listener whose section is dropped keeps its token', async () => {
  const service = await startService(`service: { listen: 0, token: one }\nadmin: { listen: 0, token: two }\n${RULES}`);
  expect(await service.rewrite(RULES)).toEqual({ ok: true });
  const check = (headers) => service.send('/v1/check', { rule: 'api', key: 'ann' }, headers);
  const calls = [check({}), check({ authorization: 'Bearer one' }), fetch(`${service.url('admin')}/metrics`)];
  expect((await Promise.all(calls)).map(({ status }) => status)).toEqual([401, 200, 401]);
});

test('and its Envoy files', async () => {
  const { rewrite, status } = await startEnvoyService(
    ' [{ key: a, rate_limit: { unit: hour, requests_per_unit: 3 } }]',
  );
  await rewrite(RULES);
  expect((await status('a=1')).limit).toBe('3/hour');
});

test('what `check` would warn of is logged once at the start, and again on a reload', async () => {
  const text = `service: { listen: 0 }\nadmin: { listen: 0 }\ntrustedProxies: 0.0.0.0/0
rules: [{ name: api, limits: 9/h, overrides: [{ tier: a, limits: 1/h }, { tier: a, limits: 2/h }] }]`;
  const { warnings, rewrite } = await startService(text);
  const expected = [expect.stringContaining('covers every address'), expect.stringContaining('is never used')];
  expect(warnings()).toEqual(expected);
  await rewrite(text);
  expect(warnings()).toEqual([...expected, ...expected]);
});
