import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { grpcClient } from './grpc.js';
import { scratchFolder } from './processes.js';
import { startServer } from './server.js';

/** 22 December 2011, 00:00 UTC, where windows of 7, 30 and 365 days all start. */
export const START = 15_330 * 86_400_000;

export async function post(url: string, body: unknown, headers = {}) {
  const response = await fetch(url, {
    method: 'POST',
    headers,
    body: typeof body === 'string' ? body : JSON.stringify(body),
  });
  return { status: response.status, headers: response.headers, body: await response.json() };
}

/** A service that lasts for one test, on a clock that the test moves. `files` go beside the rules. */
export async function startService(rules: string, { files = {}, time = { now: START } } = {}) {
  const folder = scratchFolder();
  const write = (name, text) => writeFileSync(join(folder, name), text);
  for (const [name, text] of Object.entries(files)) write(name, text);
  const server = await startServer(rules, { folder, clock: () => time.now });
  onTestFinished(() => server.stop());
  const send = (path, body, headers = {}) => post(server.url('service') + path, body, headers);
  return {
    ...server,
    time,
    write,
    send,
    check: async (body) => (await send('/v1/check', body)).body,
    peek: async (body) => (await send('/v1/peek', body)).body,
    settle: (body) => send('/v1/settle', body),
    warnings: () => server.logs.filter(({ level }) => level === 'warn').map(({ msg }) => msg),
  };
}

/** A service with one Envoy file, whose domain is `edge`. */
export async function startEnvoyService(descriptors: string, { settings = '', service = '' } = {}) {
  const rules = `service: { listen: 0, grpc: 0, envoy: [limits.yaml], ${service} }\nrules: []\n${settings}`;
  const server = await startService(rules, { files: { 'limits.yaml': `domain: edge\ndescriptors:${descriptors}` } });
  const grpc = grpcClient(server.url('grpc'));
  onTestFinished(() => grpc.close());
  const ask = (...list) => grpc.shouldRateLimit('edge', list);
  return { ...server, grpc, ask, status: async (one) => (await ask(one)).statuses[0] };
}
