import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';

const here = (file) => fileURLToPath(new URL(file, import.meta.url));
const SLUICEGATE = here('../../dist/esm/cli/main.js');
const START_WITHIN_MS = 30_000;

async function listen(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server.address().port;
}

async function freePort() {
  const server = createServer();
  const port = await listen(server);
  await once(server.close(), 'close');
  return port;
}

function isListening(port) {
  const socket = connect(port, '127.0.0.1');
  return once(socket, 'connect').then(
    () => socket.destroy(),
    () => false,
  );
}

/** Starts nginx, two gateways, Redis and a sample API, all on loopback. */
export async function startStack() {
  const folder = mkdtempSync(join(tmpdir(), 'sluicegate-example-'));
  const children = [];
  let reached = 0;
  const api = createServer((_request, response) => response.end(`You are request ${++reached} to reach the API.\n`));

  /** Runs a program on a free port, and resolves to the port once it listens. */
  async function run(command, argumentsFor, variables = {}) {
    const port = await freePort();
    const env = { ...process.env, ...variables, PORT: port, PATH: `${process.env.PATH}${delimiter}/usr/sbin` };
    const child = spawn(command, argumentsFor(port), { env, stdio: ['ignore', 'ignore', 'inherit'] });
    await once(child, 'spawn').catch(() => Promise.reject(new Error(`This example needs ${command}. Install it.`)));
    children.push({ child, exited: once(child, 'exit') });
    const deadline = Date.now() + START_WITHIN_MS;
    while (!(await isListening(port))) {
      if (child.exitCode !== null || Date.now() > deadline) throw new Error(`${command} did not start.`);
      await pause(50);
    }
    return port;
  }

  async function stop() {
    for (const { child, exited } of children.toReversed()) if (child.kill()) await exited;
    api.close();
    rmSync(folder, { recursive: true, force: true });
  }

  try {
    const redis = await run('redis-server', (port) => [
      '--port',
      port,
      '--bind',
      '127.0.0.1',
      '--save',
      '',
      '--dir',
      folder,
    ]);
    const variables = { REDIS_URL: `redis://127.0.0.1:${redis}`, API_URL: `http://127.0.0.1:${await listen(api)}` };
    const startGateway = () => run(process.execPath, () => [SLUICEGATE, 'serve', here('rules.yaml')], variables);
    const gateways = { FIRST_GATEWAY: await startGateway(), SECOND_GATEWAY: await startGateway() };
    const nginx = await run('nginx', (port) => {
      const ports = { ...gateways, PORT: port };
      const config = readFileSync(here('nginx.conf'), 'utf8').replace(/\$\{(\w+)\}/g, (_, name) => ports[name]);
      writeFileSync(join(folder, 'nginx.conf'), config);
      return ['-p', folder, '-c', 'nginx.conf'];
    });
    return { url: `http://127.0.0.1:${nginx}/api/hello`, reached: () => reached, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

/** Sends `total` requests, `atOnce` at a time. Resolves to each response, with when it was asked for and came. */
export async function send(url, total, atOnce) {
  const results = [];
  let sent = 0;
  async function sender() {
    while (sent++ < total) {
      const sentAt = Date.now();
      const response = await fetch(url);
      await response.arrayBuffer();
      results.push({ status: response.status, headers: response.headers, sentAt, receivedAt: Date.now() });
    }
  }
  await Promise.all(Array.from({ length: atOnce }, sender));
  return results;
}
