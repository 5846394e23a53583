// Redis as hosting services offer it: behind proxies, and far away.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { createServer } from 'node:tls';
import { Redis } from 'ioredis';
import { beforeAll, expect, it, onTestFinished } from 'vitest';
import { slidingLog } from '../../src/index.js';
import { redisStore } from '../../src/stores/redis/index.js';
import { admitted, atOnce } from '../stores/contract/calls.js';
import { withoutPauses } from '../support/heartbeat.js';
import { eventually, freePort, scratchFolder, start, untilListening } from '../support/processes.js';
import { describeWith, findProgram } from '../support/programs.js';
import { startRedis } from '../support/redis.js';
import { forTest, PATIENT, watched } from './fixtures.js';
import { startRelay } from './relay.js';

async function startOwnerOfEverySlot(args = []) {
  const node = forTest(
    await startRedis(['--cluster-enabled', 'yes', '--cluster-port', `${await freePort()}`, ...args]),
  );
  await node.command('cluster', 'addslotsrange', 0, 16_383);
  await eventually(async () => (await node.command('cluster', 'info')).includes('cluster_state:ok'));
  return node;
}

describeWith(['redis-server'], 'a service that shards behind one address', () => {
  it('is exact with `shards`, which the error names', async () => {
    const { url } = await startOwnerOfEverySlot();
    const plain = watched(forTest(redisStore({ url })), PATIENT);
    await atOnce(10, (i) => plain.limiter.consume(`${i}`));
    expect(plain.events[0].error.message).toMatch(/CROSSSLOT.*set `shards: 16` in every process/);

    const client = new Redis(url);
    onTestFinished(() => client.disconnect());
    const fleet = [{ url }, { url }, { client }].map((target) =>
      watched(forTest(redisStore({ ...target, shards: 16 })), {
        ...PATIENT,
        limits: ['10/366d', slidingLog({ limit: 20, window: '1h' })],
      }),
    );
    const decisions = await atOnce(600, (i) => fleet[i % 3].limiter.consume(`key${Math.floor(i / 30)}`));
    expect(admitted(decisions)).toBe(200);
    expect(fleet.flatMap(({ events }) => events)).toEqual([]);
  });
});

describeWith(['redis-server', 'openssl'], 'a TLS proxy that routes by the server’s name', () => {
  const files = {};
  beforeAll(() => {
    const [cert, key] = ['cert.pem', 'key.pem'].map((name) => join(scratchFolder(), name));
    const subject = ['-subj', '/CN=test', '-addext', 'subjectAltName=DNS:localhost'];
    const output = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-keyout', key, '-out', cert];
    execFileSync(findProgram('openssl'), ['req', '-x509', ...subject, ...output], { stdio: 'ignore' });
    Object.assign(files, { cert: readFileSync(cert), key: readFileSync(key) });
  });

  /** Drops a connection that names no server. */
  async function startProxy(targetPort, port) {
    const names = new Set();
    const server = createServer(files, (near) => {
      names.add(near.servername);
      near.on('error', () => {});
      if (near.servername !== 'localhost') return near.destroy();
      const far = connect(targetPort, '127.0.0.1').on('error', () => near.destroy());
      near.pipe(far).pipe(near);
    });
    await once(server.listen(port, 'localhost'), 'listening');
    onTestFinished(() => void server.close());
    return names;
  }

  it('reaches the nodes of a Cluster', async () => {
    const port = await freePort();
    const announced = ['--cluster-announce-hostname', 'localhost', '--cluster-announce-port', `${port}`];
    const node = await startOwnerOfEverySlot([...announced, '--cluster-preferred-endpoint-type', 'hostname']);
    const names = await startProxy(node.port, port);
    const store = forTest(redisStore({ cluster: `rediss://localhost:${port}`, tls: { ca: files.cert } }));
    expect((await watched(store, PATIENT).limiter.consume('a')).source).toBe('store');
    expect(names).toEqual(new Set(['localhost']));
  });

  it('reaches a Sentinel and its primary', async () => {
    const primary = forTest(await startRedis());
    const [primaryPort, sentinelPort, innerPort] = [await freePort(), await freePort(), await freePort()];
    const file = join(scratchFolder(), 'sentinel.conf');
    const hostNames = ['sentinel resolve-hostnames yes', 'sentinel announce-hostnames yes'];
    const monitor = `sentinel monitor main localhost ${primaryPort} 1`;
    writeFileSync(file, [`port ${innerPort}`, 'bind 127.0.0.1', ...hostNames, monitor].join('\n'));
    forTest(start(findProgram('redis-server'), [file, '--sentinel']));
    await untilListening(innerPort);
    const names = [await startProxy(primary.port, primaryPort), await startProxy(innerPort, sentinelPort)];
    const sentinel = { name: 'main', urls: `rediss://localhost:${sentinelPort}` };
    const store = forTest(redisStore({ sentinel, tls: { ca: files.cert } }));
    expect((await watched(store, PATIENT).limiter.consume('a')).source).toBe('store');
    expect(names).toEqual([new Set(['localhost']), new Set(['localhost'])]);
  });
});

