import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { transformSync } from 'esbuild';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { recipeOf } from '../recipes/page.js';
import { eventually, freePort, start, untilListening } from '../support/processes.js';
import { startRedis } from '../support/redis.js';
import { INSTALL_TIMEOUT_MS, install, run } from './install.js';

const NEXT = 'node_modules/next/dist/bin/next';
const QUIET = { NEXT_TELEMETRY_DISABLED: '1' };

let app: string;
let redis;
let server;
let built: string;
let url: string;

function writeRecipe(heading: string, file: string, append = '') {
  const code = recipeOf(heading).replace('redis://127.0.0.1:6379', redis.url) + append;
  writeFileSync(join(app, file), transformSync(code, { loader: 'ts' }).code);
}

beforeAll(async () => {
  redis = await startRedis();
  app = await install('next', 'next', ['next@16', 'react@19', 'react-dom@19', 'better-auth@1']);
  const globals = "const currentUser = async () => ({ id: 'ann' }); const saveFeedback = async () => {};";
  writeRecipe('A Next.js server action', 'app/feedback/recipe.js', globals);
  built = await run(app, process.execPath, [NEXT, 'build'], QUIET);
  const port = await freePort();
  const options = { cwd: app, env: { ...process.env, ...QUIET } };
  server = start(process.execPath, [NEXT, 'start', '--hostname', '127.0.0.1', '--port', `${port}`], options);
  await untilListening(port);
  url = `http://127.0.0.1:${port}`;
}, INSTALL_TIMEOUT_MS);

afterAll(() => Promise.all([server?.stop(), redis?.stop()]));

const statusOf = async (path, headers = {}) => (await fetch(url + path, { headers })).status;
const edge = (name) => statusOf(`/api/edge?case=${name}`);

test('the build finds nothing of Node in what runs on the edge', () => {
  expect(built).toContain('/api/refunded');
  expect(built).not.toMatch(/sluicegate|Node\.js (API|module)/);
});

test('a store of your own admits exactly the limit in edge middleware', async () => {
  const statuses = await Promise.all(Array.from({ length: 12 }, () => edge('burst')));
  expect(statuses.sort()).toEqual([...Array(5).fill(200), ...Array(7).fill(429)]);
});

test.each(['broken', 'silent'])('every call is answered while that store is %s', async (name) => {
  for (let i = 0; i < 5; i++) expect(await edge(name)).toBe(503);
});

test('with `address`, clients are told apart and nothing is logged', async () => {
  const from = (address) => statusOf('/api/address', { 'x-real-ip': address });
  expect([await from('203.0.113.1'), await from('203.0.113.2'), await from('203.0.113.1')]).toEqual([200, 200, 429]);
  expect(server.output()).not.toMatch(/sluicegate|Error/);
});

test.each(['nothing', 'next', 'rewrite'])('middleware that returns %s keeps its charge, and says so', async (name) => {
  const { status, headers } = await fetch(`${url}/api/edge?case=${name}`);
  expect([status, headers.get('x-ratelimit-remaining')]).toEqual([200, '1']);
  expect([await edge(name), await edge(name)]).toEqual([200, 429]);
  expect(server.output()).toContain('countStatuses counts every such request');
});

test('a refund reaches the store before the response, or through `after`', async () => {
  const writes = async (path, method = 'GET') => (await fetch(url + path, { method })).json();
  expect([await writes('/api/refunded'), await writes('/api/after')]).toEqual([2, 1]);
  await eventually(async () => (await writes('/api/after', 'POST')) === 2);
});

test('the server action of the recipe refuses its sixth call', async () => {
  const { node } = JSON.parse(readFileSync(join(app, '.next/server/server-reference-manifest.json'), 'utf8'));
  const init = { method: 'POST', headers: { 'next-action': Object.keys(node)[0], origin: url }, body: '["Hello"]' };
  const replies = [];
  while (replies.length < 6) replies.push(await (await fetch(`${url}/feedback`, init)).text());
  expect(replies.map((reply) => /"sent":true|Try again in 60 minutes/.exec(reply)?.[0])).toEqual([
    ...Array(5).fill('"sent":true'),
    'Try again in 60 minutes',
  ]);
});

test("Better Auth's own rules hold across two instances of the recipe", async () => {
  const logIn = `
    const headers = { 'content-type': 'application/json', 'x-forwarded-for': '203.0.113.7' };
    const body = '{ "email": "ann@example.com", "password": "wrong-password" }';
    const answers = await Promise.all([1, 2, 3].map(() =>
      auth.handler(new Request('http://app.test/api/auth/sign-in/email', { method: 'POST', headers, body }))));
    console.log(answers.map(({ status, headers }) => \`answer \${status} \${headers.get('x-retry-after')}\`).join('\\n'));
    await store.close();`;
  writeRecipe('Better Auth', 'auth.mjs', logIn);
  const variables = { BETTER_AUTH_URL: 'http://app.test', BETTER_AUTH_SECRET: crypto.randomUUID() };
  const outputs = await Promise.all([1, 2].map(() => run(app, process.execPath, ['auth.mjs'], variables)));
  expect(
    outputs
      .join('\n')
      .match(/^answer .*/gm)
      .sort(),
  ).toEqual([...Array(3).fill('answer 401 null'), ...Array(3).fill(expect.stringMatching(/^answer 429 ([1-9]|10)$/))]);
});
