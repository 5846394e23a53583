// biome-ignore-all lint/suspicious/noTemplateCurlyInString: this is how a rules file names a variable
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import express from 'express';
import { SignJWT } from 'jose';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { rateLimit } from '../../src/adapters/express.js';
import { loadRules } from '../../src/config/index.js';
import { parseConfig } from '../../src/config/read.js';
import { warningsAbout } from '../../src/config/warnings.js';
import { fixedWindow } from '../../src/index.js';
import { replay } from '../../src/replay/replay.js';
import { send } from '../gateway/setup.js';
import { combined, fileOf } from '../replay/samples.js';
import { listen } from '../support/listen.js';
import { eventually, freePort, ROOT, scratchFolder, start, startCli, untilListening } from '../support/processes.js';
import { findProgram } from '../support/programs.js';
import { fileWith, mistakesIn, START } from '../support/rules.js';
import { post } from '../support/service.js';
import { RULES, startEndpoint, useGateways } from './setup.js';

const startGateways = useGateways();

const SECRET = 'thirty-two characters of secrecy';
const JWT = `jwt: { secret: ${SECRET}, claims: { tier: plan } }`;
const TOKEN = await new SignJWT({ sub: 'ada', plan: 'pro', exp: 4e9 })
  .setProtectedHeader({ alg: 'HS256' })
  .sign(Buffer.from(SECRET));
const UNSET = `clients: { lookup: { url: "\${NO_URL}" }, jwt: { secret: "\${NO_SECRET}" }, unknown: reject }${RULES}`;

const startAcme = () => startEndpoint({ 'acme-key': { id: 'acme', limits: { api: '9/d' } } });

async function brief(url, key, headers = {}) {
  const response = await send(url, '/api/x', {
    headers: { ...(key && { authorization: `Bearer ${key}` }), ...headers },
  });
  return `${response.status} ${response.headers['x-ratelimit-limit'] ?? response.headers['www-authenticate']}`;
}

describe('middleware', () => {
  async function startApp(file, options = {}) {
    const rules = await loadRules(fileWith(file), { clock: () => START, ...options });
    onTestFinished(() => rules.close());
    const identify = (request) => JSON.parse(request.headers['x-user'] ?? 'null');
    const url = await listen(express().use(rateLimit({ rules, identify }), (_, response) => response.end()));
    return { rules, call: (key, user = undefined) => brief(url, key, user && { 'x-user': JSON.stringify(user) }) };
  }

  test('knows keys and tokens, and asks nothing about a caller whom it knows', async () => {
    const endpoint = await startAcme();
    const events = [];
    const { rules, call } = await startApp(`clients: { ${endpoint.setting}, ${JWT}, unknown: reject }${RULES}`, {
      onEvent: ({ type, error }) => events.push(`${type}: ${error.message}`),
    });
    const answers = [call('acme-key'), call(TOKEN), call(), call('other-key', { id: 7, limits: { api: '70/h' } })];
    expect(await Promise.all(answers)).toEqual(['200 9', '200 5', '401 Bearer', '200 70']);
    expect(endpoint.asked).toEqual(['acme-key']);
    endpoint.fault = (response) => response.writeHead(500).end();
    rules.forget('acme');
    expect(await call('acme-key')).toBe('503 undefined');
    expect(events).toEqual(['lookup-error: clients.lookup failed: it answered with status 500']);
  });

  test('takes limits from lookupKey, which fills in what identify leaves out', async () => {
    const lookupKey = vi.fn((key) => ({
      id: 'acme',
      tier: 'pro',
      limits: key === 'own' ? { api: [fixedWindow({ limit: 8, window: '1d' }), '20/s'] } : null,
    }));
    const { call } = await startApp(`clients: { lookup: { url: "\${NO_URL}" } }${RULES}`, { lookupKey });
    const answers = [await call('own'), await call('a', { id: 'acme' }), await call('b', { id: 'ada', tier: 'free' })];
    expect([answers, lookupKey.mock.calls.flat()]).toEqual([
      ['200 8', '200 5', '200 2'],
      ['own', 'a'],
    ]);
  });
});

