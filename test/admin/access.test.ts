import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { parseConfig } from '../../src/config/read.js';
import { startWatchedGateway } from '../support/admin.js';
import { scratchFolder, startCli } from '../support/processes.js';

const RULES = 'rules: [{ name: api, limits: [1/h] }]';
const WITH_TOKEN = { admin: '{ listen: 0, token: s3cret }' };
const bearer = (token) => ({ headers: { authorization: `Bearer ${token}` } });
const read = async (admin) => parseConfig(`admin: ${admin}\n${RULES}`, 'rules.yaml');

describe('the admin section', () => {
  it.each(['9090', 'localhost:9090', '127.0.0.2:9090', '[::1]:9090'])('needs no token on %s', async (listen) => {
    expect((await read(`{ listen: "${listen}" }`)).admin).toMatchObject({ listen: { port: 9090 }, metrics: true });
  });

  it.each(['0.0.0.0:9090', '[::]:9090', '192.0.2.1:9090', '127.example.com:9090'])(
    'needs one on %s',
    async (listen) => {
      await expect(read(`{ listen: "${listen}" }`)).rejects.toThrow('Other machines could reset and block clients');
      await expect(read(`{ listen: "${listen}", token: "" }`)).rejects.toThrow('Give it a value');
      expect((await read(`{ listen: "${listen}", token: "abc\\n" }`)).admin.token).toBe('abc');
    },
  );

  it('is held to that by sluicegate check', async () => {
    const file = join(scratchFolder(), 'rules.yaml');
    writeFileSync(file, `${RULES}\nadmin:\n  listen: 0.0.0.0:9090\n`);
    const check = startCli(['check', file]);
    expect(await check.exited).toBe(1);
    expect(check.output()).toMatch(/rules\.yaml:3.*0\.0\.0\.0:9090.*Add token/s);
  });
});

describe('with a token', () => {
  it('guards all that tells of clients or rules', async () => {
    const { call } = await startWatchedGateway(RULES, WITH_TOKEN);
    const client = { client: 'ada' };
    const routes = [
      ['/metrics'],
      ['/api/dashboard'],
      ['/api/client?client=ada'],
      ['/api/client/reset', client],
      ['/api/client/block', { ...client, duration: '1s' }],
      ['/api/client/unblock', client],
    ];
    for (const [path, body] of routes) {
      const statuses = [];
      for (const init of [{}, ...['s3cre', 's3cret2', 'S3CRET', 's3cret'].map(bearer)]) {
        statuses.push((await call(path, body, init)).status);
      }
      expect(statuses, path).toEqual([401, 401, 401, 401, 200]);
    }
    expect(await call('/metrics')).toMatchObject({
      headers: { 'www-authenticate': 'Bearer' },
      body: { detail: expect.stringContaining('admin.token') },
    });
  });

  it('takes any host name', async () => {
    const { call } = await startWatchedGateway(RULES, WITH_TOKEN);
    const headers = { ...bearer('s3cret').headers, host: 'ops.example.com', origin: 'https://ops.example.com' };
    expect((await call('/api/client/reset', { client: 'ada' }, { headers })).status).toBe(200);
  });

  it('follows a reload, and outlasts the section', async () => {
    const { call, reload } = await startWatchedGateway(RULES, WITH_TOKEN);
    const statusWith = async (token) => (await call('/metrics', undefined, bearer(token))).status;
    for (const admin of ['{ listen: 0, token: next }', '']) {
      expect(await reload(RULES, admin)).toEqual({ ok: true });
      expect([await statusWith('s3cret'), await statusWith('next')]).toEqual([401, 200]);
    }
  });

  it('is not dropped by a reload while the listener is still beyond loopback', async () => {
    const { call, reload } = await startWatchedGateway(RULES, { admin: '{ listen: "0.0.0.0:0", token: s3cret }' });
    expect(await reload(RULES, '{ listen: 0 }')).toEqual({ ok: true });
    expect((await call('/metrics')).status).toBe(401);
    expect((await call('/metrics', undefined, { headers: { authorization: 'Bearer s3cret' } })).status).toBe(200);
  });
});

describe('without a token', () => {
  it.each([
    [403, { 'sec-fetch-site': 'cross-site' }],
    [403, { 'sec-fetch-site': 'same-site' }],
    [403, { origin: 'http://example.com' }],
    [403, { origin: 'null' }],
    [403, { host: 'rebound.example.com', origin: 'http://rebound.example.com' }],
    [403, { host: '127.0.0.1.example.com:9090', 'sec-fetch-site': 'same-origin' }],
    [415, { 'content-type': 'text/plain; application/json' }],
    [415, { 'content-type': 'application/x-www-form-urlencoded' }],
    [200, { host: 'localhost:9090', origin: 'http://localhost:9090' }],
    [200, { host: '[::1]:9090', 'content-type': 'Application/JSON; charset=utf-8' }],
  ])('answers %i to a reset with %j', async (status, headers) => {
    const { call, send } = await startWatchedGateway(RULES);
    await send(1);
    expect((await call('/api/client/reset', { client: '127.0.0.1' }, { headers })).status).toBe(status);
    expect(await send(1)).toEqual([status === 200 ? 200 : 429]);
  });

  it("serves no file but the dashboard's own", async () => {
    const { call } = await startWatchedGateway(RULES);
    expect((await call('/main.js')).status).toBe(200);
    for (const path of ['/..%2Fguard.ts', '/guard.ts', '/constructor']) expect((await call(path)).status).toBe(404);
  });
});
