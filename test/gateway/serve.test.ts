import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { readdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { Agent } from 'node:http';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { describe, expect, onTestFinished, test } from 'vitest';
import { eventually, freePort, scratchFolder, startCli } from '../support/processes.js';
import { describeWith } from '../support/programs.js';
import { startRedis } from '../support/redis.js';
import { startServer, startServerProcess } from '../support/server.js';
import { closing, connectTo, open, rulesFor, START, send, startApi, startGateway } from './setup.js';

const WITH_ADMIN = 'admin: { listen: 0 }\nrules: []';

async function run(...args) {
  const cli = startCli(args);
  return { code: await cli.exited, output: cli.output() };
}

function fileWith(content) {
  const file = join(scratchFolder(), 'rules.yaml');
  writeFileSync(file, content);
  return file;
}

describe('sluicegate serve', () => {
  test('reloads on SIGHUP; on SIGTERM it fails readiness, finishes its requests and exits with 0', async () => {
    const api = await startApi(() => {});
    const server = await startServerProcess(rulesFor(api.url, WITH_ADMIN));
    onTestFinished(() => server.stop());
    const probe = async (path) => (await send(server.url('admin'), path)).status;
    server.child.kill('SIGHUP');
    await eventually(() => server.logs().some(({ msg }) => msg === 'rules reloaded'));
    expect(await probe('/readyz')).toBe(200);

    const answer = send(server.url(), '/', { agent: new Agent({ keepAlive: true }) });
    const [, underWay] = await once(api.server, 'request');
    server.child.kill('SIGTERM');
    await eventually(async () => (await probe('/readyz')) === 503);
    await eventually(() =>
      once(
        connectTo(server.url())
          .on('error', () => {})
          .end(),
        'connect',
      ).then(
        () => false,
        ({ code }) => code === 'ECONNREFUSED',
      ),
    );
    expect(await probe('/healthz')).toBe(200);
    underWay.end('finished');
    expect((await answer).body).toBe('finished');
    expect(await server.exited).toBe(0);
    expect(server.logs().slice(-2)).toMatchObject([{ msg: 'stopping' }, { msg: 'stopped' }]);
  });

  test('exits with 1 and a remedy if a port is in use', async () => {
    const { url } = await startApi();
    const { port } = new URL(url);
    expect(
      await run('serve', fileWith(rulesFor(url, `admin: { listen: ${port} }\nrules: []`)), '--log-level', 'warn'),
    ).toEqual({
      code: 1,
      output: `Cannot listen on 127.0.0.1:${port} (admin.listen). The port is in use. Stop what holds it, or choose another.\n`,
    });
  });

  test('asks for the unit of a duration', async () => {
    const { code, output } = await run('serve', 'rules.yaml', '--drain-timeout', '30');
    expect([code, output]).toEqual([1, expect.stringContaining('Give it a unit')]);
  });

  test.each(['rules: []', WITH_ADMIN])('says what to add to %j, which has nothing to serve', async (rules) => {
    await expect(startServer(rules)).rejects.toThrow('has nothing to serve. Add a gateway or a service section');
  });
});

describe('stopping', () => {
  test('goes on serving during the delay, and asks clients to reconnect', async () => {
    const gateway = await startGateway({ rules: WITH_ADMIN });
    const stopped = gateway.runtime.stop({ delayMs: 2000, timeoutMs: 1000 });
    const { status, headers } = await gateway.send('/', { agent: new Agent({ keepAlive: true }) });
    expect([gateway.runtime.ready, status, headers.connection]).toEqual([false, 200, 'close']);
    await stopped;
  });

  test('cuts off streams and WebSockets at the deadline', async () => {
    const gateway = await startGateway({ handler: (_, response) => response.write('data: 1\n\n') });
    gateway.api.server.on('upgrade', (_, socket) =>
      socket.resume().write('HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n'),
    );
    const [stream] = await once(open(gateway.url).end(), 'response');
    const [, socket] = await once(
      open(gateway.url, '/', { headers: { connection: 'upgrade', upgrade: 'websocket' } }).end(),
      'upgrade',
    );
    await Promise.all([
      expect(text(stream)).rejects.toThrow('aborted'),
      closing(socket.resume()),
      gateway.runtime.stop({ delayMs: 0, timeoutMs: 100 }),
    ]);
    expect(gateway.logs.at(-2)).toMatchObject({ msg: 'connections cut off', connections: 2 });
  });
});

describe('the access log', () => {
  const KEY = 'key-that-must-stay-secret';
  const RULES = `
clients: { keys: [{ id: acme, tier: pro, sha256: ${createHash('sha256').update(KEY).digest('hex')} }] }
rules: [{ name: api, match: { path: /api/** }, limits: 1/min }]`;
  const requestsIn = (logs) => logs.filter(({ msg }) => msg === 'request');

  test.each([
    ['', 0],
    ['accessLog: off', 0],
    ['accessLog: false', 0],
    ['accessLog: true', 2],
    ['accessLog: /dev/stdout', 2],
  ])('with { %s } writes %i lines to standard output, and no file', async (settings, lines) => {
    const gateway = await startGateway({ rules: RULES, settings });
    await gateway.statuses(2, '/api');
    await gateway.stop();
    expect([requestsIn(gateway.logs).length, readdirSync(dirname(gateway.file))]).toEqual([lines, ['rules.yaml']]);
  });

  test('has a line for each request, with its client and never its key', async () => {
    const handler = (_, response) => {
      gateway.clock.now += 25;
      response.end();
    };
    const gateway = await startGateway({ rules: RULES, settings: 'accessLog: stdout', handler });
    const headers = { host: 'a.test', 'x-api-key': KEY };
    await gateway.statuses(2, `/api/items?key=${KEY}`, { headers });
    await gateway.send(`http://user:${KEY}@a.test/`);
    await gateway.send('/free', { headers });
    await gateway.stop();
    const common = {
      level: 'info',
      time: expect.any(String),
      msg: 'request',
      address: '127.0.0.1',
      method: 'GET',
      host: 'a.test',
      client: 'acme',
      tier: 'pro',
    };
    expect(requestsIn(gateway.logs)).toEqual([
      { ...common, path: '/api/items', start: START, durationMs: 25, status: 200 },
      { ...common, path: '/api/items', start: START + 25, durationMs: 0, status: 429, refused: true, refusedBy: 'api' },
      { ...common, path: '/free', start: START + 25, durationMs: 25, status: 200 },
    ]);
    expect(JSON.stringify(gateway.logs)).not.toContain(KEY);
  });

  test('goes to a file that a reload opens anew, and that replay reads', async () => {
    const gateway = await startGateway({ rules: RULES, settings: 'accessLog: access.log' });
    const [log, rotated] = ['access.log', 'access.log.1'].map((name) => join(dirname(gateway.file), name));
    const hasLines = (file, count) => eventually(() => readFileSync(file, 'utf8').split('\n').length === count + 1);
    await gateway.statuses(3, '/api');
    await hasLines(log, 3);
    renameSync(log, rotated);
    await gateway.runtime.reload();
    await gateway.send('/api', { headers: { 'x-api-key': KEY } });
    await hasLines(log, 1);
    const { output } = await run('replay', gateway.file, rotated, log, '--json');
    expect(JSON.parse(output).rules).toMatchObject([{ name: 'api', matched: 4, refused: 2 }]);
  });
});

describeWith(['redis-server'], 'a store outage', () => {
  test('is one line when it starts and one when it ends, with no password, and leaves the gateway ready', async () => {
    const port = await freePort();
    const rules = `store: redis://:hunter2@127.0.0.1:${port}\nstoreTimeout: 20s\nrules: [{ name: api, limits: 5/min }]`;
    const gateway = await startGateway({ rules });
    const storeLines = () => gateway.logs.map(({ msg }) => msg).filter((msg) => /^store (?:up|down)/.test(msg));
    expect(await gateway.statuses(6)).toEqual([200, 200, 200, 200, 200, 429]);
    expect([storeLines(), gateway.runtime.ready]).toEqual([['store down'], true]);

    const redis = await startRedis(['--requirepass', 'hunter2'], port);
    onTestFinished(() => redis.stop());
    await eventually(() => gateway.runtime.storeIsUp);
    // The five calls of the outage have been written back.
    expect(await gateway.statuses(1)).toEqual([429]);
    expect(storeLines()).toEqual(['store down', 'store up']);
    expect(JSON.stringify(gateway.logs)).not.toContain('hunter2');
  });
});

describe('sluicegate demo', () => {
  async function startDemo(...flags) {
    const demo = startCli(['demo', ...flags]);
    onTestFinished(() => demo.stop());
    await eventually(() => demo.output().includes('Ctrl-C'), 50_000);
    const [api, dashboard] = demo
      .output()
      .match(/http:\/\/[\w.:/]+/g)
      .map((url) => new URL(url));
    return { api, dashboard, output: demo.output };
  }

  test('prints a URL that soon gives 429 and a dashboard, even when its usual ports are taken', async () => {
    const demos = [await startDemo(), await startDemo()];
    expect(demos[1].api.port).not.toBe(demos[0].api.port);
    for (const { api, dashboard } of demos) {
      const statuses = [];
      while (statuses.length < 100 && statuses.at(-1) !== 429)
        statuses.push((await send(api.origin, api.pathname)).status);
      expect([statuses.slice(0, 10), statuses.at(-1)]).toEqual([Array(10).fill(200), 429]);
      expect((await send(dashboard.origin)).headers['content-type']).toContain('text/html');
    }
  });

  test('takes the ports that it is given, and no other if one is in use', async () => {
    const ports = [`${await freePort()}`, `${await freePort()}`];
    const { api, dashboard } = await startDemo('--port', ports[0], '--admin-port', ports[1]);
    expect([api.port, dashboard.port]).toEqual(ports);
    const second = startCli(['demo', '--port', ports[0], '--admin-port', '0']);
    onTestFinished(() => second.stop());
    expect([await second.exited, second.output()]).toEqual([1, expect.stringContaining('The port is in use')]);
  });

  test('--overload floods the sample API, and prints the limit that is found', async () => {
    const { output } = await startDemo('--overload');
    // Fewer than 100 is far below the limit's max, and only a flood leaves anyone waiting.
    await expect.poll(output, { timeout: 25_000 }).toMatch(/workers (16|8) +limit \d\d? +in flight \d+ +waiting [1-9]/);
  });

  test("the dashboard's overload button starts the same flood", async () => {
    const { origin } = (await startDemo()).dashboard;
    const load = async () => JSON.parse((await send(origin, '/api/dashboard')).body).loads[0];
    expect(await load()).toMatchObject({ rule: 'backend', waiting: 0, shed: 0 });
    const post = { method: 'POST', headers: { 'content-type': 'application/json' }, body: '{}' };
    expect(JSON.parse((await send(origin, '/api/demo/overload', post)).body)).toEqual({ seconds: 30 });
    await expect.poll(async () => (await load()).shed, { timeout: 25_000 }).toBeGreaterThan(0);
  });
});

test("serve warns of the memory store as one of PM2's instances", async () => {
  const server = await startServerProcess(rulesFor('http://127.0.0.1:1'), { env: { NODE_APP_INSTANCE: '1' } });
  await server.stop();
  expect(server.output()).toContain('each worker admits the whole limit');
});
