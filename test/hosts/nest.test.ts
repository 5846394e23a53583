import { once } from 'node:events';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { WebSocket } from 'ws';
import { eventually, start } from '../support/processes.js';
import { INSTALL_TIMEOUT_MS, install, run } from './install.js';

const CORE = 'common core websockets platform-express platform-fastify platform-ws platform-socket.io'.split(' ');
const OTHERS = '@apollo/server@5 @as-integrations/express5@1 @as-integrations/fastify@3 graphql@16 mercurius@16';

const refusalOf = (limit, policy) => ({
  message: `Over the limit of ${limit} per 1m (rolling window). Try again in 60 s.`,
  members: { code: 'TOO_MANY_REQUESTS', retryAfter: 60, 'violated-policies': [policy] },
});

describe.each([
  [11, 13],
  [12, 14],
])('Nest %i', (nest, graphql) => {
  let folder: string;
  beforeAll(async () => {
    folder = await install(`nest-${nest}`, 'nest', [
      ...CORE.map((name) => `@nestjs/${name}@${nest}`),
      ...['graphql', 'apollo', 'mercurius'].map((name) => `@nestjs/${name}@${graphql}`),
      ...`${OTHERS} socket.io-client@4 reflect-metadata rxjs`.split(' '),
    ]);
  }, INSTALL_TIMEOUT_MS);

  test('a limit that cannot be enforced stops the start', async () => {
    expect((await run(folder, process.execPath, ['mistakes.mjs'])).trim().split('\n')).toEqual([
      expect.stringMatching(/"Sample.field".*fieldResolverEnhancers: \['guards'\]/),
      expect.stringMatching(/"Sample".*no route, query, mutation or WebSocket message/),
      expect.stringMatching(/"Sample.query".*no status for countStatuses/),
      expect.stringMatching(/"Sample.message".*cannot see a message end/),
      expect.stringMatching(/"Sample.message".*no header to flag/),
    ]);
  });

  describe.each([
    ['Express', 'Apollo', 'Socket.IO'],
    ['Fastify', 'Apollo', 'Socket.IO'],
    ['Fastify', 'Mercurius', 'Socket.IO'],
    ['Express', 'Apollo', 'ws'],
  ])('on %s, with %s and %s', (platform, driver, sockets) => {
    let app;
    let url: string;
    let clients = 0;
    const newClient = () => ({ 'x-forwarded-for': `203.0.113.${++clients}` });

    beforeAll(async () => {
      app = start(process.execPath, ['app.mjs', platform, driver, sockets], { cwd: folder });
      await eventually(() => app.child.exitCode !== null || app.output().includes('http://'));
      url = /^http:.*/m.exec(app.output())?.[0] ?? expect.fail(app.output());
    });
    afterAll(() => app.stop());

    async function ask(query, headers) {
      const init = { method: 'POST', headers: { ...headers, 'content-type': 'application/json' } };
      const response = await fetch(`${url}/graphql`, { ...init, body: JSON.stringify({ query }) });
      return { status: response.status, limits: response.headers.get('ratelimit'), ...(await response.json()) };
    }

    /** Gives the function that sends a message, and resolves with the reply or the exception. */
    async function connect(headers) {
      if (sockets === 'ws') {
        const socket = new WebSocket(`${url}/socket`, { headers });
        onTestFinished(() => socket.terminate());
        await once(socket, 'open');
        return async (event, data?) => {
          socket.send(JSON.stringify({ event, data }));
          return JSON.parse((await once(socket, 'message'))[0]).data;
        };
      }
      const { io } = createRequire(join(folder, 'app.mjs'))('socket.io-client');
      const socket = io(url, { path: '/socket', extraHeaders: headers, forceNew: true, transports: ['polling'] });
      onTestFinished(() => void socket.close());
      return (event, data?) =>
        new Promise((resolve) =>
          socket
            .offAny()
            .onAny((_, got) => resolve(got))
            .emit(event, data),
        );
    }

    test('a resolver with its own limit refuses with an error of GraphQL, and counts each alias', async () => {
      const { message, members } = refusalOf(2, 'send');
      expect(await ask('mutation { a: send b: send c: send }', newClient())).toMatchObject({
        status: 200,
        limits: '"send";r=0;t=60',
        data: { a: 'ok', b: 'ok', c: null },
        errors: [{ message, path: ['c'], extensions: members }],
      });
      expect((await ask('mutation { send }', newClient())).data).toEqual({ send: 'ok' });
    });

    test("the module's limit counts root fields, and a field only counts if it asks", async () => {
      const client = newClient();
      expect((await ask('{ a: plain b: plain free item { cheap } }', client)).limits).toBe('"per-1m";r=2;t=60');
      const { data } = await ask('{ a: plain b: plain c: plain item { a: dear b: dear } }', client);
      expect(data).toEqual({ a: 'ok', b: 'ok', c: null, item: { a: 'ok', b: null } });
    });

    test("a resolver's slot is held until the response ends", async () => {
      const client = newClient();
      expect((await ask('{ a: slot b: slot }', client)).data).toEqual({ a: 'ok', b: null });
      expect((await ask('{ slot }', client)).data).toEqual({ slot: 'ok' });
    });

    test.skipIf(sockets === 'ws')('a subscription is counted by its handshake', async () => {
      async function subscribe(headers) {
        const socket = new WebSocket(`${url}/graphql`, 'graphql-transport-ws', { headers });
        onTestFinished(() => socket.terminate());
        await once(socket, 'open');
        const exchange = (message) => socket.send(JSON.stringify(message)) ?? once(socket, 'message');
        await exchange({ type: 'connection_init' });
        return String(await exchange({ type: 'subscribe', id: '1', payload: { query: 'subscription { news }' } }));
      }
      const client = newClient();
      expect(await subscribe(client)).toContain('{"news":"ok"}');
      expect(await subscribe(client)).toContain(refusalOf(1, 'news').message);
      expect(await subscribe(newClient())).toContain('{"news":"ok"}');
    });

    test("messages are counted across a client's connections, and refused with an exception", async () => {
      const client = newClient();
      const [one, two, stranger] = [await connect(client), await connect(client), await connect(newClient())];
      const { message, members } = refusalOf(2, 'own');
      expect([await one('own'), await two('own'), await stranger('own')]).toEqual(['ok', 'ok', 'ok']);
      expect(await one('own')).toMatchObject({ status: 'error', message, cause: { pattern: 'own' }, ...members });
      expect(await one('free')).toBe('ok');
    });

    test("a message may spend the module's limit, once, or have a guard that reads its data", async () => {
      const send = await connect(newClient());
      const codes = async (...messages) => {
        const all = [];
        for (const [event, data] of messages) all.push(await send(event, data).then((got) => got.code ?? got));
        return all;
      };
      expect(await codes(['shared'], ['shared'], ['shared'])).toEqual(['ok', 'ok', 'TOO_MANY_REQUESTS']);
      expect(await codes(['room', 'a'], ['room', 'b'], ['room', 'a'])).toEqual(['ok', 'ok', 'TOO_MANY_REQUESTS']);
    });

    test('a route refuses with its own type', async () => {
      const [problem, text] = [await fetch(`${url}/problem`), await fetch(`${url}/text`)];
      expect([problem.status, problem.headers.get('content-type')]).toEqual([
        429,
        'application/problem+json; charset=utf-8',
      ]);
      expect([text.headers.get('content-type'), await text.json()]).toEqual([
        'application/json; charset=utf-8',
        { statusCode: 429, message: 'Later' },
      ]);
    });

    test('nothing was logged', () => expect(app.output()).toBe(`${url}\n`));
  });
});
