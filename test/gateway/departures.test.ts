import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { rateLimit } from '../../src/adapters/node.js';
import { createLimiter } from '../../src/index.js';
import { eventually, scratchFolder } from '../support/processes.js';
import { watchBackPressure } from './back-pressure.js';
import { closing, connectTo, headOf, MIB, send, startGateway } from './setup.js';

test.each(['gateway', 'service'])(
  'the %s neither charges nor relays for a client that resets at once',
  async (name) => {
    const rules = 'service: { listen: 0 }\ntrustedProxies: unix\nrules: [{ name: api, limits: 9/h }]';
    const gateway = await startGateway({ rules });
    const charged = [];
    gateway.runtime.onOutcome(({ key }) => charged.push(key));
    const socket = connectTo(gateway.runtime.urlOf(name));
    await once(socket, 'connect');
    await gateway.send();
    const forwarded = 'X-Forwarded-For: 198.51.100.1\r\nX-Forwarded-Method: GET\r\nX-Forwarded-Uri: /';
    socket.write(`GET /v1/auth HTTP/1.1\r\nHost: a\r\n${forwarded}\r\n\r\n`);
    socket.resetAndDestroy();
    await eventually(() => socket.closed);
    await gateway.send();
    expect([charged, gateway.api.seen.length]).toEqual([['ip:127.0.0.1', 'ip:127.0.0.1'], 2]);
  },
);

test('a proxy on a Unix socket is not taken for such a client', async () => {
  const charged = [];
  const limiter = createLimiter({ limits: '9/h', onDecision: (_, key) => charged.push(key) });
  const limit = rateLimit({ limiter, trustedProxies: 'unix' });
  const socketPath = join(scratchFolder(), 'app.sock');
  const server = createServer((request, response) => limit(request, response, () => response.end()));
  await once(server.listen(socketPath), 'listening');
  onTestFinished(() => void server.close());
  const { status } = await send('http://app', '/', { socketPath, headers: { 'x-forwarded-for': '198.51.100.1' } });
  expect([status, charged]).toEqual([200, ['198.51.100.1']]);
});

describe('a client that leaves an upload which the upstream is not reading', () => {
  test.each([
    ['resets after the upstream has answered', '/answered', 'resetAndDestroy', ''],
    ['resets before any answer', '/silent', 'resetAndDestroy', ''],
    // Its FIN waits behind what it has not yet sent.
    ['closes after the upstream has answered', '/answered', 'destroy', 'timeout: 2s'],
  ])('frees its slot when it %s', async (_, path, leave, settings) => {
    const gateway = await startGateway({
      rules: 'rules: [{ name: api, limits: [{ algorithm: concurrency, limit: 1 }] }]',
      settings,
      handler: ({ url }, response) => (url === '/' ? response.end() : url === '/answered' && response.write('begun')),
    });
    const { uploadStopped } = watchBackPressure();
    const socket = connectTo(gateway.url).resume();
    socket.write(`${headOf(`PUT ${path}`, 1024 * MIB)}begun`);
    const [request] = await once(gateway.api.server, 'request');
    const piece = Buffer.alloc(MIB);
    const fill = () => {
      while (socket.write(piece));
    };
    socket.on('drain', fill);
    fill();
    await uploadStopped(socket, request);
    expect(await gateway.statuses(1)).toEqual([429]);
    await closing(socket[leave]());
    await eventually(async () => (await gateway.send()).status === 200, 8000);
  });
});

test.each([200_000, MIB])(
  'a client that leaves a delayed POST of %i bytes is neither charged nor relayed',
  async (length) => {
    const gateway = await startGateway({
      rules: 'rules: [{ name: api, limits: [{ algorithm: concurrency, limit: 1 }, 10/h], action: delay }]',
      settings: 'accessLog: stdout',
      handler: ({ url }, response) => url === '/first' || response.end(),
    });
    const first = gateway.send('/first');
    const [, underWay] = await once(gateway.api.server, 'request');
    const socket = connectTo(gateway.url).resume();
    socket.end(headOf('POST /left', length) + 'x'.repeat(length));
    await eventually(() => gateway.logs.some(({ status }) => status === 499), 5000);
    underWay.end();
    await first;
    expect((await gateway.send('/last')).headers.ratelimit).toContain('"api.per-1h";r=8;');
    expect(gateway.api.seen.map(({ url }) => url)).toEqual(['/first', '/last']);
  },
);
