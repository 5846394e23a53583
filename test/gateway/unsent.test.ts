import { expect, test } from 'vitest';
import { replay } from '../../src/replay/replay.js';
import { fileOf } from '../replay/samples.js';
import { eventually, freePort } from '../support/processes.js';
import { startApi, startGateway, startTcpUpstream } from './setup.js';

const MONTHLY = '{ algorithm: calendar-quota, limit: 3, per: month }';
const RULES = `rules:
  - { name: plan, limits: [100/min, ${MONTHLY}] }
  - { name: held, limits: [{ algorithm: concurrency, limit: 9 }, 50/d], action: delay }
  - { name: rate, limits: 100/min }
  - { name: misses, limits: 50/d, countStatuses: [404] }`;

async function start(rules, settings = '') {
  const upstream = [
    { match: { path: '/up' }, url: (await startApi()).url, headers: { 'x-team': 'a' } },
    { match: { path: '/down' }, url: `http://127.0.0.1:${await freePort()}` },
    { match: { path: '/broken' }, url: await startTcpUpstream((socket) => socket.on('data', () => socket.end())) },
  ];
  const gateway = await startGateway({ upstream, rules, settings });
  const statusesOf = async (...calls) => {
    const statuses = [];
    for (const [method, path] of calls.map((call) => call.split(' ')))
      statuses.push((await gateway.send(path, { method })).status);
    return statuses;
  };
  return { ...gateway, statusesOf };
}

const UNSENT = ['GET /nowhere', 'GET /down', 'POST /down', 'TRACE /up'];

test('a request that no upstream saw uses no quota, and still counts toward a rate', async () => {
  const gateway = await start(RULES);
  expect(await gateway.statusesOf(...UNSENT, 'POST /broken')).toEqual([404, 502, 502, 501, 502]);
  const { ratelimit } = (await gateway.send('/up')).headers;
  expect(Object.fromEntries([...ratelimit.matchAll(/"(.+?)";r=(\d+)/g)].map(([, name, r]) => [name, +r]))).toEqual({
    'plan.per-1m': 98,
    'plan.calendar-quota-month': 1,
    'held.concurrency': 8,
    'held.per-1d': 48,
    rate: 94,
    misses: 48,
  });
});

test.each([
  ['', ''],
  ['that delays', ', action: delay'],
  ['that is logged', ''],
])('a lone quota %s gets it back, live and in replay', async (name, action) => {
  const rules = `rules: [{ name: plan, limits: ${MONTHLY}${action} }]`;
  const gateway = await start(rules, name && 'accessLog: stdout');
  const statuses = await gateway.statusesOf(...UNSENT, ...Array(4).fill('GET /up'));
  expect(statuses).toEqual([404, 502, 502, 501, 200, 200, 200, 429]);
  if (!name) return;
  const lines = () => gateway.logs.filter(({ msg }) => msg === 'request');
  await eventually(() => lines().length === 8);
  expect((await replay(gateway.file, [fileOf(lines().map((line) => JSON.stringify(line)))])).refused).toBe(1);
});
