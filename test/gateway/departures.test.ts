import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { rateLimit } from '../../src/adapters/node.js';
import { createLimiter } from '../../src/index.js';
import { eventually, scratchFolder } from '../support/processes.js';
import { connectTo, send, startGateway } from './setup.js';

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