test('behind nginx, the service knows keys and tokens, and a stranger gets 401', async () => {
  const { a, api, storedKeys } = await startGateways(`${(await startAcme()).setting}, ${JWT}, unknown: reject`);
  const [port, folder] = [await freePort(), scratchFolder()];
  const site = readFileSync(join(ROOT, 'examples/proxies/nginx.conf'), 'utf8')
    .replace('listen 8080', `listen 127.0.0.1:${port}`)
    .replace('http://app', api.url)
    .replace('http://sluicegate', a.url('service'));
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((kind) => `${kind}_temp_path ${kind};`);
  const main = 'daemon off; master_process off; pid nginx.pid; error_log stderr; events {}';
  writeFileSync(join(folder, 'nginx.conf'), `${main} http { access_log off; ${temporary.join(' ')} ${site} }`);
  onTestFinished(() => nginx.stop());
  const nginx = start(findProgram('nginx'), ['-p', folder, '-c', 'nginx.conf']);
  await untilListening(port);
  const answers = ['acme-key', TOKEN, 'made-up'].map((key) => brief(`http://127.0.0.1:${port}`, key));
  expect(await Promise.all(answers)).toEqual(['200 9', '200 5', '401 Bearer']);

  const check = async (key) => (await post(`${a.url('service')}/v1/check`, { rule: 'api', key, receipt: true })).body;
  const { receipt, ...first } = await check('acme');
  await post(`${a.url('service')}/v1/settle`, { receipt, cost: 3 });
  expect([first, await check('acme-key')]).toMatchObject([{ remaining: 7 }, { remaining: 4 }]);
  const seen = [await storedKeys(), a.logs, (await send(a.url('admin'), '/metrics')).body];
  seen.push((await send(a.url('admin'), '/api/dashboard')).body);
  expect(JSON.stringify(seen)).not.toMatch(new RegExp(`acme-key|made-up|lookup-secret|${TOKEN.split('.')[2]}`));
});

describe("a client's own limits, in the service", () => {
  const limits = [
    { algorithm: 'concurrency', limit: 1 },
    { capacity: 50, refill: '1/h' },
    { algorithm: 'adaptive-concurrency' },
  ];
  const call = async (server, route, body) => (await post(`${server.url('service')}/v1/${route}`, body)).body;
  const usedOn = async (server) =>
    (await call(server, 'usage', { rule: 'api', key: 'acme', limits: limits.slice(0, 2) })).map(({ used }) => used);

  test('are settled by an instance that has never heard of them', async () => {
    const { a, b } = await startGateways(
      (await startEndpoint({ 'acme-key': { id: 'acme', limits: { api: limits } } })).setting,
    );
    await a.call('acme-key');
    await eventually(async () => (await usedOn(b))[0] === 0);
    const { receipt } = await call(a, 'check', { rule: 'api', key: 'acme' });
    expect(await usedOn(b)).toEqual([1, 2]);
    expect(await call(b, 'settle', { receipt, cost: 30 })).toEqual({ settled: true });
    expect(await usedOn(b)).toEqual([0, 31]);
  });

  test('can be given with a check or a peek', async () => {
    const { a, b } = await startGateways('');
    const check = { rule: 'api', key: 'acme', limits };
    const { receipt } = await call(a, 'check', { ...check, cost: 20 });
    expect(await call(b, 'peek', check)).toMatchObject({ allowed: false, limit: 1 });
    await call(b, 'settle', { receipt, cost: 5 });
    expect(await usedOn(a)).toEqual([0, 5]);
    expect((await post(`${a.url('service')}/v1/check`, { ...check, limits: '5' })).status).toBe(400);
  });
});

test('a client upgrades on the gateway that is told to forget it', async () => {
  const endpoint = await startAcme();
  const { a, b } = await startGateways(endpoint.setting);
  await Promise.all([a.call('acme-key'), b.call('acme-key'), a.call('next-key')]);
  for (const key of ['acme-key', 'next-key']) endpoint.customers[key] = { id: 'acme', limits: { api: '90/d' } };
  const asJson = { 'content-type': 'application/json' };
  const { body } = await post(`${a.url('admin')}/api/client/forget`, { client: 'acme' }, asJson);
  expect(body).toEqual({ forgotten: 1 });
  const answers = [await a.brief('acme-key'), await a.brief('next-key'), await b.brief('acme-key')];
  expect(answers).toEqual(['200 87/90', '200 86/90', '200 4/9']);
});

