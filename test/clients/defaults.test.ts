import { describe, expect, onTestFinished, test } from 'vitest';
import { loadRules } from '../../src/config/index.js';
import { LIVE_KEYS, parseConfig } from '../../src/config/read.js';
import { RuleSet } from '../../src/rules/rule-set.js';
import { withOpenListeners } from '../../src/server/startup-settings.js';
import { MemoryBackend } from '../../src/stores/memory/index.js';
import { send, startApi } from '../gateway/setup.js';
import { digest, fileWith, mistakesIn } from '../support/rules.js';
import { startServer } from '../support/server.js';

const KEYS = `keys: [{ id: ann, sha256: "${digest('ann-key')}" }]`;
const PROVIDER_KEY = 'Authorization: Bearer provider-key';

describe("an upstream that holds a provider's key", () => {
  const fileFor = (url, clients, header) => `
gateway:
  listen: 0
  upstream: [{ match: { path: /v1/** }, url: "${url}", headers: { ${header} } }, "${url}"]
clients: { ${clients} }
exempt: [192.0.2.1]
trustedProxies: [loopback]
rules: [{ name: a, match: { path: [/v1/chat, /public] }, limits: 100/min }]`;
  // The second meets no rule, and the last goes to the other upstream.
  const PATHS = ['/v1/chat', '/v1/files', '/public/../v1/files', '/public'];

  test.each([
    [KEYS, PROVIDER_KEY, [401, 401, 401, 200]],
    [`${KEYS}, unknown: allow`, PROVIDER_KEY, [200, 200, 200, 200]],
    [`${KEYS}, unknown: reject`, 'X-Team: red', [401, 401, 401, 401]],
    [KEYS, 'X-Team: red', [200, 200, 200, 200]],
    ['jwt: { secret: thirty-two-characters-of-secrecy }', 'X-Goog-Api-Key: provider-key', [401, 401, 401, 200]],
    ['', PROVIDER_KEY, [200, 200, 200, 200]],
  ])('under { %s } and %s, gives strangers %j, as explain and replay do', async (clients, header, expected) => {
    const api = await startApi();
    const text = fileFor(api.url, clients, header);
    const server = await startServer(text);
    onTestFinished(server.stop);
    const statuses = (headers) =>
      Promise.all(PATHS.map(async (path) => (await send(server.url(), path, { headers })).status));
    expect(await statuses({ 'x-api-key': 'made-up' })).toEqual(expected);
    expect(api.seen).toHaveLength(expected.filter((status) => status === 200).length);
    expect(await statuses({ 'x-forwarded-for': '192.0.2.1' })).toEqual([200, 200, 200, 200]);
    if (clients.includes(KEYS)) expect(await statuses({ 'x-api-key': 'ann-key' })).toEqual([200, 200, 200, 200]);

    const unset = text.replace('provider-key', `"\${UNSET}"`).replace('Bearer "', '"');
    const offline = new RuleSet(parseConfig(unset, 'rules.yaml', {}, LIVE_KEYS), new MemoryBackend({}));
    const verdictOn = (target) => offline.demandFor({ method: 'GET', target, address: '::1', header() {} }).verdict;
    expect(PATHS.map((path) => verdictOn(path)?.status ?? 200)).toEqual(expected);
  });

  test('means nothing to middleware that loads the same file', async () => {
    const rules = await loadRules(fileWith(fileFor('http://127.0.0.1:1', KEYS, PROVIDER_KEY)));
    onTestFinished(() => rules.close());
    expect(rules.demandFor({ method: 'GET', target: '/v1/chat', address: '::1', header() {} }).verdict).toBe(undefined);
  });
});

describe('the service beyond loopback', () => {
  const configWith = (sections) => parseConfig(`rules: []\n${sections}`, 'rules.yaml');

  test.each(['listen: "0.0.0.0:8081"', 'listen: 8081, grpc: "[::]:8082"'])('needs a token: %s', (setting) => {
    expect(mistakesIn(`rules: []\nservice: { ${setting} }`)).toEqual([expect.stringContaining('or token: false')]);
    expect(configWith(`service: { ${setting}, token: abc }`).service.token).toBe('abc');
    expect(configWith(`service: { ${setting}, token: false }`).service.token).toBe(false);
  });

  test('token: false asks for none', async () => {
    const server = await startServer('service: { listen: 0, token: false }\nrules: [{ name: a, limits: 1/h }]');
    onTestFinished(server.stop);
    expect(
      (
        await send(server.url('service'), '/v1/auth', {
          headers: { 'x-forwarded-uri': '/', 'x-forwarded-method': 'GET' },
        })
      ).status,
    ).toBe(200);
  });

  test('keeps its token, as admin does, when a reload moves it to loopback', () => {
    const open = configWith('service: { listen: "0.0.0.0:1", token: a }\nadmin: { listen: "0.0.0.0:2", token: b }');
    const { service, admin } = withOpenListeners(
      configWith('service: { listen: 1 }\nadmin: { listen: 2 }'),
      open,
      open,
    );
    expect([service.token, admin.token]).toEqual(['a', 'b']);
  });
});
