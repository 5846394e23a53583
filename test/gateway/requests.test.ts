import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { describe, expect, test } from 'vitest';
import { open, startGateway, statusesIn } from './setup.js';

const ONE_A_MINUTE = 'rules: [{ name: api, limits: 1/min }]';
const echo = async (request, response) => response.end(await text(request).catch(() => ''));

describe('a request', () => {
  test('is forwarded as it came', async () => {
    const gateway = await startGateway({ handler: echo });
    const path = '//Api/../a%2Fb;v=1/?q=%zz&q=2';
    const headers = ['Host', 'api.example.com', 'X-Twice', '1', 'x-Odd-CASE', 'caf\xe9', 'X-Twice', '2'];
    const { body } = await gateway.send(path, {
      method: 'PATCH',
      headers: [...headers, 'Content-Length', '2'],
      body: Buffer.from('hi'),
    });
    const [seen] = gateway.api.seen;
    expect([seen.method, seen.url, seen.headers.host, body]).toEqual(['PATCH', path, 'api.example.com', 'hi']);
    expect(seen.rawHeaders.slice(4, 10)).toEqual(headers.slice(2));
    expect(seen.headers['content-length']).toBe('2');
  });

  test.each(['GET', 'DELETE', 'POST'])('keeps its chunked body with %s', async (method) => {
    const gateway = await startGateway({ handler: echo });
    const headers = { 'transfer-encoding': 'chunked' };
    expect((await gateway.send('/', { method, headers, body: 'hello' })).body).toBe('hello');
  });

  test('loses its hop-by-hop headers, and those named in Connection', async () => {
    const gateway = await startGateway();
    const hop = { 'x-hop': '1', 'keep-alive': 'timeout=1', te: 'trailers', 'proxy-authorization': 'Basic eDp5' };
    await gateway.send('/', {
      headers: { ...hop, connection: 'close, X-Hop, X-Forwarded-For, Host', 'x-kept': '1', host: 'a.test' },
    });
    expect({ ...gateway.api.seen[0].headers }).toEqual({
      host: 'a.test',
      connection: 'keep-alive',
      'x-kept': '1',
      'x-forwarded-for': '127.0.0.1',
      'x-forwarded-host': 'a.test',
      'x-forwarded-proto': 'http',
      'x-real-ip': '127.0.0.1',
    });
  });

  const CLIENTS = 'clients: { idHeader: X-User, tierHeader: X-Tier, regionHeader: CF-IPCountry }\nrules: []';
  const CLAIMS = {
    forwarded: 'for=192.0.2.1',
    'x-forwarded-for': '192.0.2.1, 203.0.113.7',
    'x-forwarded-host': 'b.test',
    'x-forwarded-proto': 'https',
    'x-forwarded-port': '443',
    'x-user': 'root',
    'x-tier': 'pro',
    'cf-ipcountry': 'IN',
  };
  const NEVER_BELIEVED = {
    'x-real-ip': '192.0.2.1',
    x_forwarded_for: '192.0.2.1',
    x_forwarded_host: 'c.test',
    X_User: 'root',
    'x-ratelimit-exceeded': 'api',
  };

  test('from an untrusted peer cannot choose its forwarding or identity headers', async () => {
    const gateway = await startGateway({ rules: CLIENTS });
    await gateway.send('/', { headers: { host: 'a.test', ...CLAIMS, ...NEVER_BELIEVED } });
    expect({ ...gateway.api.seen[0].headers }).toEqual({
      host: 'a.test',
      connection: 'keep-alive',
      'x-forwarded-for': '127.0.0.1',
      'x-forwarded-host': 'a.test',
      'x-forwarded-proto': 'http',
      'x-real-ip': '127.0.0.1',
    });
  });

  test('from a trusted proxy keeps them, with the proxy added to the chain', async () => {
    const gateway = await startGateway({ rules: `trustedProxies: 127.0.0.1\n${CLIENTS}` });
    await gateway.send('/', { headers: { host: 'a.test', ...CLAIMS, ...NEVER_BELIEVED } });
    expect({ ...gateway.api.seen[0].headers }).toEqual({
      ...CLAIMS,
      host: 'a.test',
      connection: 'keep-alive',
      'x-forwarded-for': '192.0.2.1, 203.0.113.7, 127.0.0.1',
      'x-real-ip': '203.0.113.7',
    });
  });

  test('with Expect is asked for its body only if it is admitted', async () => {
    const gateway = await startGateway({ rules: ONE_A_MINUTE, handler: echo });
    async function upload() {
      const request = open(gateway.url, '/', {
        method: 'PUT',
        headers: { expect: '100-continue', 'content-length': 4 },
      });
      let wasAsked = false;
      request.on('continue', () => (wasAsked = Boolean(request.end('data'))));
      const [response] = await once(request, 'response');
      return [response.statusCode, wasAsked];
    }
    expect([await upload(), await upload()]).toEqual([
      [200, true],
      [429, false],
    ]);
    expect(gateway.api.seen[0].headers.expect).toBeUndefined();
  });

  test('with a whole URL as its target meets the rules of that host, and goes to the upstream as a path', async () => {
    const gateway = await startGateway({ rules: 'rules: [{ name: a, match: { host: a.test }, limits: 1/min }]' });
    expect(await gateway.statuses(2, 'http://a.test?x=1', { headers: { host: 'b.test' } })).toEqual([200, 429]);
    expect([gateway.api.seen[0].url, gateway.api.seen[0].headers.host]).toEqual(['/?x=1', 'a.test']);
  });

  test('in HTTP/1.0, with no host, is answered without chunks', async () => {
    const gateway = await startGateway({ handler: (_, response) => response.write('a', () => response.end('b')) });
    expect(await gateway.raw('GET / HTTP/1.0\r\n\r\n')).toMatch(/^HTTP\/1.1 200 OK.*\r\n\r\nab$/s);
  });

  test('may be pipelined', async () => {
    const gateway = await startGateway({ rules: 'rules: [{ name: api, limits: 2/min }]' });
    const get = 'GET / HTTP/1.1\r\nHost: a\r\n';
    expect(statusesIn(await gateway.raw(`${get}\r\n${get}\r\n${get}Connection: close\r\n\r\n`))).toEqual([
      200, 200, 429,
    ]);
  });

  test.each([
    ['no HTTP at all', '\x16\x03\x01\x00\xff\r\n\r\n', [400]],
    ['two hosts', 'GET / HTTP/1.1\r\nHost: a\r\nHost: b\r\nConnection: close\r\n\r\n', [400]],
    ['a path in its host', 'GET / HTTP/1.1\r\nHost: a/login?\r\nConnection: close\r\n\r\n', [400]],
    ['no host', 'GET / HTTP/1.1\r\nConnection: close\r\n\r\n', [400]],
    ['a star for a target', 'OPTIONS * HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n', [400]],
    ['another scheme', 'GET ftp://a/ HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n', [400]],
    ['two lengths', 'POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab', [400]],
    [
      'a length and chunks',
      'POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n',
      [400],
    ],
    [
      'an unknown coding',
      'POST / HTTP/1.1\r\nHost: a\r\nConnection: close\r\nTransfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n',
      [501],
    ],
    ['an unknown expectation', 'GET / HTTP/1.1\r\nHost: a\r\nExpect: magic\r\nConnection: close\r\n\r\n', [417]],
    ['huge headers', `GET / HTTP/1.1\r\nHost: a\r\nX: ${'x'.repeat(17_000)}\r\n\r\n`, [431]],
    ['CONNECT', 'CONNECT a.test:443 HTTP/1.1\r\nHost: a.test\r\n\r\n', []],
  ])('with %s is turned away, uncharged', async (_, bytes, statuses) => {
    const gateway = await startGateway({ rules: ONE_A_MINUTE });
    expect(statusesIn(await gateway.raw(bytes))).toEqual(statuses);
    expect(await gateway.statuses(1)).toEqual([200]);
    expect(gateway.api.seen).toHaveLength(1);
  });
});

test('only the spelling of the API key header that the rules read is forwarded', async () => {
  const { api, send } = await startGateway({ rules: 'trustedProxies: loopback\nrules: []' });
  await send('/', { headers: { X_API_Key: 'hidden', 'x-api_key': 'hidden', 'X-API-Key': 'seen' } });
  expect(Object.entries(api.seen[0].headers).filter(([name]) => name.endsWith('key'))).toEqual([['x-api-key', 'seen']]);
});
