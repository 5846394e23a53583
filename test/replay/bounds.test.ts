import { expect, test } from 'vitest';
import { MAX_LINE_BYTES } from '../../src/replay/formats/parsed-line.js';
import { REORDER_BYTES } from '../../src/replay/logs/reader.js';
import { start } from '../support/processes.js';
import { combined, fileOf, times } from './samples.js';

// Each bound is tried at its limit in a process with a small heap, within the test's own time limit.

async function replayed(lines) {
  const files = [fileOf('rules: [{ name: api, limits: 100/d }]', 'rules.yaml'), fileOf(lines)];
  const run = start(process.execPath, [
    '--max-old-space-size=256',
    'dist/esm/cli/main.js',
    'replay',
    ...files,
    '--json',
  ]);
  expect(await run.exited).toBe(0);
  return JSON.parse(run.output());
}

test('lines of 64 KiB are read, and a longer one is skipped', async () => {
  const lineOf = (i, length) => combined(i, { request: `GET /${'a'.repeat(length - combined(i).length)}` });
  const report = await replayed(times(300, (i) => lineOf(i, MAX_LINE_BYTES + Number(i === 7))));
  expect(report).toMatchObject({ requests: 299, skipped: [{ reason: 'too-long', count: 1 }] });
}, 30_000);

test('lines that are 8 MiB out of order are put in their place', async () => {
  const span = Math.floor(REORDER_BYTES / (combined(0).length + 1));
  const report = await replayed(times(1.5 * span, (i) => combined(i < span ? span - i : i)));
  expect(report).toMatchObject({ requests: Math.floor(1.5 * span), skipped: [] });
}, 30_000);

test('clients beyond what the heap has room for are counted, and have no figures', async () => {
  const address = (i) => `10.${i >> 16}.${(i >> 8) & 255}.${i & 255}`;
  const { requests, clients, notes } = await replayed(times(250_000, (i) => combined(0, { address: address(i) })));
  expect([requests, notes.at(-1)]).toEqual([250_000, expect.stringContaining(`first ${clients.toLocaleString('en')}`)]);
}, 60_000);
