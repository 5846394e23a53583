import { join } from 'node:path';
import { build } from 'esbuild';
import { Miniflare } from 'miniflare';
import { request } from 'undici';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { durableObjectStore } from '../../src/stores/cloudflare/index.js';
import { admitted, atOnce } from '../stores/contract/calls.js';
import { storeContract } from '../stores/contract.js';
import { eventually, ROOT, scratchFolder } from '../support/processes.js';

const ISOLATES = ['first', 'second'];
const CLASSES = { LIMITS: 'RateLimitObject', OPEN: 'OpenObject', BROKEN: 'BrokenObject' };

let workerd;
let urls;
beforeAll(async () => {
  const entryPoints = [join(ROOT, 'test/cloudflare/worker.ts')];
  const { outputFiles } = await build({ entryPoints, bundle: true, write: false, format: 'esm' });
  const bindings = Object.entries(CLASSES).map(([name, className]) => [
    name,
    { className, scriptName: ISOLATES[0], useSQLite: true },
  ]);
  const workers = ISOLATES.map((name) => ({
    name,
    modules: [{ type: 'ESModule', path: 'worker.js', contents: outputFiles[0].text }],
    compatibilityDate: '2025-05-05',
    durableObjects: Object.fromEntries(bindings),
    unsafeDirectSockets: [{ host: '127.0.0.1' }],
  }));
  // Otherwise it asks Cloudflare where this machine is.
  workerd = new Miniflare({ cf: false, workers, durableObjectsPersist: scratchFolder() });
  urls = await Promise.all(ISOLATES.map((name) => workerd.unsafeGetDirectURL(name)));
});
afterAll(() => workerd.dispose());

async function ask(path: string, query = {}, isolate = 0) {
  const { statusCode, body } = await request(new URL(path, urls[isolate]), { query });
  if (statusCode === 500) throw new Error(await body.text());
  return body.json();
}

/** The contract runs in this process, and its calls are relayed to real objects. */
const namespace = {
  idFromName: (name) => name,
  get: (name) => ({
    async fetch(_url, init) {
      const { statusCode, body } = await request(new URL('relay', urls[0]), { ...init, query: { name } });
      return { ok: statusCode === 200, text: () => body.text() };
    },
  }),
};
storeContract('Durable Objects', (options) => durableObjectStore({ namespace, ...options }), { numRuns: 10 });

it('passes checkStore inside a Worker', async () => expect(await ask('check')).toBe('passed'));

it('makes one round trip for a key, whatever its limits and the calls of one turn', async () => {
  const names = ['one', 'two', 'three', 'one'].map((key) => `sluicegate:${key}`);
  expect(await ask('trips')).toEqual({ names, remaining: [4, 4, 3, 2] });
});

describe.each([
  ['once', { once: 'yes' }],
  ['for each request', {}],
])('a store that is made %s', (made, options) => {
  it('is exact across isolates', async () => {
    const decisions = await atOnce(200, (i) => ask('consume', { ...options, key: made, limit: 75 }, i % 2));
    const refused = decisions.filter(({ reason }) => reason === 'limit');
    const leased = decisions.filter(({ source }) => source === 'lease');
    expect([admitted(decisions), refused.length, leased.length]).toEqual([75, 125, 0]);
  });

  it('passes one slot along six parallel requests', async () => {
    const query = { ...options, what: 'queue', through: 'fetch', key: `queue ${made}` };
    expect(admitted(await atOnce(6, () => ask('end', query)))).toBe(6);
  });

  it.each(['wait', 'delay'])('serves six parallel calls to %s, and then six more', async (path) => {
    const six = () => atOnce(6, () => ask(path, { ...options, key: `${path} ${made}` }));
    const startedAt = performance.now();
    expect([admitted(await six()), admitted(await six())]).toEqual([6, 6]);
    // Two at once, and then one in each 100 ms.
    expect(performance.now() - startedAt).toBeGreaterThan(990);
  });
});

it('keeps refusing a flood of parallel requests when a remembered refusal lapses', async () => {
  const flood = () => atOnce(20, () => ask('consume', { once: 'flood', key: 'flood', limit: 0 }));
  await eventually(async () => (await flood()).every(({ source }) => source === 'cache'));
  const decisions = await eventually(async () => {
    const round = await flood();
    return round.some(({ source }) => source === 'store') && round;
  });
  expect(new Set(decisions.map(({ reason }) => reason))).toEqual(new Set(['limit']));
});

it.each([
  ['slot', 'fetch'],
  ['slot', 'hono'],
  ['refund', 'fetch'],
  ['refund', 'hono'],
])('gives back a %s after the response, through %s', async (what, through) => {
  const call = () => ask('end', { what, through, key: `${what} ${through}` });
  expect(await call()).toEqual({ allowed: true });
  for (let i = 0; i < 3; i++) await eventually(async () => (await call()).allowed, 5000);
});

it('stores nothing for a peek, and empties an object when its last count ends', async () => {
  const EMPTY = { keys: [], hasAlarm: false };
  await ask('open', { key: 'peeked', window: '1h', call: 'peek' });
  expect(await ask('stored', { key: 'peeked' })).toEqual(EMPTY);
  for (const [key, window] of [
    ['lasting', '1s'],
    ['lasting', '300d'],
    ['brief', '1s'],
    ['brief', '1500ms'],
  ]) {
    await ask('open', { key, window, call: 'consume' });
  }
  await eventually(async () => (await ask('stored', { key: 'brief' })).keys.length === 0);
  expect(await ask('stored', { key: 'brief' })).toEqual(EMPTY);
  expect(await ask('stored', { key: 'lasting' })).toMatchObject({ hasAlarm: true });
  expect(await ask('open', { key: 'lasting', window: '300d', call: 'peek' })).toMatchObject({ remaining: 4 });
});

it.each([
  ['throws', 'out of order'],
  ['hangs', 'no reply within 1000 ms'],
  ['is another class', 'the reply is not from a RateLimitObject. Check the class_name of the binding.'],
])('falls back when the object %s', async (key, problem) => {
  expect(await ask('broken', { key })).toEqual({ source: 'fallback', error: `Durable Objects: ${problem}` });
});

it("writes what a key was admitted during an outage with that key's next call, once", async () => {
  const key = 'written back';
  expect(await ask('outage', { key })).toBe(4);
  expect(await ask('outage', { key, calls: 2 })).toEqual(['fallback', 'fallback']);
  expect((await Promise.all([ask('outage', { key }), ask('outage', { key })])).sort()).toEqual([0, 1]);
  expect(await ask('consume', { key, limit: 10 }, 1)).toMatchObject({ remaining: 4 });
});

it.each(['is flagged', 'says so'])('refuses a call as overloaded when the error %s', async (key) => {
  expect(await ask('overloaded', { key })).toBe('overloaded');
});

it.each([
  ['before', 0, 999],
  ['after', 0, 999],
  ['after', 5, 999],
  ['after', 200, 'overloaded'],
])('charges once when a deploy comes %s a call, and %i others get in first', async (when, others, result) => {
  const outcome = await ask('deploy', { key: `deploy ${when} ${others}`, when, others });
  expect(outcome).toEqual({ result, stubs: 2, used: 1 + others });
});

it('says that it cannot be cleared, and refuses what is not a namespace', async () => {
  await expect(durableObjectStore({ namespace }).clear()).rejects.toThrow('Give each test its own prefix');
  expect(() => durableObjectStore({ namespace: undefined })).toThrow('Invalid namespace: undefined. Pass the Durable');
});
