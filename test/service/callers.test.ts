import { expect, test } from 'vitest';
import { digest } from '../support/rules.js';
import { startEnvoyService, startService } from '../support/service.js';

test.each([
  [{}, 200],
  [{ 'sec-fetch-site': 'same-origin' }, 200],
  [{ 'sec-fetch-site': 'same-site', origin: 'http://localhost:3000' }, 403],
  [{ origin: 'http://other.example' }, 403],
])('a call with %j gets %i', async (headers, status) => {
  const { send } = await startService('service: { listen: 0 }\nrules: [{ name: api, limits: 9/h }]');
  expect((await send('/v1/check', { rule: 'api', key: 'ann' }, headers)).status).toBe(status);
});

test("a descriptor's secret is neither stored nor shown", async () => {
  const { runtime, ask } = await startEnvoyService(`
    - key: generic_key
      descriptors: [{ key: api_key, detailed_metric: true, rate_limit: { unit: hour, requests_per_unit: 3 } }]`);
  const heard = [];
  runtime.onOutcome(({ rule, key }) => heard.push([rule.name, key]));
  await ask('generic_key=search,api_key=hunter2');
  const hidden = digest('hunter2').slice(0, 32);
  expect(heard).toEqual([[`edge.generic_key_search.api_key#${hidden}`, `generic_key=search,api_key#${hidden}`]]);
});
