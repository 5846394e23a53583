import { describe, expect, test } from 'vitest';
import { parseConfig } from '../../src/config/read.js';
import { warningsAbout } from '../../src/config/warnings.js';
import { customerPage } from '../../src/reports/customer-page.js';
import { explain } from '../../src/reports/explain.js';
import { listen } from '../support/listen.js';
import { startCli } from '../support/processes.js';
import { digest, factsOf, fileWith, ruleSetOf } from '../support/rules.js';

const EXAMPLE = 'examples/plans/rules.yaml';

async function run(...args) {
  const command = startCli(args);
  return { code: await command.exited, output: command.output() };
}

describe('check', () => {
  test('passes a valid file', async () => {
    expect(await run('check', EXAMPLE)).toEqual({ code: 0, output: `${EXAMPLE} is valid: 4 rules, 3 API keys.\n` });
  });

  test('lists the mistakes, and fails', async () => {
    const file = fileWith('rules:\n  - nmae: api\n    limits: { limit: 5, window: 60 }\n');
    expect(await run('check', file)).toEqual({
      code: 1,
      output: `${file}:2: rules[0] has an unknown key "nmae". Did you mean name?
${file}:3: rules[0].limits.window cannot be 60. Give it a unit (ms, s, m, h, d or w), as in 60s.
`,
    });
  });

  test('warns of an attribute that nothing gives the gateway', () => {
    const warningsWith = (settings) => [
      ...warningsAbout(parseConfig(`${settings}\nrules: [{ name: api, by: [ip, attr:org], limits: 1/s }]`, '')),
    ];
    const gateway = 'gateway: { listen: 8080, upstream: "http://127.0.0.1:3000" }\n';
    const jwt = (name) => `clients: { jwt: { secret: ${'s'.repeat(32)}, claims: { attrs: { ${name}: claim } } } }`;
    for (const settings of [gateway, gateway + jwt('team')])
      expect(warningsWith(settings)).toEqual([expect.stringContaining('Nothing gives the gateway attr:org')]);
    for (const settings of ['', gateway + jwt('org'), `${gateway}clients: { lookup: { url: "http://127.0.0.1:1" } }`])
      expect(warningsWith(settings)).toEqual([]);
  });

  test('warns of what is valid and can have no effect', () => {
    const text = `
clients: { regionHeader: X-Region, keys: [{ id: a, tier: pro, sha256: ${digest('a')} }] }
rules:
  - name: api
    limits: 1/s
    overrides: [{ tier: pro, limits: 2/s }, { tier: pro, region: IN, limits: 3/s }, { tier: por, limits: 4/s }]`;
    expect([...warningsAbout(parseConfig(text, ''))]).toEqual([
      'clients.regionHeader is believed only from a trusted proxy. List yours in trustedProxies.',
      'In rule api, the override for tier pro and region IN is never used, since the one for tier pro comes first. Move it up.',
      'In rule api, no API key has the tier por. Did you mean pro?',
    ]);
  });
});

describe('explain', () => {
  test('shows the rules that apply, and why the others do not', async () => {
    const { code, output } = await run('explain', EXAMPLE, 'get', '/V1/items/', '--key', 'demo-free', '--region', 'nz');
    expect(code).toBe(0);
    expect(output).toBe(`GET /V1/items/ from 203.0.113.1
Caller: client hobbyist (by its API key), tier free, region nz

api applies, as it matches /v1/**
  counted as  client:hobbyist (by client)
  plan        the override for region AU or NZ
  limits      1 per 1s, in bursts of up to 5 (token bucket)
  cost        1
  when over   refused

monthly applies, as it matches /v1/**
  counted as  client:hobbyist (by client)
  plan        the rule's own, as no override fits
  limits      1000 per calendar month (America/New_York)
  cost        1
  when over   refused

search does not apply: the path is not /v1/search
login does not apply: the method is not POST, and the path is not /login
`);
  });

  test('tells of lists, unknown keys and missing values', async () => {
    const { rules } = ruleSetOf(
      'exempt: 192.0.2.1\nblocked: 192.0.2.2\nrules: [{ name: org, by: header:X-Org, limits: 1/s }]',
    );
    expect(await explain(rules, factsOf('/', { address: '192.0.2.1' }))).toContain('on the exempt list');
    expect(await explain(rules, factsOf('/', { address: '192.0.2.2' }))).toContain('on the blocked list');
    const text = await explain(rules, factsOf('/', { headers: { 'x-api-key': 'hunter2' } }));
    expect(text).toContain('not known (its API key is not listed)');
    expect(text).toContain('ip:203.0.113.7 (by header:x-org; the address stands in for what is missing)');
    expect(text).not.toContain('hunter2');
  });
});

describe('docs', () => {
  const pageOf = (text) => customerPage(parseConfig(text, ''), 'Limits');

  test('gives the limits by tier and endpoint, and the headers', async () => {
    const { output } = await run('docs', EXAMPLE, '--title', 'Acme API limits');
    expect(output).toMatch(/^# Acme API limits\n/);
    expect(output).toContain(`Applies to \`GET\` requests to \`/v1/search\`, counted for each account.

| Who | Limits |
| --- | --- |
| pro or enterprise tier | 3,000 per minute; 4 at a time |
| Everyone else | 30 per minute |

Each request counts as 10.`);
    expect(output).toContain('After 10 refusals within 1 hour, these requests are blocked for 1 day.');
    expect(output).toContain('| `X-RateLimit-Reset` |');
  });

  test('keeps private terms private, and text as text', () => {
    const page = pageOf(`
headers: none
exempt: [insider]
rules:
  - { name: trial, shadow: true, limits: 1/s }
  - name: <b>api</b>
    limits: 1/s
    overrides: [{ client: globex, limits: 777/s }, { tier: a|b, limits: 2/s }]`);
    expect(page).not.toMatch(/insider|trial|globex|777|X-RateLimit/);
    expect(page).toContain('### \\<b\\>api\\</b\\>');
    expect(page).toContain('| a\\|b tier | 2 per second |');
  });

  test('has a retry example that works', async () => {
    const source = /```js\n(.*)```/s.exec(pageOf('rules: []'))[1];
    const fetchWithRetry = new Function(`${source}; return fetchWithRetry`)();
    const answers = [[429, { 'retry-after': '1' }], [200], [429]];
    const url = await listen((_, response) => response.writeHead(...answers.shift()).end());
    expect([(await fetchWithRetry(url)).status, (await fetchWithRetry(url)).status, answers]).toEqual([200, 429, []]);
  });
});
