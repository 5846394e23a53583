import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import { calendarQuota, createLimiter, slidingLog } from '../../src/index.js';
import { TrackedBackend } from '../../src/stores/memory/saved/backend.js';
import { openSavedStore, readSavedStore } from '../../src/stores/memory/saved/index.js';
import { SavedLog } from '../../src/stores/memory/saved/journal.js';
import { eventually, scratchFolder, startCli } from '../support/processes.js';
import { startServer, startServerProcess } from '../support/server.js';
import { post } from '../support/service.js';

const START = Date.UTC(2100, 0, 10);
const DAY_MS = 86_400_000;
const MONTHLY = calendarQuota({ limit: 1e6, per: 'month' });

function folderOfCounts() {
  const folder = scratchFolder();
  const path = join(folder, 'rules.yaml.counts');
  const time = { now: START };
  const clock = () => time.now;
  const problems = [];
  const on = (store, limits = MONTHLY) => createLimiter({ name: 'api', store, limits });
  return {
    folder,
    path,
    time,
    clock,
    problems,
    on,
    async open(isNeeded = true) {
      const store = await openSavedStore({ path, clock, isNeeded, onProblem: (message) => problems.push(message) });
      onTestFinished(() => store.close());
      return store;
    },
    async saved(keys) {
      const limiter = on(await readSavedStore(path, { clock }));
      return Promise.all(keys.map(async (key) => (await limiter.usage(key))[0].used));
    },
  };
}

describe('a counts file', () => {
  test('gives the decisions of a store that never stopped, under limits of a day or more', async () => {
    const limits = [calendarQuota({ limit: 30, per: 'week' }), '20/2d', slidingLog({ limit: 12, window: '1d' })];
    const key = fc.constantFrom('a', 'ü\ud800', '#hash', 'long'.repeat(50));
    const step = fc.tuple(
      fc.constantFrom('consume', 'consume', 'consume', 'block', 'unblock', 'reset', 'restart'),
      key,
    );
    const steps = fc.array(fc.tuple(step, fc.integer({ min: 1, max: 6 }), fc.nat(DAY_MS / 4)), { size: 'medium' });
    const check = async (all) => {
      const { open, on, time, clock, problems } = folderOfCounts();
      const steady = on(new TrackedBackend({ clock }), limits);
      let store = await open();
      for (const [[action, key], cost, waitMs] of all) {
        time.now += waitMs;
        if (action === 'restart') store = await store.close().then(open);
        const act = (limiter) => (action === 'block' ? limiter.block(key, '10h') : limiter[action]?.(key, cost));
        expect(await act(on(store, limits))).toEqual(await act(steady));
      }
      await store.close();
      expect(problems).toEqual([]);
    };
    await fc.assert(fc.asyncProperty(steps, check), { seed: 25, numRuns: 25 });
  });

  test('keeps no brief limit, and is removed once nothing in it matters', async () => {
    const { open, on, folder, time } = folderOfCounts();
    const first = await open();
    await on(first, [MONTHLY, '10/h']).consume('a', 3);
    await first.close();
    const second = await open();
    expect((await on(second, [MONTHLY, '10/h']).usage('a')).map(({ used }) => used)).toEqual([3, 0]);
    time.now += 800 * DAY_MS;
    await second.close();
    expect(readdirSync(folder)).toEqual([]);
  });

  test('opens as release 0.3.0 wrote it', async () => {
    const { path, saved } = folderOfCounts();
    writeFileSync(
      path,
      Buffer.from(
        'c2x1aWNlZ2F0ZSBjb3VudHMgMQo9in0XCwAAADUAAABbImFwaSIsImEiXQEgndmN5LfhQgAAcAp1441CBAAAAAAAoOjY2o1CAAAAAAAAHEAAAOBHY96NQgAAoOjY2o1C',
        'base64',
      ),
    );
    expect(await saved(['a'])).toEqual([7]);
  });

  test('loses only its tail, wherever it is cut, and goes on from there', async () => {
    const { open, on, path, saved, problems } = folderOfCounts();
    const store = await open();
    for (const key of 'abc') await on(store).consume(key, 5);
    await store.close();
    const whole = readFileSync(path);
    const entryLength = (whole.length - 20) / 3;
    for (let length = 0; length <= whole.length; length++) {
      writeFileSync(path, whole.subarray(0, length));
      expect(await saved([...'abc'])).toEqual([1, 2, 3].map((i) => (length >= 20 + i * entryLength ? 5 : 0)));
    }
    writeFileSync(path, Buffer.concat([whole.subarray(0, -9), Buffer.alloc(30)]));
    const next = await open();
    await on(next).consume('d', 2);
    await next.close();
    expect(await saved([...'abcd'])).toEqual([5, 5, 0, 2]);
    expect(problems).toEqual([
      `The last ${entryLength + 21} bytes of ${path} are cut short or damaged, and are dropped.`,
    ]);
  });

  test('is written anew once it has doubled, with the changes that are made meanwhile', async () => {
    const { on, path, saved, clock } = folderOfCounts();
    const store = new TrackedBackend({ clock });
    const limiter = on(store);
    const journal = new SavedLog(path, store, { length: 0, liveLength: 0 });
    const keys = Array.from({ length: 5000 }, (_, i) => `key-${i}`);
    let calls = 0;
    const meanwhile = setInterval(() => limiter.consumeSync('busy') && calls++);
    const sizes = [];
    for (let round = 0; round < 8; round++) {
      for (const key of keys) limiter.consumeSync(key);
      await journal.save();
      sizes.push(statSync(path).size);
    }
    clearInterval(meanwhile);
    await journal.save();
    await journal.close();
    expect(Math.max(...sizes)).toBeLessThanOrEqual(1 << 20);
    expect(await saved(['busy', ...keys])).toEqual([calls, ...keys.map(() => 8)]);
  });

  test('catches up after a save that failed', async () => {
    const { on, path, saved, clock } = folderOfCounts();
    const store = new TrackedBackend({ clock });
    const journal = new SavedLog(path, store, { length: 0, liveLength: 0 });
    await on(store).consume('a', 4);
    mkdirSync(path);
    await expect(journal.save()).rejects.toThrow('EISDIR');
    rmSync(path, { recursive: true });
    await journal.save();
    await journal.close();
    expect(await saved(['a'])).toEqual([4]);
  });

  test('of a later release is left as it is', async () => {
    const { open, path, folder } = folderOfCounts();
    writeFileSync(path, 'sluicegate counts 2\n');
    await expect(open()).rejects.toThrow(`${path} is no counts file of this release.`);
    expect([readdirSync(folder), readFileSync(path, 'utf8')]).toEqual([['rules.yaml.counts'], 'sluicegate counts 2\n']);
  });

  test('is taken over from a process elsewhere that no longer touches its lock', async () => {
    const { open, path, problems } = folderOfCounts();
    writeFileSync(`${path}.lock`, 'process 1 on another-container\n');
    await open();
    expect([readFileSync(`${path}.lock`, 'utf8'), problems]).toEqual([expect.stringContaining(`${process.pid}`), []]);
  });

  test('is left alone by a process that has lost its lock', async () => {
    const { open, on, path, problems } = folderOfCounts();
    const store = await open();
    rmSync(`${path}.lock`);
    writeFileSync(`${path}.lock`, 'process 1 on another-container\n');
    await on(store).consume('a');
    await store.close();
    expect([existsSync(path), existsSync(`${path}.lock`)]).toEqual([false, true]);
    expect(problems).toEqual([expect.stringContaining('Another process has taken over')]);
  });

  test('that cannot be written is reported at the start, and counting goes on', async () => {
    const { open, on, folder, problems } = folderOfCounts();
    rmSync(folder, { recursive: true });
    const store = await open();
    expect(problems).toEqual([expect.stringMatching(/will not survive a restart.*Make its folder writable/)]);
    expect((await on(store).consume('a', 4)).remaining).toBe(1e6 - 4);
  });
});

