// Follows the first lesson, and the guides that begin with a rules file, as a reader would.
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import OpenAI from 'openai';
import { expect, onTestFinished, test, vi } from 'vitest';
import { listen } from '../support/listen.js';
import { freePort, ROOT, scratchFolder, start, untilListening } from '../support/processes.js';
import { describeWith } from '../support/programs.js';
import { startRedis } from '../support/redis.js';
import { START } from '../support/rules.js';
import { startServer } from '../support/server.js';
import { blocksIn } from './pages.js';

const samples = (page, language) =>
  blocksIn(language)
    .filter(({ path }) => path === `docs/${page}.md`)
    .map(({ code }) => code);

async function statusesOf(urls: string[], init = {}) {
  const statuses = [];
  for (const url of urls) statuses.push((await fetch(url, init)).status);
  return statuses;
}

function newProject() {
  const folder = scratchFolder();
  mkdirSync(join(folder, 'node_modules'));
  symlinkSync(ROOT, join(folder, 'node_modules/sluicegate'));
  symlinkSync(join(ROOT, 'node_modules/express'), join(folder, 'node_modules/express'));
  return folder;
}

async function startApp(code: string) {
  const folder = newProject();
  // These run on the real clock, so the window must not turn, and a loaded machine must not pass for an outage.
  writeFileSync(join(folder, 'server.mjs'), code.replace("'3/min'", "'3/52w', timeoutMs: 10_000"));
  const port = await freePort();
  const app = start(process.execPath, ['server.mjs'], { cwd: folder, env: { ...process.env, PORT: port } });
  onTestFinished(() => app.stop());
  await untilListening(port);
  return `http://127.0.0.1:${port}/`;
}

test('the first lesson gets a 429', async () => {
  const url = await startApp(samples('start', 'js')[0]);
  expect(await statusesOf([url, url, url, url])).toEqual([200, 200, 200, 429]);
});

describeWith(['redis-server'], 'on Redis', () => {
  test('the first lesson shares its limit between two processes', async () => {
    const redis = await startRedis();
    onTestFinished(() => redis.stop());
    const code = samples('start', 'js')[1].replace('redis://127.0.0.1:6379', redis.url);
    const [one, two] = await Promise.all([startApp(code), startApp(code)]);
    expect(await statusesOf([one, two, one, two])).toEqual([200, 200, 200, 429]);
  });
});

/** Serves the guide's first rules file, with `api` as its upstream. */
async function serve(guide: string, api = (_, response) => response.end()) {
  const rules = samples(`guides/${guide}`, 'yaml')[0]
    .replace(/listen: \d+/, 'listen: 0')
    .replace(/http:\/\/127.0.0.1:3000|https:\/\/llm.example.com/, await listen(api));
  return startServer(rules, { clock: () => START });
}

test('a login gets five tries, and then a ban', async () => {
  const server = await serve('login', (_, response) => response.writeHead(401).end());
  const url = `${server.url()}/login`;
  const init = { method: 'POST' };
  expect(await statusesOf(Array(15).fill(url), init)).toEqual([...Array(5).fill(401), ...Array(10).fill(429)]);
  expect((await fetch(url, init)).headers.get('retry-after')).toBe('86400');
});

test('a customer gets their plan, and a stranger 401', async () => {
  const server = await serve('plans');
  const { headers } = await fetch(server.url(), { headers: { 'X-API-Key': 'demo-pro' } });
  expect(headers.get('ratelimit-policy').match(/q=\d+/g)).toEqual(['q=600', 'q=100000']);
  expect(await statusesOf([server.url()])).toEqual([401]);
});

test('a doubled payment is credited once, and the month is billed as the guide says', async () => {
  const [folder, [code]] = [newProject(), samples('guides/plans', 'js')];
  writeFileSync(join(folder, 'bill.mjs'), code);
  const program = start(process.execPath, ['bill.mjs'], { cwd: folder });
  expect([await program.exited, program.output()]).toEqual([0, 'acme,1300,1000,250,50\n']);
  expect(code).toContain(`// ${program.output()}`);
});

test("an SDK reaches the model with the provider's key", async () => {
  vi.stubEnv('PROVIDER_KEY', 'secret');
  onTestFinished(() => void vi.unstubAllEnvs());
  const server = await serve('language-models', (request, response) => {
    response.setHeader('content-type', 'application/json');
    response.end(JSON.stringify({ id: request.headers.authorization }));
  });
  const client = new OpenAI({ baseURL: `${server.url()}/v1`, apiKey: 'demo-ada' });
  const call = client.chat.completions.create({ model: 'small-1', messages: [{ role: 'user', content: 'Hello' }] });
  const { data, response } = await call.withResponse();
  expect([data.id, response.headers.get('x-ratelimit-limit-tokens')]).toEqual(['Bearer secret', '90000']);
});

test('a proxy gets a decision', async () => {
  const server = await serve('load-balancer');
  const headers = { 'X-Forwarded-Method': 'GET', 'X-Forwarded-Uri': '/api/items' };
  const response = await fetch(`${server.url('service')}/v1/auth`, { headers });
  expect([response.status, response.headers.get('x-ratelimit-remaining')]).toEqual([200, '99']);
});
