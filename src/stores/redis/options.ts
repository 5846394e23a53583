import { ArgumentError, checkOptions, wholeNumber } from '../../common/arguments.js';
import { checkStoreOptions, DEFAULT_PREFIX, parseEndpoint, redacted, type ServerAddress } from '../remote/options.js';
import type { Clock } from '../store.js';
import { MAX_SHARDS } from './shards.js';

/** Give one of `url`, `cluster`, `sentinel` and `client`. */
export interface RedisStoreOptions {
  /** One server: `redis://user:password@host:port/db`, or `rediss://` for TLS. */
  url?: string | undefined;
  /** The URL of one or more nodes of a Cluster. The others are found through them. */
  cluster?: string | readonly string[] | undefined;
  /** A primary that Sentinel watches. */
  sentinel?: RedisSentinelOptions | undefined;
  /** Your own ioredis, iovalkey or node-redis client, or its cluster form. It is never closed or reconfigured. */
  client?: object | undefined;
  /** An ACL user, in place of the URL's. */
  username?: string | undefined;
  /** In place of the URL's. It needs no escaping. */
  password?: string | undefined;
  /** Turns TLS on, with these settings. */
  tls?: RedisTlsOptions | undefined;
  /** Goes before every key. Default: `'sluicegate:'`. */
  prefix?: string | undefined;
  /**
   * How many slots the keys are spread over. It must be the same in every process. Default: 16 on a Cluster. Give it
   * also for a service that shards behind one address.
   */
  shards?: number | undefined;
  /** Returns epoch milliseconds, for tests and replay. Default: Redis's own clock. */
  clock?: Clock | undefined;
}

export interface RedisSentinelOptions {
  /** The name under which the Sentinels know the primary. */
  name: string;
  /** The Sentinels. A password in these URLs is theirs, and the primary's goes in `password`. */
  urls: string | readonly string[];
  /** Default: 0. */
  db?: number | undefined;
}

/** As in Node's `tls.connect`. Certificates and keys are PEM text, not paths. */
export interface RedisTlsOptions {
  ca?: string | Uint8Array | (string | Uint8Array)[] | undefined;
  cert?: string | Uint8Array | undefined;
  key?: string | Uint8Array | undefined;
  servername?: string | undefined;
  rejectUnauthorized?: boolean | undefined;
}

/** The servers to which the store makes its own connections. */
export interface RedisServers {
  readonly kind: 'url' | 'cluster' | 'sentinel';
  /** The server, the first nodes or the Sentinels. */
  readonly endpoints: readonly [ServerAddress, ...ServerAddress[]];
  readonly primaryName: string | undefined;
  readonly db: number;
  readonly username: string | undefined;
  readonly password: string | undefined;
  readonly tls: RedisTlsOptions | undefined;
}

const SOURCES = ['url', 'cluster', 'sentinel', 'client'] as const;
const CONNECTION_OPTIONS = ['username', 'password', 'tls'] as const;
const MAX_PREFIX_LENGTH = 256;

/** Throws at a wrong option. Returns where to connect, or nothing if the user brings a client. */
export function checkRedisOptions(options: RedisStoreOptions): RedisServers | undefined {
  checkStoreOptions('redisStore', options, [...SOURCES, ...CONNECTION_OPTIONS, 'prefix', 'shards', 'clock']);
  const { prefix = DEFAULT_PREFIX, shards } = options;
  if (typeof prefix !== 'string' || prefix.length > MAX_PREFIX_LENGTH || !prefix.isWellFormed()) {
    throw new ArgumentError('prefix', prefix, `Use text of at most ${MAX_PREFIX_LENGTH} characters.`);
  }
  if (shards !== undefined) wholeNumber('shards', shards, 1, MAX_SHARDS);

  const [kind, rival] = SOURCES.filter((source) => options[source] !== undefined);
  if (!kind)
    throw new ArgumentError('url', undefined, 'Give a url such as redis://host:6379, a cluster or a sentinel.');
  if (rival) throw new ArgumentError(rival, redacted(options[rival]), `Give ${kind} or ${rival}, not both.`);
  if (kind !== 'client') return targetOf(kind, options);
  const unused = CONNECTION_OPTIONS.find((name) => options[name] !== undefined);
  if (unused) throw new ArgumentError('option for redisStore', unused, 'With your own client, set it on the client.');
  return undefined;
}

function targetOf(kind: RedisServers['kind'], options: RedisStoreOptions): RedisServers {
  const { sentinel, tls } = options;
  const endpoints = endpointsOf(kind, options);
  const [first] = endpoints;
  if (kind !== 'url' && endpoints.some(({ db }) => db)) {
    const remedy = kind === 'cluster' ? 'A Cluster has only database 0.' : 'Give the database as sentinel.db.';
    throw new ArgumentError(kind, first.name, remedy);
  }
  const login = kind === 'sentinel' ? undefined : first;
  return {
    kind,
    endpoints,
    primaryName: sentinel?.name,
    db: wholeNumber('db', sentinel?.db ?? first.db ?? 0, 0, 2 ** 31 - 1),
    username: checkedSecret('username', options.username) ?? login?.username,
    password: checkedSecret('password', options.password) ?? login?.password,
    tls: tls === undefined ? (first.scheme === 'rediss' ? {} : undefined) : checkedTls(tls),
  };
}

function endpointsOf(
  kind: RedisServers['kind'],
  { url, cluster, sentinel }: RedisStoreOptions,
): RedisServers['endpoints'] {
  if (kind === 'url') return [parseEndpoint('url', url, ['redis', 'rediss'], 6379)];
  if (kind === 'cluster') return parseList('cluster', cluster, 6379);
  checkStoreOptions('sentinel', sentinel, ['name', 'urls', 'db']);
  if (typeof sentinel!.name !== 'string' || sentinel!.name === '') {
    throw new ArgumentError('sentinel.name', sentinel!.name, 'Give the name that follows "sentinel monitor".');
  }
  return parseList('sentinel.urls', sentinel!.urls, 26_379);
}

function parseList(argument: string, urls: unknown, defaultPort: number): RedisServers['endpoints'] {
  const [first, ...others] = [urls].flat().map((url) => parseEndpoint(argument, url, ['redis', 'rediss'], defaultPort));
  if (!first) throw new ArgumentError(argument, urls, 'List at least one URL.');
  const differs = ({ scheme, username = first.username, password = first.password }: ServerAddress): boolean =>
    scheme !== first.scheme || username !== first.username || password !== first.password;
  const odd = others.find(differs);
  if (odd) throw new ArgumentError(argument, odd.name, 'Give it the scheme, user and password of the first URL.');
  return [first, ...others];
}

function checkedSecret(argument: string, value: unknown): string | undefined {
  if (value === undefined || typeof value === 'string') return value || undefined;
  throw new ArgumentError(argument, '***', 'Use a string.');
}

function checkedTls(tls: RedisTlsOptions): RedisTlsOptions {
  checkOptions('tls', tls, ['ca', 'cert', 'key', 'servername', 'rejectUnauthorized']);
  for (const name of ['ca', 'cert', 'key'] as const) {
    if ([tls[name] ?? []].flat().some((pem) => typeof pem === 'string' && !pem.includes('-----BEGIN'))) {
      throw new ArgumentError(`tls.${name}`, '***', 'Give PEM text, which starts with -----BEGIN, and not a path.');
    }
  }
  return tls;
}
