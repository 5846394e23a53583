import { describe, expect, it } from 'vitest';
import { freePort } from '../support/processes.js';
import { startService } from '../support/service.js';

async function startAuth(rules, settings = 'trustedProxies: [127.0.0.1]') {
  const service = await startService(`service: { listen: 0 }\n${settings}\nrules: ${rules}`);
  const auth = (headers = {}, query = '') =>
    fetch(`${service.url('service')}/v1/auth${query}`, {
      headers: { 'x-forwarded-for': '203.0.113.7', 'x-forwarded-method': 'GET', 'x-forwarded-uri': '/', ...headers },
    });
  return { ...service, auth, status: async (headers = {}) => (await auth(headers)).status };
}

const ONE_A_MINUTE = 'limits: { algorithm: sliding-log, limit: 1, window: 1m }';

describe('/v1/auth', () => {
  it('admits with the headers, and refuses with 429, or with 403 on request', async () => {
    const { auth } = await startAuth(`[{ name: api, ${ONE_A_MINUTE} }]`);
    const admitted = await auth();
    expect([admitted.status, admitted.headers.get('ratelimit')]).toEqual([200, '"api";r=0;t=60']);
    for (const [query, status, meant] of [
      ['', 429, null],
      ['?deny=403', 403, '429'],
    ]) {
      const refused = await auth({}, query);
      const { headers } = refused;
      expect([refused.status, headers.get('retry-after'), headers.get('x-sluicegate-status')]).toEqual([
        status,
        '60',
        meant,
      ]);
      expect((await refused.json())['violated-policies']).toEqual(['api']);
    }
    expect((await auth({}, '?deny=200')).status).toBe(400);
  });

  it('matches on the forwarded method, path and host', async () => {
    const { status } = await startAuth(
      '[{ name: login, match: { method: POST, path: /login, host: a.test }, limits: 0/h }]',
    );
    const login = {
      'x-forwarded-method': 'POST',
      'x-forwarded-uri': '/LOGIN/?next=1',
      'x-forwarded-host': 'A.test:443',
    };
    expect(await status(login)).toBe(429);
    for (const name of Object.keys(login)) expect(await status({ ...login, [name]: 'other' })).toBe(200);
  });

  it.each(['x-forwarded-uri', 'x-forwarded-method'])('does not guess %s', async (name) => {
    const { auth } = await startAuth('[]');
    expect(await (await auth({ [name]: '' })).json()).toMatchObject({
      status: 400,
      detail: expect.stringContaining(name),
    });
  });

  it('believes the forwarded address only from a trusted proxy', async () => {
    const other = { 'x-forwarded-for': '203.0.113.8' };
    const trusting = await startAuth(`[{ name: api, ${ONE_A_MINUTE} }]`);
    expect([await trusting.status(), await trusting.status(other)]).toEqual([200, 200]);
    const wary = await startAuth(`[{ name: api, ${ONE_A_MINUTE} }]`, '');
    expect([await wary.status(), await wary.status(other)]).toEqual([200, 429]);
    expect(wary.warnings()).toEqual([expect.stringContaining('trustedProxies')]);
  });

  it('takes more header bytes than Node does by default', async () => {
    const { status } = await startAuth('[]');
    expect(await status({ cookie: 'c'.repeat(60_000) })).toBe(200);
  });

  it('holds no slot, counts every status, and says so once', async () => {
    const { status, check, logs } = await startAuth(`
      - { name: exports, match: { path: / }, limits: { algorithm: concurrency, limit: 1 } }
      - { name: login, match: { path: /login }, countStatuses: 401, ${ONE_A_MINUTE} }
      - { name: api, limits: 100/h }`);
    expect([await status(), await status()]).toEqual([200, 200]);
    await check({ rule: 'exports', key: '203.0.113.7' });
    expect(await status()).toBe(429);
    const login = { 'x-forwarded-uri': '/login' };
    expect([await status(login), await status(login)]).toEqual([200, 429]);
    expect(logs.filter(({ level }) => level === 'warn')).toMatchObject([{ rules: ['exports', 'login'] }]);
  });

  it('tells an outage from a limit', async () => {
    const settings = `store: redis://127.0.0.1:${await freePort()}\nonStoreFailure: deny`;
    const { auth, status } = await startAuth(`[{ name: api, ${ONE_A_MINUTE} }]`, settings);
    expect(await status()).toBe(503);
    expect((await auth({}, '?deny=403')).headers.get('x-sluicegate-status')).toBe('503');
  });
});
