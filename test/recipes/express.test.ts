import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import express from 'express';
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { memoryStore } from '../../src/index.js';
import { listen } from '../support/listen.js';
import { eventually, scratchFolder } from '../support/processes.js';
import { describeWith } from '../support/programs.js';
import { startRedis } from '../support/redis.js';
import { runRecipe } from './page.js';

beforeEach(() => {
  vi.useFakeTimers({ toFake: ['Date'], now: Date.UTC(2030, 0, 1) });
});
afterEach(() => {
  vi.useRealTimers();
  vi.unstubAllGlobals();
  vi.restoreAllMocks();
});

/** Serves the recipe's application, with `handler` behind it. */
async function serve(heading, { globals = {}, handler = (_, res) => res.end(), replace = {}, ...options } = {}) {
  const recipeApp = express();
  for (const [name, value] of Object.entries({ ...globals, recipeApp })) vi.stubGlobal(name, value);
  const exported = await runRecipe(heading, { ...options, replace: { ...replace, 'express()': 'recipeApp' } });
  const url = await listen(recipeApp.use(handler));
  const send = (path = '/', init = {}) => fetch(url + path, init);
  async function statuses(count, path = '/', init = {}) {
    const all = [];
    while (all.length < count) all.push((await send(path, init)).status);
    return all;
  }
  return { ...exported, send, statuses };
}

const admittedThenRefused = (count, status = 200) => [...Array(count).fill(status), 429];
const userIn = (req) => req.headers['x-user'];
const AS_ANN = { headers: { 'x-user': 'ann' } };

describeWith(['redis-server'], 'on Redis', () => {
  test('one limit across several servers', async () => {
    const redis = await startRedis();
    // Redis keeps its own time, so the window must be too long to turn during the test.
    const replace = {
      'redis://127.0.0.1:6379': redis.url,
      '10/s': '10/d',
      'store, onEvent': 'store, timeoutMs: 10_000, onEvent',
    };
    const options = { replace, append: 'export { store };' };
    const servers = [await serve('Go to production', options), await serve('Go to production', options)];
    onTestFinished(() => Promise.all(servers.map(({ store }) => store.close())).then(() => redis.stop()));
    expect([...(await servers[0].statuses(6)), ...(await servers[1].statuses(5))]).toEqual(admittedThenRefused(10));
    expect(await servers[0].statuses(1, '/health')).toEqual([200]);
  });
});

test('plans without a rules file', async () => {
  const userOf = (req) => userIn(req) && { id: userIn(req), plan: 'free' };
  const { send } = await serve('Plans without', { globals: { userOf } });
  const remaining = async (init?) => (await send('/', init)).headers.get('x-ratelimit-remaining');
  expect([await remaining(), await remaining(AS_ANN), await remaining()]).toEqual(['99', '999', '98']);
});

test('plans in a rules file', async () => {
  const file = join(scratchFolder(), 'rules.yaml');
  writeFileSync(file, 'rules: [{ name: api, limits: 1/h, overrides: [{ tier: pro, limits: 3/h }] }]');
  const globals = { userOf: (req) => userIn(req) && { id: userIn(req), plan: 'pro' } };
  const { statuses } = await serve('Plans in middleware', {
    globals,
    replace: { "'rules.yaml'": JSON.stringify(file) },
  });
  expect([await statuses(2), await statuses(4, '/', AS_ANN)]).toEqual([admittedThenRefused(1), admittedThenRefused(3)]);
});

test('login protection counts only failures, however the name is spelt', async () => {
  const logIn = (req, res) => res.sendStatus(req.body.password === 'right' ? 200 : 401);
  const { statuses } = await serve('By user name', { globals: { store: memoryStore(), logIn } });
  const headers = { 'content-type': 'application/json' };
  const attempts = (count, body) => statuses(count, '/login', { method: 'POST', headers, body: JSON.stringify(body) });
  expect(await attempts(6, { username: 'ann', password: 'right' })).toEqual(Array(6).fill(200));
  expect(await attempts(6, { username: 'ann' })).toEqual(admittedThenRefused(5, 401));
  expect([await attempts(1, { username: ' ANN' }), await attempts(1, { username: 'bob' })]).toEqual([[429], [401]]);
});

test('costly routes share one quota', async () => {
  const { send } = await serve('Express routes');
  await send('/reports');
  expect((await send('/items')).headers.get('x-ratelimit-remaining')).toBe('949');
});

test('a cost that is known afterwards is settled', async () => {
  vi.stubGlobal('countTokensUsed', async () => 300);
  const { tokens } = await runRecipe('Settling');
  expect(await tokens.usage('user:42')).toMatchObject([{ used: 300 }]);
});

test('two exports run, ten wait, and the next is turned away', async () => {
  const running = [];
  const { send } = await serve('Express routes', { handler: (_, res) => running.push(res) });
  const calls = Array.from({ length: 13 }, async () => (await send('/export')).status);
  expect([await Promise.race(calls), running.length]).toEqual([503, 2]);
  for (let ended = 0; ended < 12; ended++) (await eventually(() => running[ended])).end();
  expect((await Promise.all(calls)).sort()).toEqual([...Array(12).fill(200), 503]);
});

test('a limit on trial refuses nothing, and says whom it would', async () => {
  const log = vi.spyOn(console, 'log').mockImplementation(() => {});
  const { statuses } = await serve('Express routes');
  expect(await statuses(101, '/feed')).toEqual(Array(101).fill(200));
  expect(log.mock.calls).toEqual([['Would refuse 127.0.0.1']]);
});

test("a refusal in the API's own format", async () => {
  const { statuses, send } = await serve('Express routes');
  await statuses(100, '/search');
  expect(await (await send('/search')).json()).toEqual({ error: { retryAfterMs: 60_000 } });
});
