import { once } from 'node:events';
import { createServer } from 'node:http';
import { expect, it, onTestFinished } from 'vitest';
import { inTurn } from '../stores/contract/calls.js';
import { eventually, freePort } from '../support/processes.js';
import { describeWith } from '../support/programs.js';
import { startRedis } from '../support/redis.js';
import { startServer } from '../support/server.js';
import { forTest } from './fixtures.js';

describeWith(['redis-server'], 'a gateway whose Redis is down at start-up', () => {
  it('follows each rule’s onStoreFailure, and logs each change once without the password', async () => {
    const [redisPort, upstreamPort] = [await freePort(), await freePort()];
    const upstream = createServer((_, response) => response.end()).listen(upstreamPort, '127.0.0.1');
    await once(upstream, 'listening');
    onTestFinished(() => void upstream.close());
    const rules = `
store: redis://:s3cret@127.0.0.1:${redisPort}
storeTimeout: 1s
gateway: { listen: 0, upstream: "http://127.0.0.1:${upstreamPort}" }
rules:
  - { name: api, match: { path: /api }, limits: 2/h }
  - { name: feed, match: { path: /feed }, limits: 2/h, onStoreFailure: allow }
  - { name: login, match: { path: /login }, limits: 2/h, onStoreFailure: deny }
`;
    const server = forTest(await startServer(rules));
    const statuses = (path) => inTurn(3, async () => (await fetch(server.url() + path)).status);
    const changes = () => server.logs.map(({ msg }) => msg).filter((msg) => /^store (up|down)/.test(msg));
    expect(await statuses('/api')).toEqual([200, 200, 429]);
    expect(await statuses('/feed')).toEqual([200, 200, 200]);
    expect(await statuses('/login')).toEqual([503, 503, 503]);

    forTest(await startRedis(['--requirepass', 's3cret'], redisPort));
    await eventually(() => changes().length > 1);
    expect(await statuses('/login')).toEqual([200, 200, 429]);
    expect(changes()).toEqual(['store down', 'store up']);
    expect(JSON.stringify(server.logs)).not.toContain('s3cret');
  });
});
