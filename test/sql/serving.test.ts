import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { forTest } from '../remote/fixtures.js';
import { inTurn } from '../stores/contract/calls.js';
import { PASSWORD, startPostgres } from '../support/postgres.js';
import { eventually, scratchFolder } from '../support/processes.js';
import { describeWith } from '../support/programs.js';
import { startServer } from '../support/server.js';

const rulesOn = (store: string, limits = '3/h') => `
store: ${store}
storeTimeout: 10s
service: { listen: 0 }
admin: { listen: 0 }
rules: [{ name: api, limits: ${limits} }]
`;

const statusesOf = (server, count) =>
  inTurn(count, async () => {
    const headers = { 'x-forwarded-method': 'GET', 'x-forwarded-uri': '/', 'x-forwarded-for': '203.0.113.7' };
    return (await fetch(`${server.url('service')}/v1/auth`, { headers })).status;
  });

async function expectCountsToOutliveARestart(store: string, folder = scratchFolder()) {
  const options = { folder, clock: () => Date.UTC(2100, 0) };
  const first = await startServer(rulesOn(store), options);
  expect(await statusesOf(first, 2)).toEqual([200, 200]);
  await first.stop();
  expect(await statusesOf(forTest(await startServer(rulesOn(store), options)), 2)).toEqual([200, 429]);
}

it.each(['sqlite:counts.db', 'sqlite://./counts.db', '{ url: "sqlite://FOLDER/counts.db", prefix: "shop:" }'])(
  'keeps counts beside the rules file under %s',
  async (store) => {
    const folder = scratchFolder();
    await expectCountsToOutliveARestart(store.replace('FOLDER', folder), folder);
    expect(existsSync(join(folder, 'counts.db'))).toBe(true);
  },
);

describeWith(['postgres'], 'a server on PostgreSQL', () => {
  it('keeps counts in the table that is named, and shows no password when it is refused', async () => {
    const postgres = forTest(await startPostgres());
    await expectCountsToOutliveARestart(`{ url: "${postgres.url.replace('postgres', 'postgresql')}", table: counts }`);
    expect(await postgres.query("SELECT FROM counts WHERE key NOT LIKE 'sluicegate::%'")).toHaveLength(1);

    for (const url of [postgres.url.replace(PASSWORD, 'hunter2'), `${postgres.url}?password=hunter2`]) {
      const server = forTest(await startServer(rulesOn(url).replace('10s', '50ms')));
      await eventually(async () => {
        await statusesOf(server, 1);
        return JSON.stringify(server.logs).includes('password authentication failed');
      });
      const read = async (path) => (await fetch(server.url('admin') + path)).text();
      const pages = await Promise.all(['/api/dashboard', '/metrics', '/readyz', '/'].map(read));
      expect(pages[0]).toContain('password authentication failed');
      expect(JSON.stringify([server.logs, pages])).not.toContain('hunter2');
    }
  });
});

it.each([
  ['"sqlite:"', '3/h', "Write the file's path alone"],
  ['sqlite:counts.db?mode=ro', '3/h', "Write the file's path alone"],
  ['{ url: "sqlite:counts.db", table: counts }', '3/h', 'The SQLite store has no use for it'],
  ['{ url: "redis://127.0.0.1:1", table: counts }', '3/h', 'The Redis store has no use for it'],
  ['{ url: "postgres://127.0.0.1:1/shop", password: hunter2 }', '3/h', 'The PostgreSQL store has no use for it'],
  ['postgres://app:hunter2/x@127.0.0.1:1/shop', '3/h', '%2F'],
  ['postgres//app:hunter2@127.0.0.1:1/shop', '3/h', 'postgres://user@host/database'],
  ['host=127.0.0.1 password=hunter2', '3/h', 'postgres://user@host/database'],
  ['sqlite:counts.db', '{ algorithm: sliding-log, limit: 40000, window: 1h }', 'Use at most 30,000'],
])('refuses the store %s with %s', async (store, limits, remedy) => {
  const { message } = await startServer(rulesOn(store, limits)).catch((error) => error);
  expect(message).toMatch(/rules\.yaml:\d+: /);
  expect(message).toContain(remedy);
  expect(message).not.toContain('hunter2');
});
