import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { fleetClient } from '../support/fleet-client.js';
import { freePort, ROOT, scratchFolder, start } from '../support/processes.js';

export function testWorkersIn(app: string) {
  test('four workers admit exactly the limit while each is killed, and another app has its own', async () => {
    cpSync(join(ROOT, 'test/hosts/workers'), app, { recursive: true });
    const TMPDIR = scratchFolder();
    async function startApp() {
      const PORT = await freePort();
      const primary = start(process.execPath, ['primary.mjs'], { cwd: app, env: { PORT, TMPDIR } });
      onTestFinished(() => primary.stop());
      return { ...fleetClient(PORT), primary };
    }
    const { admitted, workers, primary } = await startApp();
    const gone = [];
    const first = await workers(4);
    // Some workers meet /a first, and others /b.
    expect([await admitted('/a', 2), await admitted('/b', 4)]).toEqual([2, 4]);
    for (const worker of first) {
      for (const path of ['/a', '/b', '/rules']) expect(await admitted(path, 9)).toBe(9);
      process.kill(worker, 'SIGKILL');
      gone.push(worker);
      await workers(4, gone);
    }
    expect(await Promise.all(['/a', '/b', '/rules'].map((path) => admitted(path, 60)))).toEqual([12, 10, 14]);
    expect(primary.output()).toBe('');

    const other = await startApp();
    await other.workers(4);
    expect(await other.admitted('/a', 60)).toBe(50);
  }, 120_000);
}
