import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { Agent } from 'node:http';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { setTimeout as pause } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { WebSocket, WebSocketServer } from 'ws';
import { eventually, freePort } from '../support/processes.js';
import { watchBackPressure } from './back-pressure.js';
import { closing, connectTo, open, startGateway, statusesIn } from './setup.js';

const ONE_AT_A_TIME = 'rules: [{ name: api, limits: [{ algorithm: concurrency, limit: 1 }] }]';
const MEGABYTE = randomBytes(1 << 20);
/** Well above what the sockets on the way can hold. */
const MEGABYTES = 128;

/** A large body that tells how much of it has been taken. */
function largeBody() {
  const progress = { taken: 0 };
  function* megabytes() {
    for (; progress.taken < MEGABYTES; progress.taken++) yield MEGABYTE;
  }
  return { progress, stream: Readable.from(megabytes(), { objectMode: false }) };
}

async function digestOf(stream) {
  const hash = createHash('sha1');
  for await (const chunk of stream) hash.update(chunk);
  return hash.digest('hex');
}

const eventStream = (request, response) =>
  request.url === '/events'
    ? response.writeHead(200, { 'content-type': 'text/event-stream' }).flushHeaders()
    : response.end();

describe('bodies', () => {
  test('come down no faster than the client reads', async () => {
    const { progress, stream } = largeBody();
    const { downloadStopped } = watchBackPressure();
    let sender;
    const gateway = await startGateway({ handler: (_, response) => (sender = stream.pipe(response)) });
    const [response] = await once(open(gateway.url).end(), 'response');
    await downloadStopped(sender, response);
    expect(progress.taken).toBeLessThan(MEGABYTES / 2);
    expect(await digestOf(response)).toBe(await digestOf(largeBody().stream));
  });

  test('go up no faster than the upstream reads', async () => {
    const { progress, stream } = largeBody();
    const gateway = await startGateway({ handler() {} });
    const { uploadStopped } = watchBackPressure();
    const sender = stream.pipe(open(gateway.url, '/', { method: 'PUT' }));
    const [request] = await once(gateway.api.server, 'request');
    await uploadStopped(sender, request);
    expect(progress.taken).toBeLessThan(MEGABYTES / 2);
    expect(await digestOf(request)).toBe(await digestOf(largeBody().stream));
  });

  test('flow both ways at once', async () => {
    const gateway = await startGateway({ handler: (request, response) => request.pipe(response) });
    const request = open(gateway.url, '/', { method: 'POST' });
    request.write('ping');
    const [response] = await once(request, 'response');
    expect(`${await once(response, 'data')}`).toBe('ping');
    request.end('pong');
    expect(await text(response)).toBe('pong');
  });

  test('that the upstream turns down early leave the connection fit for the next request', async () => {
    const gateway = await startGateway({
      handler: ({ method }, response) => response.writeHead(method === 'PUT' ? 413 : 200).end(),
    });
    const socket = connectTo(gateway.url);
    socket.write(`PUT / HTTP/1.1\r\nHost: a\r\nContent-Length: ${MEGABYTE.length + 1}\r\n\r\nx`);
    await once(socket, 'readable');
    socket.write(MEGABYTE);
    socket.write('GET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n');
    expect(statusesIn(await text(socket))).toEqual([413, 200]);
  });

  test.each([
    ['leaves', (socket) => socket.destroy(), ''],
    ['sends a broken chunk', (socket) => socket.write('zz\r\n'), ''],
    ['stalls', () => {}, 'timeout: 1s'],
  ])('are not passed off as whole when the client %s', async (_, act, settings) => {
    const gateway = await startGateway({ settings, handler() {} });
    const socket = connectTo(gateway.url);
    socket.write('PUT / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n4\r\npart\r\n');
    const [request] = await once(gateway.api.server, 'request');
    act(socket);
    await expect(text(request)).rejects.toThrow('aborted');
  });

  test('that the client stops reading are given up', async () => {
    const gateway = await startGateway({
      settings: 'timeout: 1s',
      handler: (_, response) => largeBody().stream.pipe(response),
    });
    open(gateway.url)
      .end()
      .on('response', (response) => response.on('error', () => {}));
    const [, response] = await once(gateway.api.server, 'request');
    await closing(response);
    expect(response.writableFinished).toBe(false);
  });
});

describe('an event stream', () => {
  test('sends its headers at once, and may be quiet for longer than the timeout', async () => {
    const gateway = await startGateway({ settings: 'timeout: 500ms', handler: eventStream });
    const responding = once(open(gateway.url, '/events', { method: 'POST' }).end('prompt'), 'response');
    const [, source] = await once(gateway.api.server, 'request');
    const [response] = await responding;
    await pause(1600);
    source.write('data: 1\n\n');
    expect(`${await once(response, 'data')}`).toBe('data: 1\n\n');
    source.end();
  });

  test.each(['/events', '/silent'])(
    'at %s is closed upstream when its client leaves, and its slot freed',
    async (path) => {
      const handler = (request, response) => request.url === '/silent' || eventStream(request, response);
      const gateway = await startGateway({ rules: ONE_AT_A_TIME, handler });
      const request = open(gateway.url, path).end();
      const [, source] = await once(gateway.api.server, 'request');
      expect(await gateway.statuses(1)).toEqual([429]);
      request.destroy();
      // Nothing else would close it: the stream is silent, and the timeout is a minute.
      await eventually(() => source.destroyed);
      expect(await gateway.statuses(2)).toEqual([200, 200]);
      expect(gateway.logs.filter(({ level }) => level !== 'info')).toEqual([]);
    },
  );

  test('leaves no slot held by the requests that were pipelined behind it', async () => {
    const gateway = await startGateway({
      rules: ONE_AT_A_TIME.replace('name: api', 'name: api, match: { path: /slot }'),
      handler: eventStream,
    });
    const socket = connectTo(gateway.url);
    socket.write('GET /events HTTP/1.1\r\nHost: a\r\n\r\nGET /slot HTTP/1.1\r\nHost: a\r\n\r\n');
    const [, source] = await once(gateway.api.server, 'request');
    socket.destroy();
    await closing(source);
    expect(await gateway.statuses(1, '/slot')).toEqual([200]);
  });

  test.each([
    ['a flood of requests', 'GET / HTTP/1.1\r\nHost: a\r\n\r\n'.repeat(1025)],
    ['an upgrade', 'GET / HTTP/1.1\r\nHost: a\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n'],
  ])('with %s pipelined behind it loses its connection', async (_, behind) => {
    const gateway = await startGateway({ handler: eventStream });
    await gateway.raw(`GET /events HTTP/1.1\r\nHost: a\r\n\r\n${behind}`);
    expect(await gateway.statuses(1)).toEqual([200]);
    expect(gateway.api.seen.filter(({ url }) => url === '/')).toHaveLength(1);
  });
});

