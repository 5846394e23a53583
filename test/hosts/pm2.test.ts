import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { fleetClient } from '../support/fleet-client.js';
import { freePort, scratchFolder } from '../support/processes.js';
import { INSTALL_TIMEOUT_MS, install, run } from './install.js';

const home = { PM2_HOME: scratchFolder(), TMPDIR: scratchFolder(), PM2_DISABLE_VERSION_CHECK: 'true' };
let app: string;
const pm2 = (...args) => run(app, join(app, 'node_modules/.bin/pm2'), args, home);

async function startApp(name, settings, env = {}) {
  const PORT = await freePort();
  const apps = [{ name, script: 'app.mjs', env: { PORT, ...env }, ...settings }];
  writeFileSync(join(app, 'apps.json'), JSON.stringify({ apps }));
  await pm2('start', 'apps.json');
  return PORT;
}

beforeAll(async () => {
  app = await install('pm2', 'workers', ['pm2@7']);
  // PM2 would otherwise ask its makers for the latest version on its first run.
  writeFileSync(join(home.PM2_HOME, 'touch'), '');
}, INSTALL_TIMEOUT_MS);
afterAll(() => pm2('kill'), 60_000);

test('four instances admit exactly the limit through a reload, and another app has its own', async () => {
  const { admitted, workers } = fleetClient(await startApp('shop', { instances: 4, exec_mode: 'cluster' }));
  const before = await workers(4);
  const paths = ['/a', '/b', '/rules'];
  for (const path of paths) expect(await admitted(path, 30)).toBe(30);
  await pm2('reload', 'shop');
  await workers(4, before);
  expect(await Promise.all(paths.map((path) => admitted(path, 60)))).toEqual([20, 20, 20]);

  const other = fleetClient(await startApp('blog', { instances: 2, exec_mode: 'cluster' }));
  await other.workers(2);
  expect(await other.admitted('/a', 60)).toBe(50);
}, 180_000);

test('instances in fork mode share counts too', async () => {
  const port = await startApp('forks', { instances: 2, exec_mode: 'fork' }, { PORT_EACH: 'yes' });
  const [first, second] = [fleetClient(port), fleetClient(port + 1)];
  await Promise.all([first.workers(1), second.workers(1)]);
  expect([await first.admitted('/a', 30), await second.admitted('/a', 30)]).toEqual([30, 20]);
}, 120_000);
