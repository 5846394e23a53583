import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { THREAD_FROM_BYTES } from '../../src/replay/logs/threaded-reader.js';
import { start } from '../support/processes.js';
import { caddy, combined, exactly, fileOf, gateway, rulesOf, times } from './samples.js';

// A thread cannot load TypeScript, so these tests run the built command.
const replay = (...args) => start(process.execPath, ['dist/esm/cli/main.js', 'replay', RULES, '--json', ...args]);

const RULES = rulesOf([
  { name: 'agents', by: 'header:User-Agent', limits: [exactly(50)], countStatuses: [200] },
  { name: 'host', match: { host: 'api.test' }, limits: ['50/min'], overrides: [{ tier: 'pro', limits: ['99/min'] }] },
  { name: 'slots', match: { method: 'POST', path: '/slow' }, limits: [{ algorithm: 'concurrency', limit: 1 }] },
]);

const LOG = times(7000, (i) => [
  combined(i / 10, { tail: ` "-" "agent-${i % 2}"`, status: i % 3 ? 200 : 404 }),
  caddy(i / 10, { client_ip: `10.0.0.${i % 3}`, headers: { 'User-Agent': [`agent-${i % 5}`] } }),
  gateway(i / 10, { client: `c${i % 7}`, tier: 'pro', method: 'POST', path: '/slow', durationMs: 900 }),
  'junk'.padEnd(200, '.'),
])
  .flat()
  .join('\n');

test('a large file, read on another thread, gives the report that a pipe gives', async () => {
  expect(LOG.length).toBeGreaterThan(THREAD_FROM_BYTES);
  const file = fileOf(LOG);
  const [threaded, piped] = [replay(file), replay()];
  piped.child.stdin.end(LOG);
  expect([await threaded.exited, await piped.exited]).toEqual([0, 0]);
  const report = JSON.parse(threaded.output());
  expect(report).toEqual(JSON.parse(piped.output().replaceAll('"standard input"', JSON.stringify(file))));
  expect(report).toMatchObject({ lines: 28_000, requests: 21_000 });
  expect(report.rules.map(({ refused }) => refused > 0)).toEqual([true, true, true]);
});

test('a failure on that thread reaches the user', async () => {
  const cut = fileOf(gzipSync(LOG).subarray(0, 5000));
  const run = replay(fileOf(LOG), cut);
  expect(await run.exited).toBe(1);
  expect(run.output()).toContain(`Cannot read ${cut}: its gzip data is cut short`);
});
