import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { beforeAll, expect, it } from 'vitest';
import { openStore, storeSection } from '../../src/config/sections/store.js';
import { slidingLog } from '../../src/index.js';
import { memcachedStore } from '../../src/stores/memcached/index.js';
import { redisStore } from '../../src/stores/redis/index.js';
import { atOnce, inTurn } from '../stores/contract/calls.js';
import { eventually, freePort, ROOT, scratchFolder } from '../support/processes.js';
import { describeWith, findProgram } from '../support/programs.js';
import { startRedis } from '../support/redis.js';
import { startCluster } from '../support/redis-groups.js';
import { forTest, PATIENT, watched } from './fixtures.js';

const PASSWORD = 's3cret/#?@%';

/**
 * The error for which the store is declared down, with all that it holds. An earlier one may only say that the
 * connection was closed: Redis hangs up on a stranger's long command, and the reset can overtake its reply.
 */
async function failureOf(store) {
  const { limiter, events } = watched(forTest(store), { timeoutMs: 1000 });
  expect((await limiter.consume('a')).source).toBe('fallback');
  const { error } = await eventually(() => events.find(({ type }) => type === 'store-down'));
  return inspect(error, { depth: 10, showHidden: true });
}

const sourceOf = async (store) => (await watched(forTest(store), PATIENT).limiter.consume('a')).source;

describeWith(['redis-server'], 'signing in to Redis', () => {
  it('takes a password in the URL or beside it, and a database', async () => {
    const redis = forTest(await startRedis(['--requirepass', PASSWORD]));
    const url = `redis://:${encodeURIComponent(PASSWORD)}@127.0.0.1:${redis.port}`;
    const remaining = async (options) =>
      (await watched(forTest(redisStore(options)), PATIENT).limiter.consume('a')).remaining;
    expect(await remaining({ url: `${url}/3` })).toBe(99);
    expect(await remaining({ url: `${redis.url}/3`, password: PASSWORD })).toBe(98);
    expect(await remaining({ url })).toBe(99);
  });

  it('names what is wrong, and never the password', async () => {
    const [guarded, deaf] = (
      await Promise.all([startRedis(['--requirepass', 'right']), startRedis(['--rename-command', 'AUTH', ''])])
    ).map(forTest);
    const at = ({ port }, login, path = '') => redisStore({ url: `redis://${login}127.0.0.1:${port}${path}` });
    const failures = await Promise.all([
      failureOf(at(guarded, ':s3cret@')),
      failureOf(at(guarded, '')),
      failureOf(at(guarded, ':right@', '/99')),
      failureOf(at(deaf, ':s3cret@')),
      failureOf(memcachedStore({ url: `memcached://127.0.0.1:${deaf.port}` })),
    ]);
    const causes = [/WRONGPASS/, /NOAUTH/, /DB index is out of range/, /unknown command/, /is this Memcached/];
    expect(failures).toEqual(causes.map((cause) => expect.stringMatching(cause)));
    expect(failures.join()).not.toContain('s3cret');
  });

  it('needs no more rights than the manual lists, on one server or a Cluster', async () => {
    const manual = readFileSync(join(ROOT, 'docs/reference/stores.md'), 'utf8');
    const [single, clustered] = Array.from(manual.matchAll(/^ACL SETUSER (.*)$/gm), ([, rules]) => rules.split(' '));
    const [redis, cluster] = (await Promise.all([startRedis(), startCluster()])).map(forTest);
    await redis.command('acl', 'setuser', ...single);
    for (const node of cluster.primaries)
      for (const rules of [single, clustered]) await node.command('acl', 'setuser', ...rules);

    for (const target of [{ url: `${redis.url}/1` }, { cluster: cluster.urls }]) {
      const store = forTest(redisStore({ ...target, username: 'sluicegate', password: 'PASSWORD' }));
      const { limiter, events } = watched(store, { ...PATIENT, limits: slidingLog({ limit: 3, window: '1h' }) });
      await atOnce(20, async (key) => {
        const decisions = await inTurn(4, () => limiter.consume(`${key}`));
        for (const decision of decisions) await limiter.refund(decision);
        await limiter.reset(`${key}`);
      });
      expect(events).toEqual([]);
    }
    for (const server of [redis, ...cluster.primaries]) expect(await server.command('acl', 'log')).toEqual([]);
  });
});

describeWith(['redis-server', 'openssl'], 'TLS', () => {
  const folder = scratchFolder();
  const [cert, key] = ['cert.pem', 'key.pem'].map((name) => join(folder, name));
  beforeAll(() => {
    const subject = ['-subj', '/CN=test', '-addext', 'subjectAltName=IP:127.0.0.1'];
    const files = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-keyout', key, '-out', cert];
    execFileSync(findProgram('openssl'), ['req', '-x509', ...subject, ...files], { stdio: 'ignore' });
  });
  const certificates = ['--tls-cert-file', cert, '--tls-key-file', key, '--tls-ca-cert-file', cert];

  async function startTlsRedis(args) {
    const port = await freePort();
    const redis = forTest(await startRedis(['--tls-port', `${port}`, ...certificates, ...args]));
    await redis.command('ping');
    return { redis, port, url: `rediss://127.0.0.1:${port}` };
  }

  it('trusts the given authority, and no server without it', async () => {
    const { url } = await startTlsRedis(['--tls-auth-clients', 'no']);
    expect(await sourceOf(redisStore({ url, tls: { ca: readFileSync(cert) } }))).toBe('store');
    expect(await failureOf(redisStore({ url }))).toMatch(/self-signed certificate/);
  });

  it('reads a rules file’s certificates from its folder', async () => {
    const { url } = await startTlsRedis([]);
    const open = (tls) => openStore(storeSection.parse({ url, tls }), { file: join(folder, 'rules.yaml') });
    expect(await sourceOf(await open({ caFile: 'cert.pem', certFile: 'cert.pem', keyFile: 'key.pem' }))).toBe('store');
    await expect(open({ caFile: 'missing.pem' })).rejects.toThrow(/store\.tls\.caFile.*ENOENT.*missing\.pem/);
  });

  it('reaches the nodes of a Cluster', async () => {
    const cluster = ['--cluster-enabled', 'yes', '--cluster-port', `${await freePort()}`, '--tls-cluster', 'yes'];
    const { redis, url } = await startTlsRedis([...cluster, '--cluster-announce-ip', '127.0.0.1']);
    await redis.command('cluster', 'addslotsrange', 0, 16_383);
    const tls = { ca: readFileSync(cert), cert: readFileSync(cert), key: readFileSync(key) };
    expect(await watched(forTest(redisStore({ cluster: url, tls }))).used('a')).toBe(0);
  });
});
