// The lasting stores. Each `start` gives an empty one, with `open(code, options)` and, if a rules file can name it, `url`.
import { join } from 'node:path';
import { build } from 'esbuild';
import { Miniflare } from 'miniflare';
import { RELEASES } from '../../scripts/release.js';
import { startMemcached } from '../support/memcached.js';
import { startPostgres } from '../support/postgres.js';
import { scratchFolder } from '../support/processes.js';
import { startRedis } from '../support/redis.js';

const served = (startServer, maker: string) => async () => {
  const server = await startServer();
  const { url } = server;
  return { url, open: (code, options) => code[maker]({ url, ...options }), stop: () => server.stop() };
};

function startSqlite() {
  const file = join(scratchFolder(), 'counts.db');
  return { url: `sqlite:${file}`, open: (code, options) => code.sqliteStore({ file, ...options }), stop() {} };
}

/** Opening the store deploys that code's objects over what the last ones stored. */
function startObjects() {
  const durableObjectsPersist = scratchFolder();
  let workerd;
  return {
    async open(code, options) {
      await workerd?.dispose();
      const contents = `export { RateLimitObject } from ${JSON.stringify(code.fileOf('./cloudflare'))}; export default {};`;
      const stdin = { contents, resolveDir: durableObjectsPersist };
      const { outputFiles } = await build({ stdin, bundle: true, write: false, format: 'esm' });
      workerd = new Miniflare({
        // Otherwise it asks Cloudflare where this machine is.
        cf: false,
        modules: [{ type: 'ESModule', path: 'worker.js', contents: outputFiles[0].text }],
        compatibilityDate: '2025-05-05',
        durableObjects: { LIMITS: { className: 'RateLimitObject', useSQLite: true } },
        durableObjectsPersist,
      });
      return code.durableObjectStore({ namespace: await workerd.getDurableObjectNamespace('LIMITS'), ...options });
    },
    stop: () => workerd?.dispose(),
  };
}

const since = (version: string) => RELEASES.slice(RELEASES.findIndex((release) => release.version === version));

export const STORES = [
  { name: 'Redis', needs: ['redis-server'], releases: since('0.1.0'), start: served(startRedis, 'redisStore') },
  {
    name: 'Memcached',
    needs: ['memcached'],
    releases: since('0.1.0'),
    start: served(startMemcached, 'memcachedStore'),
  },
  { name: 'PostgreSQL', needs: ['postgres'], releases: since('0.2.0'), start: served(startPostgres, 'postgresStore') },
  { name: 'SQLite', needs: [], releases: since('0.2.0'), start: startSqlite },
  { name: 'Durable Objects', needs: [], releases: since('0.2.0'), start: startObjects },
];
