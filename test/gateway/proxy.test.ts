import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer as createHttpsServer } from 'node:https';
import { createServer as createTcpServer } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { describe, expect, onTestFinished, test } from 'vitest';
import { freePort, scratchFolder } from '../support/processes.js';
import { describeWith, findProgram } from '../support/programs.js';
import { startServer, startServerProcess } from '../support/server.js';
import { open, rulesFor, send, startApi, startGateway, statusesIn } from './setup.js';

const ONE_A_MINUTE = 'rules: [{ name: api, limits: 1/min }]';
const echo = async (request, response) => response.end(await text(request).catch(() => ''));

/** An upstream that answers every request with these bytes. */
async function rawUpstream(bytes) {
  const server = createTcpServer((socket) =>
    socket.on('error', () => {}).once('data', () => socket.end(bytes, 'latin1')),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return `http://127.0.0.1:${server.address().port}`;
}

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

describe('a response', () => {
  test('keeps its status, repeated headers and trailers, and loses its hop-by-hop headers', async () => {
    const gateway = await startGateway({
      handler(_, response) {
        response.writeEarlyHints({ link: '</a.css>; rel=preload' });
        response.writeHead(418, 'Short and stout', { 'set-cookie': ['a=1', 'b=2'], connection: 'x-hop', 'x-hop': '1' });
        response.addTrailers({ 'x-sum': '42' });
        response.end('tea');
      },
    });
    const { status, headers, body, response } = await gateway.send();
    expect([status, response.statusMessage, body]).toEqual([418, 'Short and stout', 'tea']);
    expect([headers['set-cookie'], headers['x-hop'], response.trailers['x-sum']]).toEqual([
      ['a=1', 'b=2'],
      undefined,
      '42',
    ]);
  });

  test.each(['Content-Length: 2\r\n', 'Content-Length: 0\r\n', ''])(
    'keeps the bytes of a header that is not ASCII, after %j',
    async (length) => {
      const name = Buffer.from('attachment; filename="é表.pdf"').toString('latin1');
      const body = length.includes('0') ? '' : 'ok';
      const upstream = await rawUpstream(
        `HTTP/1.1 200 Tr\xe8s bien\r\n${length}Connection: close\r\nContent-Disposition: ${name}\r\n\r\n${body}`,
      );
      const answer = await (await startGateway({ upstream })).send();
      expect([answer.status, answer.headers['content-disposition'], answer.body]).toEqual([200, name, body]);
    },
  );

  test.each([
    ['HEAD', 200],
    ['GET', 304],
  ])('to %s with status %i keeps its length, with no body', async (method, status) => {
    const gateway = await startGateway({
      handler: (_, response) => response.writeHead(status, { 'content-length': 5 }).end(),
    });
    const answer = await gateway.send('/', { method });
    expect([answer.status, answer.headers['content-length'], answer.body]).toEqual([status, '5', '']);
  });

  test.each([
    ['3', ['100', '3']],
    ['50', ['10', '9']],
  ])("with %s remaining by the API's own limiter shows the tighter figures", async (remaining, shown) => {
    const own = { 'x-ratelimit-limit': '100', 'x-ratelimit-remaining': remaining, ratelimit: `"own";r=${remaining}` };
    const gateway = await startGateway({
      rules: 'rules: [{ name: api, limits: 10/min }]',
      handler: (_, response) => response.writeHead(200, own).end(),
    });
    const { headers } = await gateway.send();
    expect([headers['x-ratelimit-limit'], headers['x-ratelimit-remaining']]).toEqual(shown);
    expect(headers.ratelimit).toMatch(new RegExp(`^"own";r=${remaining}, "api[^"]*";r=9;`));
  });
});

describe('upstreams', () => {
  test('keep their connections alive', async () => {
    const gateway = await startGateway();
    await gateway.statuses(10);
    expect(new Set(gateway.api.seen.map(({ socket }) => socket)).size).toBe(1);
  });

  test('are chosen by the first match', async () => {
    const [users, admin] = await Promise.all(
      ['users', 'admin'].map((name) => startApi((_, response) => response.end(name))),
    );
    const upstream = [
      { match: { host: 'admin.test' }, url: admin.url },
      { match: { path: '/users/**' }, url: users.url },
    ];
    const gateway = await startGateway({ upstream });
    expect((await gateway.send('/users/1')).body).toBe('users');
    expect((await gateway.send('/users/1', { headers: { host: 'admin.test' } })).body).toBe('admin');
    expect((await gateway.send('/other')).status).toBe(404);
  });

  test.each([
    ['127.0.0.1:3000', 'starts with http://'],
    ['http://127.0.0.1:3000/v1', 'write only the server: http://127.0.0.1:3000.'],
    [['http://127.0.0.1:3000', 'http://127.0.0.1:3001'], 'does not balance load'],
  ])('written as %j are refused with a remedy', async (upstream, remedy) => {
    await expect(startServer(rulesFor(upstream))).rejects.toThrow(remedy);
  });

  test('that are down give 502, which names no upstream, and are logged once a second', async () => {
    const upstream = `http://127.0.0.1:${await freePort()}`;
    const gateway = await startGateway({ upstream, rules: 'rules: [{ name: api, limits: 100/min }]' });
    const startedAt = performance.now();
    const { status, headers, body } = await gateway.send('/', { method: 'POST', body: 'data' });
    expect([status, headers['content-type'], headers['x-ratelimit-remaining']]).toEqual([
      502,
      'application/problem+json',
      '99',
    ]);
    expect(JSON.parse(body)).toEqual({
      type: 'about:blank',
      title: 'Bad Gateway',
      status: 502,
      detail: 'The upstream server could not be reached, or sent no valid response.',
    });
    await gateway.statuses(20);
    const lines = gateway.logs.filter(({ msg }) => msg === 'upstream failed');
    expect(lines[0]).toMatchObject({ upstream, error: expect.stringContaining('ECONNREFUSED') });
    expect(lines.length).toBeLessThanOrEqual(Math.ceil((performance.now() - startedAt) / 1000));
  });

  test.each([
    '',
    'nonsense\r\n\r\n',
    'HTTP/1.1 200 OK\r\nBad\x01: 1\r\n\r\n',
    'HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n',
  ])('that answer %j give 502', async (bytes) => {
    const gateway = await startGateway({ upstream: await rawUpstream(bytes) });
    expect(await gateway.statuses(2)).toEqual([502, 502]);
  });

  test('that are too slow give 504', async () => {
    const gateway = await startGateway({ settings: 'timeout: 100ms', handler() {} });
    const { status, body } = await gateway.send();
    expect([status, JSON.parse(body).title]).toEqual([504, 'Gateway Timeout']);
  });

  test('that die in the middle of a body break the connection, so that a part is not taken for the whole', async () => {
    const upstream = await rawUpstream('HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\npart\r\n');
    await expect((await startGateway({ upstream })).send()).rejects.toMatchObject({ code: 'ECONNRESET' });
  });
});

describeWith(['openssl'], 'an https upstream', () => {
  test('is checked against its own name, whatever host the client asks for', async () => {
    const [key, cert] = ['key.pem', 'cert.pem'].map((name) => join(scratchFolder(), name));
    const subject = ['-subj', '/CN=api', '-addext', 'subjectAltName=IP:127.0.0.1', '-keyout', key, '-out', cert];
    execFileSync(findProgram('openssl'), ['req', '-x509', '-newkey', 'rsa:2048', '-nodes', ...subject], {
      stdio: 'ignore',
    });
    const api = createHttpsServer({ key: readFileSync(key), cert: readFileSync(cert) }, ({ headers }, response) =>
      response.end(`${headers.host} for ${headers['x-forwarded-host']}`),
    );
    await once(api.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void api.close());
    const host = `127.0.0.1:${api.address().port}`;

    const trusting = await startServerProcess(rulesFor(`https://${host}`), { env: { NODE_EXTRA_CA_CERTS: cert } });
    onTestFinished(() => trusting.stop());
    expect((await send(trusting.url(), '/', { headers: { host: 'a.test' } })).body).toBe(`${host} for a.test`);
    expect(await (await startGateway({ upstream: `https://${host}` })).statuses(1)).toEqual([502]);
  });
});
