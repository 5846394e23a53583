import { spawnSync } from 'node:child_process';
import { chmodSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import Database from 'better-sqlite3';
import { describe, expect, it } from 'vitest';
import { fixedWindow, tokenBucket } from '../../src/index.js';
import { loadDriver } from '../../src/stores/sql/driver.js';
import { sqliteStore } from '../../src/stores/sqlite/index.js';
import { checkStore } from '../../src/testing/index.js';
import { forTest, PATIENT, watched } from '../remote/fixtures.js';
import { useFleet } from '../remote/fleet.js';
import { admitted, atOnce, inTurn } from '../stores/contract/calls.js';
import { storeContract } from '../stores/contract.js';
import { eventually, scratchFolder, start } from '../support/processes.js';
import { expectExactRace, startLockHolder } from './shared.js';

const newFile = () => join(scratchFolder(), 'counts.db');
const open = (options) => forTest(sqliteStore(options));
const errorOf = (store) =>
  watched(store)
    .limiter.reset('a')
    .catch(({ message }) => message);

const contractFile = newFile();
storeContract('SQLite', (options) => sqliteStore({ file: contractFile, ...options }), { numRuns: 15 });

it('passes checkStore', () => {
  const file = newFile();
  return checkStore((options) => sqliteStore({ file, ...options }));
});

const DRIVERS = { 'better-sqlite3': Database };
// Node 20 has no SQLite of its own.
if (process.getBuiltinModule('node:sqlite'))
  DRIVERS['node:sqlite'] = createRequire(import.meta.url)('node:sqlite').DatabaseSync;

describe.each(Object.entries(DRIVERS))("on the user's %s", (_, Driver) => {
  it('passes checkStore', () => {
    const file = newFile();
    return checkStore((options) => sqliteStore({ database: forTest(new Driver(file)), ...options }));
  });

  it("does not use the connection's own wait for a lock, and leaves its settings alone", async () => {
    const file = newFile();
    const [database, rival] = [forTest(new Driver(file)), forTest(new Driver(file))];
    database.exec('PRAGMA busy_timeout = 600000');
    const store = open({ database });
    rival.exec('BEGIN IMMEDIATE');
    expect(await errorOf(store)).toBe('SQLite: it is busy: the database is locked');
    rival.exec('COMMIT');
    await store.close();
    const pragma = (name) => Object.values(database.prepare(`PRAGMA ${name}`).get())[0];
    expect([pragma('busy_timeout'), pragma('journal_mode')]).toEqual([600_000, 'delete']);
  });

  it("stays out of the user's own transaction", async () => {
    const database = forTest(new Driver(':memory:'));
    const { limiter, used } = watched(open({ database }), PATIENT);
    await limiter.consume('a');
    database.exec('BEGIN');
    const decision = limiter.consume('a');
    setTimeout(() => database.exec('ROLLBACK'), 30);
    expect([(await decision).source, await used('a')]).toEqual(['store', 2]);
  });

  it('says that the disk is full, keeps the counts, and goes on when there is room', async () => {
    const database = forTest(new Driver(newFile()));
    const { limiter, events, used } = watched(open({ database }), PATIENT);
    await limiter.consume('a');
    // SQLite treats this bound as it does a full disk.
    database.exec('PRAGMA max_page_count = 1');
    const decisions = await atOnce(200, (i) => limiter.consume(i % 100 ? `${i}` : 'a'));
    expect(new Set(decisions.map(({ source }) => source))).toEqual(new Set(['fallback']));
    expect(events[0].error.message).toBe('SQLite: database or disk is full');
    database.exec('PRAGMA max_page_count = 1000');
    expect(await used('a')).toBe(3);
  });
});

describe('with several processes', () => {
  const fleet = useFleet(4);

  it('is exact for four that start at once on a new file', () => expectExactRace(fleet, { file: newFile() }));

  it('waits for a lock with the event loop free, and keeps the counts of a process that was killed', async () => {
    const file = newFile();
    const holder = await startLockHolder({ file });
    const decision = watched(open({ file }), PATIENT).limiter.consume('held');
    // Only a timer of this process ends the wait.
    setTimeout(() => holder.stop('SIGKILL'), 100);
    expect(await decision).toMatchObject({ source: 'store', remaining: 98 });
  });
});

it('refuses calls as overloaded while the file stays locked, and charges none later', async () => {
  const file = newFile();
  const early = watched(open({ file }));
  await early.limiter.consume('a');
  const rival = forTest(new Database(file)).exec('BEGIN IMMEDIATE');
  const late = watched(open({ file }));
  const decisions = await atOnce(600, (i) => [early, late][i % 2].limiter.consume('a'));
  expect(new Set(decisions.map(({ reason }) => reason))).toEqual(new Set(['overloaded']));
  rival.exec('COMMIT');
  expect([await late.used('a'), early.changes(), late.changes()]).toEqual([1, [], []]);
});

// The disk is a tmpfs that only the script sees, which takes Linux.
it.runIf(spawnSync('unshare', ['-rm', 'true']).status === 0)(
  'works on a disk of 4 MB, and comes back after another program has filled it',
  async () => {
    const steps = 'mount -t tmpfs -o size=4m tmpfs "$1" && exec "$2" --import tsx test/sql/small-disk.ts "$1"';
    const script = forTest(start('unshare', ['-rm', 'sh', '-c', steps, 'sh', scratchFolder(), process.execPath]));
    await script.exited;
    expect(script.output().trim()).toBe(
      JSON.stringify({ withLittleRoom: ['store'], whenFull: 'fallback', afterwards: ['store'], remaining: 998 }),
    );
  },
);

it('stores format 1 under the prefix, the name and the key', async () => {
  const [file, limit, now] = [newFile(), fixedWindow({ limit: 5, window: '1s' }), Date.UTC(2100, 0) + 250];
  await watched(open({ file, clock: () => now }), { ...PATIENT, limits: limit }).limiter.consume("o'é 1");
  const [{ key, value, expires_at }] = forTest(new Database(file))
    .prepare("SELECT * FROM sluicegate WHERE key NOT LIKE 'sluicegate::%'")
    .all();
  expect([key, expires_at, value.length, value[0]]).toEqual(["sluicegate:api:o'é 1", now + 750, 53, 1]);
  expect([1, 9, 21, 29].map((at) => value.readDoubleLE(at))).toEqual([limit.id, now + 750, now, 1]);
});

it('moves an expiry seldom, and never leaves it too early or over ten minutes late', async () => {
  const database = forTest(new Database(':memory:'));
  const now = Date.now() + 86_400_000;
  const { limiter } = watched(open({ database, clock: () => now }), {
    ...PATIENT,
    limits: tokenBucket({ capacity: 100, refill: '1/4m' }),
  });
  const minutes = () =>
    (database.prepare("SELECT expires_at FROM sluicegate WHERE key = 'sluicegate:api:a'").pluck().get() - now) / 60_000;
  expect(await inTurn(5, () => limiter.consume('a').then(minutes))).toEqual([4, 18, 18, 18, 30]);
  await limiter.block('a', '1d');
  await limiter.unblock('a');
  expect(minutes()).toBe(30);
});

it('removes expired rows, and no others', async () => {
  const database = forTest(new Database(':memory:')).defaultSafeIntegers();
  const store = open({ database });
  const brief = watched(store, { ...PATIENT, name: 'brief', limits: '1/s' }).limiter;
  await watched(store, PATIENT).limiter.consume('lasting');
  expect(admitted(await atOnce(1800, (i) => brief.consume(`${i}`)))).toBe(1800);
  const keys = () => database.prepare("SELECT key FROM sluicegate WHERE key NOT LIKE 'sluicegate::%'").pluck().all();
  await eventually(() => keys().length === 1);
  expect(keys()).toEqual(['sluicegate:api:lasting']);
});

it('says that a file is not a database, and leaves it as it was', async () => {
  const file = newFile();
  writeFileSync(file, 'rules: []\n');
  expect(await errorOf(open({ file }))).toBe(`sqlite:${file}: file is not a database`);
  expect([readFileSync(file, 'utf8'), readdirSync(dirname(file))]).toEqual(['rules: []\n', ['counts.db']]);
});

it('gives the command that installs a missing driver', () => {
  expect(() => loadDriver('absent-driver', 'absent-driver@12')).toThrow('npm install absent-driver@12');
});

it('says that a folder is missing', async () => {
  const file = join(scratchFolder(), 'nowhere/counts.db');
  expect(await errorOf(open({ file }))).toBe(
    `sqlite:${file}: Cannot open database because the directory does not exist`,
  );
});

it('says that a file is read-only, leaves it as it was, and goes on once it can be written', async ({
  onTestFinished,
}) => {
  const file = newFile();
  const first = sqliteStore({ file });
  await watched(first, PATIENT).limiter.consume('a');
  await first.close();
  const before = readFileSync(file);
  chmodSync(file, 0o444);
  // Root may write to any file.
  const user = process.geteuid();
  chmodSync(dirname(file), 0o777);
  if (user === 0) process.seteuid(65_534);
  onTestFinished(() => process.seteuid(user));
  const store = open({ file });
  expect(await errorOf(store)).toBe(`sqlite:${file}: attempt to write a readonly database`);
  expect(readFileSync(file)).toEqual(before);
  process.seteuid(user);
  for (const name of readdirSync(dirname(file))) chmodSync(join(dirname(file), name), 0o666);
  expect(await watched(store).used('a')).toBe(1);
});

it.each([
  [{}, 'Invalid file: undefined'],
  [{ file: '' }, 'Invalid file: ""'],
  ['counts.db', 'Pass an object'],
  [{ database: 'counts.db' }, 'For a path, use `file`'],
  [{ file: 'counts.db', database: {} }, 'either file or database'],
])('refuses the options %j', (options, message) => {
  expect(() => sqliteStore(options)).toThrow(message);
});