describe('a WebSocket', () => {
  async function startEcho(options) {
    const gateway = await startGateway(options);
    const sockets = new WebSocketServer({
      server: gateway.api.server,
      verifyClient: ({ req }) => req.url !== '/private',
    });
    sockets.on('connection', (socket) => socket.on('message', (data) => socket.send(data)).send('welcome'));
    function connect(path = '/') {
      const socket = new WebSocket(gateway.url + path, 'chat').on('error', () => {});
      onTestFinished(() => socket.terminate());
      return socket;
    }
    const refusalOf = async (socket) => (await once(socket, 'unexpected-response'))[1];
    return { gateway, sockets, connect, refusalOf };
  }

  test('passes messages and the close both ways', async () => {
    const { sockets, connect } = await startEcho({ rules: 'rules: [{ name: api, limits: 5/min }]' });
    const socket = connect();
    const [[{ headers }], [greeting]] = await Promise.all([once(socket, 'upgrade'), once(socket, 'message')]);
    expect([headers['x-ratelimit-remaining'], socket.protocol, `${greeting}`]).toEqual(['4', 'chat', 'welcome']);
    socket.send(MEGABYTE);
    expect((await once(socket, 'message'))[0].equals(MEGABYTE)).toBe(true);
    [...sockets.clients][0].close(4001);
    expect((await once(socket, 'close'))[0]).toBe(4001);
  });

  test.each(['client', 'upstream'])('holds a slot until the %s drops it', async (side) => {
    const { gateway, sockets, connect, refusalOf } = await startEcho({ rules: ONE_AT_A_TIME });
    const socket = connect();
    await once(socket, 'message');
    const refusal = await refusalOf(connect());
    expect([refusal.statusCode, JSON.parse(await text(refusal)).status]).toEqual([429, 429]);
    const ends = [socket, ...sockets.clients];
    ends[side === 'client' ? 0 : 1].terminate();
    await Promise.all(ends.map(closing));
    await eventually(async () => (await gateway.send()).status === 200);
  });

  test("gets the upstream's refusal, or 502", async () => {
    const { connect, refusalOf } = await startEcho({});
    expect((await refusalOf(connect('/private'))).statusCode).toBe(401);
    const down = await startEcho({ upstream: `http://127.0.0.1:${await freePort()}` });
    expect((await refusalOf(down.connect())).statusCode).toBe(502);
  });

  test('that is abandoned during its handshake is closed upstream, and its slot freed', async () => {
    const gateway = await startGateway({ rules: ONE_AT_A_TIME });
    const socket = connectTo(gateway.url);
    socket.write('GET / HTTP/1.1\r\nHost: a\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n');
    const [, upstream] = await once(gateway.api.server, 'upgrade');
    socket.destroy();
    await once(upstream.resume(), 'end');
    upstream.destroy();
    expect(await gateway.statuses(1)).toEqual([200]);
  });
});

describe('an offer of h2c', () => {
  test('may be made again and again on one connection', async () => {
    const gateway = await startGateway({ handler: async (request, response) => response.end(await text(request)) });
    const agent = new Agent({ keepAlive: true, maxSockets: 1 });
    const warnings = [];
    const onWarning = (warning) => warnings.push(warning.message);
    process.on('warning', onWarning);
    onTestFinished(() => void process.off('warning', onWarning));
    const options = { agent, method: 'POST', headers: { connection: 'keep-alive, Upgrade', upgrade: 'h2c' } };
    for (let i = 0; i < 20; i++) expect((await gateway.send('/', { ...options, body: `${i}` })).body).toBe(`${i}`);
    expect(warnings).toEqual([]);
  });

  test('is served as HTTP/1.1, body and all, and each request is counted', async () => {
    const gateway = await startGateway({
      rules: 'rules: [{ name: api, limits: 2/min }]',
      handler: async (request, response) => response.end(await digestOf(request)),
    });
    const headers = { connection: 'Upgrade, HTTP2-Settings', upgrade: 'h2c', 'http2-settings': 'AAMAAABk' };
    const post = () => gateway.send('/', { method: 'POST', headers, body: MEGABYTE });
    const digest = await digestOf([MEGABYTE]);
    expect([(await post()).body, (await post()).body]).toEqual([digest, digest]);
    expect((await gateway.send('/', { headers })).status).toBe(429);
    expect(gateway.api.seen.map((request) => request.headers.upgrade)).toEqual([undefined, undefined]);
  });
});
