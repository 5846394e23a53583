import { writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { expect, onTestFinished, test } from 'vitest';
import { rateLimit } from '../../src/adapters/fetch.js';
import { loadRules } from '../../src/config/index.js';
import { bodyOf } from '../../src/request/body.js';
import { listen } from '../support/listen.js';
import { eventually, scratchFolder, start } from '../support/processes.js';
import { digest } from '../support/rules.js';
import { startServerProcess } from '../support/server.js';

// Each bound is tried at its limit in a process with a small heap, within the test's own time limit.

const MIB = 1024 * 1024;
const env = { NODE_OPTIONS: '--max-old-space-size=256' };
const KEYS = ['ann', 'bob'].map((id) => ({ id, sha256: digest(id) }));
const RULE = { name: 'a', by: ['client', 'body:user'], cost: { tokens: 'total' }, limits: '1000000000/min' };

async function startGateway() {
  const upstream = await listen((incoming, response) => incoming.resume().on('end', () => response.end()));
  const file = { gateway: { listen: 0, upstream }, clients: { keys: KEYS }, rules: [RULE] };
  const server = await startServerProcess(JSON.stringify(file), { env });
  onTestFinished(() => server.stop());
  const open = (key, headers = {}) => {
    const all = { 'x-api-key': key, 'content-type': 'application/json', ...headers };
    const path = /multipart/.test(all['content-type']) ? 'audio/transcriptions' : 'chat/completions';
    const call = request(`${server.url()}/v1/${path}`, { method: 'POST', headers: all, agent: false });
    const status = new Promise((resolve) => {
      call.on('response', (response) => resolve(response.resume().statusCode)).on('error', ({ code }) => resolve(code));
    });
    onTestFinished(() => void call.destroy());
    return { call, status };
  };
  const post = (key, body, headers = {}) => {
    const { call, status } = open(key, headers);
    call.end(body);
    return status;
  };
  return { open, post };
}

const names = (count) => `{${Array.from({ length: count }, (_, i) => `"${i.toString(36)}_":0`)}}`;
const prompt = (content) => `{"messages":[{"content":"${content}"}]}`;
const formPart = (names, value) => `--Xy7\r\nContent-Disposition: form-data; ${names}\r\n\r\n${value}\r\n`;
const upload = (fields) => `${formPart('name="f"; filename="a.wav"', 'a'.repeat(48 * MIB))}${fields}--Xy7--\r\n`;
const nested = (depth) => `{"a":${'['.repeat(depth - 1)}${']'.repeat(depth - 1)}}`;

test('bodies at each bound pass, and those beyond it get 413', async () => {
  const { post } = await startGateway();
  const form = { 'content-type': 'application/x-www-form-urlencoded' };
  const multipart = { 'content-type': 'multipart/form-data; boundary=Xy7' };
  const bodies = {
    '4 million names': [413, () => names(4_000_000)],
    '100,000 names': [200, () => names(100_000)],
    '100,001 names': [413, () => names(100_001)],
    '2 MiB of names': [200, () => `{"${'_'.repeat(2 * MIB)}":0}`],
    'more of them': [413, () => `{"${'_'.repeat(2 * MIB + 1)}":0}`],
    'a million values': [200, () => `{"a":[${'{},'.repeat(499_999)}0]}`],
    'more values': [413, () => `{"a":[${'0,'.repeat(999_999)}0]}`],
    '10,000 levels': [200, () => nested(10_000)],
    '10,001 levels': [413, () => nested(10_001)],
    '50 MiB of wide text': [200, () => prompt(`я${'a'.repeat(1022)}`.repeat(50 * 1024 - 1))],
    '50 MiB of escapes, compressed': [
      200,
      () => gzipSync(prompt('\\n'.repeat(25 * MIB - 20))),
      { 'content-encoding': 'gzip' },
    ],
    'a key of 1 MiB': [200, () => `{"user":"${'a'.repeat(MIB - 2)}"}`],
    'a longer key': [413, () => `{"user":"${'a'.repeat(MIB - 1)}"}`],
    'a form of 1 MiB': [200, () => prompt('a'.repeat(MIB - prompt('').length)), form],
    'a gap of 4 MiB': [200, () => `{"a":${' '.repeat(4 * MIB)}1}`],
    'a number of 49 MiB': [413, () => `{"a":${'1'.repeat(49 * MIB)}}`],
    'a longer form': [413, () => prompt('a'.repeat(MIB)), form],
    '1 MiB beside a file': [200, () => upload(formPart('name="a"', 'a'.repeat(MIB - 300))), multipart],
    'more beside it': [413, () => upload(formPart('name="a"', 'a'.repeat(MIB))), multipart],
    '1,000 parts': [200, () => upload(formPart('name="a"', 'a').repeat(999)), multipart],
    '1,001 parts': [413, () => upload(formPart('name="a"', 'a').repeat(1000)), multipart],
  };
  for (const [name, [status, make, headers]] of Object.entries(bodies))
    expect([name, await post('ann', make(), headers)]).toEqual([name, status]);
}, 60_000);

test('a multipart form may have 1 MiB beside its files, and its fields are still found', async () => {
  const read = (...parts) => {
    const text = parts.map(([names, value]) => formPart(names, value));
    const readBody = async () => ({ bytes: Buffer.from(`${text.join('')}--Xy7--\r\n`) });
    const header = (name) => (name === 'content-type' ? 'multipart/form-data; boundary="Xy7"' : undefined);
    return bodyOf({ readBody, header }, 50 * MIB, 'ann').then((body) => body.status ?? body.values('user'));
  };
  const file = ['name="f"; filename="a.wav"', 'a'.repeat(49 * MIB)];
  expect(await read(['name="user"', 'ann'], file, ['name="user"', 'bob'])).toEqual(['ann', 'bob']);
  expect(await read(file, ['name="note"', 'a'.repeat(MIB - 300)])).toEqual([]);
  expect(await read(file, ['name="note"', 'a'.repeat(MIB)])).toBe(413);
});

test('of six stalled uploads of 43 MiB, only their sender is refused', async () => {
  const { open, post } = await startGateway();
  const part = Buffer.alloc(43 * MIB, ' ');
  const statuses = [];
  for (let i = 0; i < 6; i++) {
    const { call, status } = open('ann', { 'content-length': 44 * MIB });
    void status.then((each) => statuses.push(each));
    await Promise.race([new Promise((sent) => call.write(part, sent)), status]);
  }
  await eventually(() => statuses.length === 2);
  const prompts = Array.from({ length: 20 }, () => post('bob', prompt('a'.repeat(200_000))));
  expect(await Promise.all(prompts)).toEqual(Array(20).fill(200));
  expect(await post('bob', prompt('a'.repeat(43 * MIB)))).toBe(200);
  expect([...new Set(statuses)]).toEqual([503]);
}, 60_000);

test('the same holds for web handlers', async () => {
  const rules = await loadRules({ clients: { keys: KEYS }, rules: [RULE] });
  onTestFinished(() => rules.close());
  const handle = rateLimit({ rules, address: () => '192.0.2.1' })(async () => new Response());
  const post = async (key, body) => {
    const init = { method: 'POST', headers: { 'x-api-key': key }, body, duplex: 'half' };
    return (await handle(new Request('http://a.test/v1/chat/completions', init))).status;
  };
  const part = new Uint8Array(43 * MIB);
  const streams = [];
  const stalled = Array.from({ length: 6 }, () =>
    post('ann', new ReadableStream({ start: (stream) => streams.push(stream) && stream.enqueue(part) })),
  );
  expect([await stalled[4], await stalled[5], await post('bob', prompt('a'.repeat(200_000)))]).toEqual([503, 503, 200]);
  for (const stream of streams) stream.error(new Error('gone'));
  expect(await Promise.all(stalled)).toEqual([400, 400, 400, 400, 503, 503]);
});

test('a keys file of 32 MiB loads, with a title and two million blank rows', async () => {
  const folder = scratchFolder();
  const top = `Our keys\nid,sha256,tier\n${'\n,\n'.repeat(1_000_000)}`;
  const row = (i) => `${1e6 + i},${String(i).padStart(64, '0')},pro\n`;
  const count = Math.floor((32 * MIB - top.length) / row(0).length);
  writeFileSync(join(folder, 'keys.csv'), top + Array.from({ length: count }, (_, i) => row(i)).join(''));
  const server = await startServerProcess('service: { listen: 0 }\nclients: { keysFile: keys.csv }\nrules: []', {
    env,
    folder,
  });
  onTestFinished(() => server.stop());
  expect(server.logs().at(-1).msg).toBe('ready');
}, 30_000);

test('reloads that change the lookup, the tokens and the cost rules keep nothing', async () => {
  const program = `
    import { writeFileSync } from 'node:fs';
    import { setTimeout as pause } from 'node:timers/promises';
    import { startServer } from './dist/esm/server/index.js';
    const file = ${JSON.stringify(join(scratchFolder(), 'rules.yaml'))};
    const write = (i) => writeFileSync(file, JSON.stringify({
      gateway: { listen: 0, upstream: 'http://127.0.0.1:1' },
      clients: { lookup: { url: 'http://127.0.0.1:1', ttl: i + 's' }, jwt: { secret: 's' + i } },
      rules: [{ name: 'r' + i, cost: { tokens: 'total' }, limits: '1/s' }],
    }));
    write(1);
    const runtime = await startServer({ file, output: { write() {} } });
    const replaced = [];
    for (let i = 2; i <= 21; i++) {
      replaced.push(new WeakRef(runtime.rules), new WeakRef(runtime.rules.clients));
      write(i);
      if (!(await runtime.reload()).ok) throw new Error('The reload failed');
      await pause(1);
      gc();
      if (i === 2) globalThis.before = process.memoryUsage();
    }
    gc();
    const after = process.memoryUsage();
    const keptMb = (after.heapUsed + after.arrayBuffers - before.heapUsed - before.arrayBuffers) / 1e6;
    console.log(JSON.stringify({ keptMb, alive: replaced.slice(2).filter((ref) => ref.deref()).length }));
    process.exit();`;
  const run = start(process.execPath, ['--expose-gc', '--input-type=module', '-e', program]);
  await run.exited;
  const { keptMb, alive } = JSON.parse(run.output());
  expect(alive).toBe(0);
  // One reload's caches are 5.9 MB.
  expect(keptMb).toBeLessThan(3);
}, 30_000);
