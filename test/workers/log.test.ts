import { appendFileSync, chmodSync, mkdirSync, readdirSync, rmSync, statSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { createLimiter, fixedWindow, slidingLog } from '../../src/index.js';
import { workerStore } from '../../src/stores/workers/index.js';
import { eventually, scratchFolder } from '../support/processes.js';

let users: string;
beforeEach(() => {
  const temporary = scratchFolder();
  vi.stubEnv('TMPDIR', temporary);
  users = join(temporary, `sluicegate-${process.getuid()}`);
});
const folder = () => join(users, readdirSync(users)[0]);
const limits = [fixedWindow({ limit: 10, window: '1d' }), slidingLog({ limit: 20, window: '1h' })];

function worker(options = {}) {
  const store = workerStore({ clock: () => Date.UTC(2026, 0, 5) });
  onTestFinished(() => store.close());
  return createLimiter({ name: 'api', limits, store, onStoreFailure: 'deny', onEvent() {}, ...options });
}
const leftAfter = async (limiter, key) => (await limiter.consume(key)).limits.map(({ remaining }) => remaining);

test('old logs are removed, and a worker that is in step, far behind or new finds the same counts', async () => {
  const [busy, near, behind] = [worker(), worker(), worker()];
  await behind.consume('ann');
  await busy.block('bob', '1h');
  // No timer runs, so only a call makes a worker read.
  vi.useFakeTimers({ toFake: ['setInterval'] });
  const idle = worker();
  await idle.consume('ann').finally(() => vi.useRealTimers());
  for (let i = 0; i < 140; i++) await (i % 2 ? near : busy).consume(String(i).padEnd(100_000));
  expect(readdirSync(folder()).sort()).toEqual(['2.log', '3.log', '3.snapshot']);
  const late = worker();
  for (const [i, each] of [busy, near, behind, idle, late].entries()) {
    expect(await leftAfter(each, 'ann')).toEqual([7 - i, 17 - i]);
    expect(await leftAfter(each, '0'.padEnd(100_000))).toEqual([8 - i, 18 - i]);
    expect((await each.consume('bob')).reason).toBe('blocked');
  }
});

test.each([
  ['in the middle of a line', '\n{"by":"dead","type":"calls","at":17'],
  ['after its seal, with no snapshot', '\n{"by":"dead","type":"seal"}\n'],
  ['after a line that this release cannot decide', '\n{"by":"dead","type":"calls","policies":[["a","b",[{}]]]}\n'],
])('a worker that died %s changes no count', async (_, bytes) => {
  const first = worker();
  await first.consume('ann');
  appendFileSync(join(folder(), '0.log'), bytes);
  expect([await leftAfter(first, 'ann'), await leftAfter(worker(), 'ann')]).toEqual([
    [8, 18],
    [7, 17],
  ]);
});

test('counts are put back if the folder is removed', async () => {
  const events = [];
  const first = worker({ onEvent: ({ type }) => events.push(type) });
  await first.override('ann', 12, { name: limits[0].name });
  for (let i = 0; i < 4; i++) await first.consume('ann');
  rmSync(users, { recursive: true });
  await eventually(async () => (await worker().usage('ann'))[0].used === 4);
  expect(await leftAfter(first, 'ann')).toEqual([7, 15]);
  expect(events).toEqual(['store-lost']);
});

test('only its user can enter the folder, and one that others can enter is not used', async () => {
  await worker().consume('ann');
  expect([users, folder(), join(folder(), '0.log')].map((path) => statSync(path).mode & 0o777)).toEqual([
    0o700, 0o700, 0o600,
  ]);
  chmodSync(users, 0o755);
  const errors = [];
  expect((await worker({ onEvent: ({ error }) => errors.push(error.message) }).consume('ann')).reason).toBe(
    'unavailable',
  );
  expect(errors[0]).toContain("is not this user's alone");
});

test('the folder of an app that ended an hour ago is removed', async () => {
  for (const name of ['ended', 'running']) mkdirSync(join(users, name), { recursive: true, mode: 0o700 });
  utimesSync(join(users, 'ended'), 0, Date.now() / 1000 - 3601);
  await worker().consume('ann');
  expect(readdirSync(users).filter((name) => name.length < 10)).toEqual(['running']);
});