describe('serve', () => {
  const rulesWith = (limits, store = '') =>
    `${store}\nservice: { listen: 0 }\nadmin: { listen: 0 }\nrules: [{ name: api, limits: ${limits} }]`;
  const QUOTA = '{ algorithm: calendar-quota, limit: 100, per: month }';
  const check = async (server, cost = 1) =>
    (await post(`${server.url('service')}/v1/check`, { rule: 'api', key: 'ada', cost, receipt: true })).body;

  async function usageOf(file) {
    const command = startCli(['usage', file, '--csv'], { stdio: ['ignore', 'pipe', 'ignore'] });
    expect(await command.exited).toBe(0);
    return command.output();
  }

  test('keeps a quota through a stop and a kill, shows it in `usage`, and lets no second server have it', async () => {
    const options = { folder: scratchFolder() };
    const start = async () => {
      const server = await startServerProcess(rulesWith(QUOTA), options);
      onTestFinished(() => server.stop());
      return server;
    };
    const first = await start();
    await check(first, 30);
    await first.stop('SIGTERM');
    expect(readdirSync(options.folder).sort()).toEqual(['rules.yaml', 'rules.yaml.counts']);

    const second = await start();
    expect(await check(second, 20)).toMatchObject({ remaining: 50 });
    await eventually(async () => /client:ada,[\w-]+,50,/.test(await usageOf(second.file)));
    expect(second.logs().map(({ msg }) => msg)).not.toContain('rules reloaded');
    await expect(start()).rejects.toThrow(`rules.yaml.counts is in use by process ${second.child.pid}`);
    await second.stop('SIGKILL');
    expect(await check(await start())).toMatchObject({ remaining: 49 });
  });

  test.each([
    ['`store: memory`', rulesWith(QUOTA, 'store: memory')],
    ['only brief limits', rulesWith('100/h')],
  ])('leaves nothing behind with %s', async (_, rules) => {
    const folder = scratchFolder();
    const servers = [await startServer(rules, { folder }), await startServer(rules, { folder })];
    for (const server of servers) await check(server);
    expect(readdirSync(folder)).toEqual(['rules.yaml']);
    for (const server of servers) await server.stop();
    expect(readdirSync(folder)).toEqual(['rules.yaml']);
  });

  test('keeps a block under rules that had nothing to keep', async () => {
    const folder = scratchFolder();
    const first = await startServer(rulesWith('100/h'), { folder });
    await post(
      `${first.url('admin')}/api/client/block`,
      { client: 'ada', duration: '1h' },
      { 'content-type': 'application/json' },
    );
    await first.stop();
    const second = await startServer(rulesWith('100/h'), { folder });
    onTestFinished(second.stop);
    expect(await check(second)).toMatchObject({ allowed: false, reason: 'blocked' });
  });
});
