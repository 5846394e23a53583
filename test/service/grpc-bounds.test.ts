import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { status } from '@grpc/grpc-js';
import { expect, onTestFinished, test } from 'vitest';
import { findProgram } from '../../scripts/programs.js';
import { createLogger } from '../../src/server/log.js';
import { GrpcListener } from '../../src/server/service/grpc/listener.js';
import { field, frame, grpcClient, replyTo } from '../support/grpc.js';
import { eventually, ROOT, scratchFolder, start } from '../support/processes.js';

const [ECHO, WATCH] = ['/test.Test/Echo', '/test.Test/Watch'];
const SMALL = { sharedBytes: 200_000, ownBytes: 50_000, mostBytes: 400_000 };
const SEVEN = [field(1, 7)];

async function listen(bounds) {
  const messages = [];
  const log = createLogger({ write: (line) => messages.push(JSON.parse(line).msg) }, 'warn');
  const answer = (message) => message;
  const methods = [
    { path: ECHO, answer },
    { path: WATCH, answer, farewell: Buffer.alloc(0) },
  ];
  const listener = new GrpcListener(methods, log, bounds);
  const { port } = await listener.open({ host: '127.0.0.1', port: 0 });
  const clients = [];
  onTestFinished(async () => {
    for (const client of clients) client.close();
    await listener.drain(new AbortController().signal);
  });
  return { messages, connect: () => clients[clients.push(grpcClient(`http://127.0.0.1:${port}`)) - 1] };
}

/** Resolves to the first refusal of some calls that stay open. */
function flood(count: number, open: () => unknown) {
  return Promise.race(Array.from({ length: count }, () => replyTo(open()).catch((error) => error)));
}

function halfSent(client) {
  const stream = client.begin(ECHO);
  stream.write(frame([Buffer.alloc(100_000)]).subarray(0, 30_000));
  return stream;
}

test('a message has a fixed time to arrive, whatever its deadline', async () => {
  const client = (await listen({ arrivalMs: 20 })).connect();
  for (const headers of [{}, { 'grpc-timeout': '1H' }]) {
    const refusal = { code: status.DEADLINE_EXCEEDED, message: 'The message took too long to arrive.' };
    await expect(replyTo(client.begin(ECHO, headers))).rejects.toMatchObject(refusal);
  }
});

test.each([
  ['parts of messages', 10, halfSent],
  ['headers', 10, (client) => client.begin(ECHO, { padding: 'x'.repeat(30_000) })],
  ['calls that watch', 60, (client) => client.open(WATCH, SEVEN)],
])('a connection that holds too much in %s is refused and logged, and no other is', async (_, count, open) => {
  const { connect, messages } = await listen(SMALL);
  const flooder = connect();
  expect(await flood(count, () => open(flooder))).toMatchObject({ code: status.UNAVAILABLE });
  expect(await connect().call(ECHO, SEVEN)).toEqual({ 1: [7] });
  expect(messages).toEqual(['calls refused, since too many are open']);
});

test('many connections that each hold little meet a bound too', async () => {
  const { connect } = await listen(SMALL);
  expect(await flood(14, () => halfSent(connect()))).toMatchObject({ code: status.UNAVAILABLE });
});

test('a call gives back all that it held', async () => {
  const client = (await listen(SMALL)).connect();
  for (let i = 0; i < 200; i++) expect(await client.call(ECHO, SEVEN)).toEqual({ 1: [7] });
});

const TASKSET = findProgram('taskset');

test.runIf(TASKSET)("on one core the command turns off V8's helpers, and serves through its collections", async () => {
  const folder = scratchFolder();
  const [rules, spy] = [join(folder, 'rules.yaml'), join(folder, 'spy.cjs')];
  writeFileSync(rules, 'service: { grpc: 0 }\nrules: []');
  writeFileSync(
    spy,
    `const v8 = require('node:v8'), set = v8.setFlagsFromString;
    v8.setFlagsFromString = (flag) => { console.log(flag); set(flag); };`,
  );
  const [core] = /(?<=Cpus_allowed_list:\s+)\d+/.exec(readFileSync('/proc/self/status', 'utf8'));
  const command = [process.execPath, '--require', spy, join(ROOT, 'dist/esm/cli/main.js'), 'serve', rules];
  const server = start(TASKSET, ['--cpu-list', core, ...command]);
  onTestFinished(() => server.stop());
  const client = grpcClient(await eventually(() => /http:[^"]+/.exec(server.output())?.[0], 50_000));
  onTestFinished(() => client.close());
  const replies = await Promise.all(
    Array.from({ length: 4000 }, () => client.call('/grpc.health.v1.Health/Check', [])),
  );
  expect(replies).toEqual(Array(4000).fill({ 1: [1] }));
  // V8 would add a line for a flag that it does not know.
  expect(server.output().match(/^[^{\n].*/gm)).toEqual([
    '--no-allocation-site-pretenuring',
    '--no-concurrent-marking',
    '--no-concurrent-sweeping',
    '--no-parallel-scavenge',
    '--no-parallel-compaction',
    '--no-parallel-pointer-update',
    '--heap-growing-percent=50',
  ]);
});