test("a client's own limits are in the unit of their rule", async () => {
  const endpoint = await startEndpoint({ key: { id: 'acme', limits: { budget: '12.50/d' } } });
  const rules = 'rules: [{ name: budget, cost: { prices: { "*": { input: 1, output: 1 } } }, limits: 1/d }]';
  const { a } = await startGateways(endpoint.setting, { rules });
  const call = { method: 'POST', headers: { 'content-type': 'application/json' }, body: '{"model":"m","messages":[]}' };
  expect((await a.call('key', call)).headers['x-ratelimit-limit']).toBe('12500000');
});

test('replay takes callers from the log, needs no secret, and says what it could not do', async () => {
  const { a } = await startGateways(`${(await startAcme()).setting}, ${JWT}, unknown: reject`);
  for (const key of [TOKEN, TOKEN, TOKEN, 'acme-key', 'made-up']) await a.call(key);
  const logged = () => a.logs.filter(({ msg }) => msg === 'request');
  await eventually(() => logged().length === 5);
  expect(logged().map(({ client }) => client)).toEqual(['ada', 'ada', 'ada', 'acme', undefined]);
  expect(await replay(fileWith(UNSET), [fileOf(logged().map((line) => JSON.stringify(line)))])).toMatchObject({
    refused: 1,
    rules: [{ matched: 4, refused: 0, clients: 2 }],
    notes: [expect.stringContaining("no client's own limits applied")],
  });
  const report = await replay(fileWith(UNSET), [
    fileOf([0, 1, 2].map((second) => combined(second, { request: 'GET /api/x' }))),
  ]);
  expect([report.refused, report.notes.join()]).toEqual([
    1,
    expect.stringMatching(/No key was looked up.*not refused/),
  ]);
});

test('explain asks about a key or a token, and docs tells customers what to send', async () => {
  const file = fileWith(`clients: { ${(await startAcme()).setting}, ${JWT}, unknown: reject }${RULES}`);
  async function run(...args) {
    const command = startCli(args);
    await command.exited;
    return command.output();
  }
  const [key, token, nobody, page] = await Promise.all([
    run('explain', file, 'GET', '/api/x', '--key', 'acme-key'),
    run('explain', file, 'GET', '/api/x', '--key', TOKEN),
    run('explain', fileWith(UNSET), 'GET', '/api/x'),
    run('docs', fileWith(UNSET)),
  ]);
  expect(key).toMatch(/Caller: client acme \(by its API key\).*the client's own, from the lookup\n.*9 per 1d/s);
  expect(token).toContain('Caller: client ada (by its token), tier pro');
  expect(nobody).toContain('The request gets 401.');
  expect(page).toContain('`Authorization: Bearer TOKEN`. Without a valid key or token, you get `401 Unauthorized`.');
});

describe('check', () => {
  test.each([
    ['lookup: { url: "example.com/keys" }', 'Write a URL that starts with http'],
    ['lookup: { url: "http://user:hunter2@example.com" }', 'Take the user and the password out'],
    ['jwt: { audience: api }', 'Add one of: jwksUrl, secret, publicKeyFile.'],
    ['jwt: { jwksUrl: "https://example.com", secret: hunter2 }', 'Remove one of the two.'],
    ['jwt: { secret: "-----BEGIN PUBLIC KEY-----hunter2" }', 'use publicKeyFile'],
    ['jwt: { jwksUrl: "https://example.com" }', "Add your API's audience, or audience: false."],
    ['jwt: { publicKeyFile: key.pem }', "Add your API's audience, or audience: false."],
    ['unknown: rejcet', 'Did you mean reject?'],
  ])('refuses %s', (setting, remedy) => {
    const mistakes = mistakesIn(`rules: []\nclients: { ${setting} }`);
    expect(mistakes).toEqual([expect.stringContaining(remedy)]);
    expect(mistakes[0]).not.toContain('hunter2');
  });

  test.each([
    ['jwt: { secret: short }', 'Use 32 characters or more.'],
    ['unknown: reject', 'holds only where a rule counts by client'],
  ])('warns of %s', (setting, words) => {
    const config = parseConfig(`rules: [{ name: a, by: ip, limits: 1/s }]\nclients: { ${setting} }`, 'rules.yaml');
    expect([...warningsAbout(config)]).toEqual([expect.stringContaining(words)]);
  });
});