describeWith(['redis-server'], 'a Redis that is far away', () => {
  const limits = [slidingLog({ limit: 100, window: '1m' }), '1000/h'];

  async function openDistant(delayMs, options) {
    withoutPauses();
    const redis = forTest(await startRedis());
    const relay = forTest(await startRelay(redis.port));
    const fleet = watched(forTest(redisStore({ url: `redis://127.0.0.1:${relay.port}` })), { limits, ...options });
    await fleet.limiter.consume('warm-up');
    relay.delayMs = delayMs;
    return { ...fleet, redis, relay };
  }

  it('is sent more batches at once than a nearby one', async () => {
    const { limiter, events, redis } = await openDistant(300, PATIENT);
    let answered = 0;
    const decisions = atOnce(1200, (i) => limiter.consume(`${i}`).finally(() => answered++));
    // Ten batches hold 200 of these calls, and each call makes two keys.
    await eventually(async () => (await redis.command('dbsize')) / 2 - 1 - answered > 200);
    expect(admitted(await decisions)).toBe(1200);
    expect(events).toEqual([]);
  });

  it('reports a backlog before it refuses any call', async () => {
    const { limiter, events, relay } = await openDistant(1500, PATIENT);
    const decisions = [atOnce(1000, (i) => limiter.consume(`${i}`))];
    await eventually(() => decisions.push(atOnce(20, () => limiter.peek('a'))) && events.length > 0);
    relay.delayMs = 100;
    expect(events[0].error.message).toMatch(/it is not keeping up/);
    expect(new Set((await Promise.all(decisions)).flat().map(({ source }) => source))).toEqual(new Set(['store']));
  });

  it('says when it cannot keep up, and refuses the calls that have waited five seconds to be sent', async () => {
    const { limiter, events, redis } = await openDistant(2000, { timeoutMs: 4500 });
    const decisions = await atOnce(20_000, (i) => limiter.consume(`${i}`));
    const firstRefused = decisions.findIndex((decision) => !decision.allowed);
    expect(new Set(decisions.slice(firstRefused).map(({ reason }) => reason))).toEqual(new Set(['overloaded']));
    expect(await redis.command('keys', '*api:*')).toHaveLength(2 * (firstRefused + 1));
    const said = new Set(events.map(({ type, error }) => `${type} ${error.message.replace(/\d+/g, 'N')}`));
    expect([...said]).toEqual([
      'store-error redis://N.N.N.N:N: it is not keeping up. Calls have waited N ms to be sent.',
    ]);
  });

  it('lets each queued call wait as long as its own timeout allows', async () => {
    const redis = forTest(await startRedis());
    const relay = forTest(await startRelay(redis.port));
    const store = forTest(redisStore({ url: `redis://127.0.0.1:${relay.port}` }));
    const [patient, hasty] = [PATIENT, { timeoutMs: 1000 }].map((options) => watched(store, options).limiter);
    await patient.consume('warm-up');
    await redis.command('client', 'pause', 20_000, 'write');
    // More than may be in flight, so the last of them are queued.
    const ahead = atOnce(2000, () => patient.peek('a'));
    const [before, refused, after] = [patient, hasty, patient].map((limiter) => limiter.consume('a'));
    expect((await refused).reason).toBe('overloaded');
    await redis.command('client', 'unpause');
    expect([await before, await after].map(({ remaining }) => remaining)).toEqual([99, 98]);
    await ahead;
  }, 30_000);
});
