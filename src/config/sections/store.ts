import { readFileSync } from 'node:fs';
import { z } from 'zod';
import { isMapping } from '../../common/arguments.js';
import { checkMemcachedOptions, type MemcachedStoreOptions } from '../../stores/memcached/options.js';
import { memoryStore } from '../../stores/memory/index.js';
import { checkPostgresOptions, type PostgresStoreOptions } from '../../stores/postgres/options.js';
import { checkRedisOptions, type RedisStoreOptions, type RedisTlsOptions } from '../../stores/redis/options.js';
import { MAX_SHARDS } from '../../stores/redis/shards.js';
import { checkSqliteOptions, IN_MEMORY } from '../../stores/sqlite/options.js';
import { Backend, type Clock, type Store } from '../../stores/store.js';
import { oneOfForms, oneOrMany, refuse, reporting, text, wholeNumber, yesOrNo } from '../fields.js';
import { pathFrom } from '../files.js';
import { fileError } from '../mistakes.js';

const tlsFiles = z.strictObject({
  caFile: text.optional().describe("The authority that signed the server's certificate, as PEM."),
  certFile: text.optional().describe('A client certificate, as PEM.'),
  keyFile: text.optional().describe("The client certificate's key, as PEM."),
  servername: text.optional().describe("The name on the server's certificate, if it is not the URL's host."),
  rejectUnauthorized: yesOrNo.optional().describe('False accepts any certificate.'),
});

const URL_FORMS =
  'memory, redis://host:6379, rediss://host:6379, memcached://host:11211, postgres://user@host/database or sqlite:counts.db';

const settings = z.strictObject({
  url: text.optional().describe(`One of ${URL_FORMS}.`),
  cluster: oneOrMany(text).optional().describe('In place of url: one or more nodes of a Redis Cluster.'),
  sentinel: z
    .strictObject({
      name: text.describe('The name under which the Sentinels know the primary.'),
      urls: oneOrMany(text).describe('The Sentinels.'),
      db: wholeNumber(0, 2 ** 31 - 1).optional(),
    })
    .optional()
    .describe('In place of url: a Redis primary that Sentinel watches.'),
  username: text.optional().describe('A Redis ACL user.'),
  password: text.optional().describe("Redis's password. Unlike one in a URL, it needs no escaping."),
  tls: tlsFiles.optional().describe('Turns TLS on. Paths start from the folder of this file.'),
  prefix: text.optional().describe('Goes before every key. Default: "sluicegate:".'),
  shards: wholeNumber(1, MAX_SHARDS)
    .optional()
    .describe('How many slots hold keys. Default: 16 on a Cluster. Give it if one url leads to several shards.'),
  table: text.optional().describe('The PostgreSQL table, as name or schema.name. Default: sluicegate.'),
  createTable: yesOrNo.optional().describe('Whether to create the PostgreSQL table if it is missing. Default: true.'),
  maxKeys: wholeNumber(1, 1e9).optional().describe('The most keys that the memory store holds.'),
});

type Settings = z.output<typeof settings>;
type TlsFiles = z.output<typeof tlsFiles>;

export type StoreSection =
  | { readonly kind: 'given'; readonly backend: Backend }
  // Implied if the file does not ask for memory by name. `serve` then saves what must outlive a restart.
  | { readonly kind: 'memory'; readonly maxKeys?: number | undefined; readonly isImplied?: true }
  | { readonly kind: 'memcached'; readonly options: MemcachedStoreOptions }
  | { readonly kind: 'postgres'; readonly options: PostgresStoreOptions }
  | { readonly kind: 'sqlite'; readonly options: { readonly file: string; readonly prefix: string | undefined } }
  | { readonly kind: 'redis'; readonly options: RedisStoreOptions; readonly tls: TlsFiles | undefined };

const longForm = settings.transform(reporting(readSettings));
const shortForm = text.transform(reporting((url) => readSettings({ url })));
const builtForm = z.custom<Backend>().transform((backend): StoreSection => ({ kind: 'given', backend }));

export const storeSection: z.ZodType<StoreSection> = oneOfForms<z.ZodType<StoreSection>>(
  [longForm, shortForm],
  (value) => (value instanceof Backend ? builtForm : isMapping(value) ? longForm : shortForm),
)
  .default({ kind: 'memory', isImplied: true })
  .describe(
    'Where counts live: memory, the URL of a store, or a mapping of settings. Default: memory, and under serve, quotas and blocks are saved beside this file.',
  );

