import Fastify from 'fastify';
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { scratchFolder } from '../support/processes.js';

beforeEach(() => void vi.stubEnv('TMPDIR', scratchFolder()).stubEnv('NODE_APP_INSTANCE', '1'));
afterEach(() => void vi.unstubAllEnvs());

/** The library as a new worker has it. */
async function load() {
  vi.resetModules();
  const [{ rateLimit }, rules] = [
    await import('../../src/adapters/fastify.js'),
    await import('../../src/config/index.js'),
  ];
  return { rateLimit, ...rules };
}
const statusesOf = async (visits) => {
  const statuses = [];
  for (const [app, path] of visits) statuses.push((await app.inject(path)).statusCode);
  return statuses;
};

test('like routes keep their own counts, in whatever order each worker meets them', async () => {
  const apps = [];
  while (apps.length < 2) {
    // Not awaited, so the plugin first sees a route when it gets a request.
    const { rateLimit } = await load();
    const app = Fastify().register(rateLimit, { global: false });
    for (const path of ['/a', '/b']) app.get(path, { config: { rateLimit: { limits: '2/d' } } }, async () => 'ok');
    apps.push({ inject: (path) => app.inject(path) });
  }
  const [one, two] = apps;
  const visits = [
    [one, '/a'],
    [one, '/a'],
    [two, '/b'],
    [two, '/a'],
    [one, '/b'],
    [two, '/b'],
  ];
  expect(await statusesOf(visits)).toEqual([200, 200, 200, 429, 200, 429]);
});

test("one worker's refund and block reach another, under rules that hold more than data", async () => {
  const workers = [];
  while (workers.length < 2) {
    const { rateLimit, loadRules } = await load();
    const rule = { name: 'api', match: { path: '/*' }, limits: '1/d', countStatuses: ['2xx'] };
    const rules = await loadRules({ rules: [rule] });
    onTestFinished(() => rules.close());
    const app = Fastify();
    await app.register(rateLimit, { rules, identify: ({ url }) => ({ id: url.slice(1, 4) }) });
    app.get('/*', async ({ url }, reply) => reply.code(url.endsWith('!') ? 404 : 200).send());
    workers.push({ rules, inject: (path) => app.inject(path) });
  }
  const [one, two] = workers;
  expect(await statusesOf([[one, '/ann!']])).toEqual([404]);
  await one.rules.block('bob', '1h');
  expect(
    await statusesOf([
      [two, '/ann'],
      [one, '/ann'],
      [two, '/bob'],
    ]),
  ).toEqual([200, 429, 429]);
});

test('a lone process counts in memory', async () => {
  vi.stubEnv('NODE_APP_INSTANCE', '0');
  expect((await (await load()).loadRules({ rules: [] })).store.kind).toBe('memory');
});
