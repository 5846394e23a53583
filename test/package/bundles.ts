import { cpSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { build } from 'esbuild';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startMemcached } from '../support/memcached.js';
import { startPostgres } from '../support/postgres.js';
import { ROOT, scratchFolder, start } from '../support/processes.js';
import { describeWith } from '../support/programs.js';
import { startRedis } from '../support/redis.js';
import { startUpstash } from '../support/upstash.js';

/** The application's own packages. They stay outside its bundle, so whatever fails to load in there is ours. */
const PEERS = ['express', 'fastify', 'hono', 'koa', '@nestjs', '@opentelemetry', 'pg', 'better-sqlite3'];

const EXPECTED = {
  otel: '2',
  redis: 'allowed limit',
  memcached: 'allowed limit',
  postgres: 'allowed limit',
  sqlite: 'allowed limit',
  upstash: 'allowed limit',
  workers: 'allowed limit',
  store: 'allowed limit',
  cloudflare: 'unavailable unavailable',
  testing: 'passed',
  rules: '200 429 "isError":true',
  ...Object.fromEntries('fetch client node express koa fastify hono nest'.split(' ').map((at) => [at, '200 429'])),
};

/** `app` has the package installed. Its bundles run elsewhere, with neither the package nor its dependencies. */
export function testBundlesOf(app: string, entries: string[]) {
  describeWith(['redis-server', 'memcached', 'postgres'], 'bundled by esbuild', () => {
    const deployed = scratchFolder();
    let servers = [];
    let upstash;

    beforeAll(async () => {
      servers = await Promise.all([startRedis(), startMemcached(), startPostgres()]);
      upstash = await startUpstash(servers[0].url);
      cpSync(join(import.meta.dirname, 'every-entry.js'), join(app, 'every-entry.js'));
      const rules = {
        store: servers[0].url,
        storeTimeout: '30s',
        onStoreFailure: 'deny',
        rules: [
          { name: 'api', match: { method: 'GET' }, limits: '1/d' },
          { name: 'tools', by: ['client', 'tool'], limits: '1/d' },
        ],
      };
      writeFileSync(join(deployed, 'rules.yaml'), JSON.stringify(rules));
      for (const name of PEERS) {
        const link = join(deployed, 'node_modules', name);
        mkdirSync(dirname(link), { recursive: true });
        symlinkSync(join(ROOT, 'node_modules', name), link);
      }
    });
    afterAll(() => Promise.all([upstash, ...servers].map((server) => server.stop())));

    test.each([
      ['esm', 'main.mjs'],
      ['cjs', 'main.cjs'],
    ] as const)('as %s, every entry point runs', async (format, file) => {
      const { warnings } = await build({
        entryPoints: [join(app, 'every-entry.js')],
        outfile: join(deployed, file),
        bundle: true,
        minify: true,
        platform: 'node',
        format,
        external: PEERS,
      });
      const [REDIS, MEMCACHED, POSTGRES] = servers.map(({ url }) => url);
      const env = {
        REDIS,
        MEMCACHED,
        POSTGRES,
        UPSTASH: JSON.stringify(upstash.access),
        NAME: format,
        TMPDIR: deployed,
      };
      const program = start(process.execPath, [file], { cwd: deployed, env, timeout: 50_000 });
      expect([await program.exited, warnings], program.output()).toEqual([0, []]);
      const lines = program.output().trim().split('\n');
      expect(Object.fromEntries(lines.map((line) => line.split(': ')))).toEqual(EXPECTED);
      expect(['sluicegate', ...Object.keys(EXPECTED).map((name) => `sluicegate/${name}`)].sort()).toEqual(
        entries.toSorted(),
      );
    });
  });
}