function readSettings(given: Settings): StoreSection {
  const { url, maxKeys, tls, table, createTable, ...rest } = given;
  const allowOnly = (store: string, ...keys: string[]): void => {
    const stray = Object.keys(given).find((key) => !keys.includes(key));
    if (stray) refuse(`The ${store} store has no use for it. It takes ${keys.join(', ')}.`, stray);
  };
  if (/^memory$/i.test(url ?? (given.cluster || given.sentinel ? '' : 'memory'))) {
    allowOnly('memory', 'url', 'maxKeys');
    return url === undefined ? { kind: 'memory', maxKeys, isImplied: true } : { kind: 'memory', maxKeys };
  }
  if (maxKeys !== undefined) refuse('Only the memory store takes it. Remove it.', 'maxKeys');
  if (url !== undefined && /^memcached:/i.test(url)) {
    allowOnly('Memcached', 'url', 'prefix');
    const options = { url, prefix: given.prefix };
    checkMemcachedOptions(options);
    return { kind: 'memcached', options };
  }
  if (url !== undefined && /^postgres(ql)?:/i.test(url)) {
    allowOnly('PostgreSQL', 'url', 'prefix', 'table', 'createTable');
    const options = { url, prefix: given.prefix, table, createTable };
    checkPostgresOptions(options);
    return { kind: 'postgres', options };
  }
  if (url !== undefined && /^sqlite:/i.test(url)) {
    allowOnly('SQLite', 'url', 'prefix');
    const options = { file: sqlitePath(url), prefix: given.prefix };
    checkSqliteOptions(options);
    return { kind: 'sqlite', options };
  }
  if (url !== undefined && !/^rediss?:/i.test(url)) refuse(`Write ${URL_FORMS}.`, 'url');
  allowOnly('Redis', 'url', 'cluster', 'sentinel', 'username', 'password', 'tls', 'prefix', 'shards');
  const options = { url, ...rest };
  checkRedisOptions(options);
  return { kind: 'redis', options, tls };
}

/** Two slashes are dropped, as in a file: URL, so sqlite://counts.db is relative and sqlite:///counts.db is not. */
function sqlitePath(url: string): string {
  const path = url.replace(/^sqlite:(\/\/)?/i, '').trim();
  if (path === '' || path.includes('?')) refuse("Write the file's path alone, as in sqlite:counts.db.", 'url');
  return path;
}

interface OpenStoreOptions {
  readonly clock?: Clock | undefined;
  /** The rules file, from whose folder the paths of certificates and databases start. */
  readonly file?: string | undefined;
}

/** Loads only the code of the store that is named. */
export async function openStore(section: StoreSection, { clock, file = '' }: OpenStoreOptions = {}): Promise<Store> {
  if (section.kind === 'given') return section.backend;
  if (section.kind === 'memory') return memoryStore({ maxKeys: section.maxKeys, clock });
  if (section.kind === 'memcached') {
    const { memcachedStore } = await import('../../stores/memcached/index.js');
    return memcachedStore({ ...section.options, clock });
  }
  if (section.kind === 'postgres') {
    const { postgresStore } = await import('../../stores/postgres/index.js');
    return postgresStore({ ...section.options, clock });
  }
  if (section.kind === 'sqlite') {
    const { sqliteStore } = await import('../../stores/sqlite/index.js');
    const { file: path, prefix } = section.options;
    return sqliteStore({ file: path === IN_MEMORY ? path : pathFrom(file, path), prefix, clock });
  }
  const { redisStore } = await import('../../stores/redis/index.js');
  return redisStore({ ...section.options, tls: section.tls && readTls(section.tls, file), clock });
}

function readTls({ caFile, certFile, keyFile, ...others }: TlsFiles, file: string): RedisTlsOptions {
  const read = (key: string, path: string | undefined): string | undefined => {
    try {
      return path && readFileSync(pathFrom(file, path), 'utf8');
    } catch (error) {
      throw fileError(
        file,
        `Cannot read store.tls.${key}: ${(error as Error).message}`,
        'Check its path and its permissions.',
      );
    }
  };
  return { ca: read('caFile', caFile), cert: read('certFile', certFile), key: read('keyFile', keyFile), ...others };
}
