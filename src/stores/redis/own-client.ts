import { isIP } from 'node:net';
import type { ConnectionOptions } from 'node:tls';
import { Cluster, type ClusterNode, Redis, type RedisOptions, SentinelConnector } from 'ioredis';
import type { RedisServers, RedisTlsOptions } from './options.js';

// This file and script-call.ts override parts of ioredis that its public API does not reach, so package.json pins it.

const CONNECT_TIMEOUT_MS = 2000;
const SENTINEL_TIMEOUT_MS = 1000;

// The client never resends or retries, and connects again only when a lane asks it to. Its handshake is at most
// AUTH and SELECT, so it suits a proxy and an ACL user with few rights.
const PLAIN = {
  autoResendUnfulfilledCommands: false,
  connectTimeout: CONNECT_TIMEOUT_MS,
  disconnectTimeout: 0,
  protocol: 2,
  enableReadyCheck: false,
  disableClientInfo: true,
  maintNotifications: 'disabled',
} as const satisfies RedisOptions;

/** Opens the store's own connection. */
export function openClient(target: RedisServers): Redis | Cluster {
  const client = target.kind === 'cluster' ? openCluster(target) : supervise(new Redis(serverOptions(target)));
  // Errors reach users through the store's events.
  return client.on('error', () => {});
}

function serverOptions({ kind, endpoints, primaryName, db, username, password, tls }: RedisServers): RedisOptions {
  const [first] = endpoints;
  const common = {
    ...PLAIN,
    db,
    username,
    password,
    enableOfflineQueue: false,
    retryStrategy: null,
    // A demoted primary keeps its sockets open. By now its name, or the Sentinels, may lead to the new one.
    reconnectOnError: (error: Error) => error.message.includes('READONLY'),
  };
  if (kind === 'url') return { ...common, host: first.host, port: first.port, tls: tlsTo(first.host, tls) };
  return {
    ...common,
    name: primaryName,
    sentinels: endpoints.map(({ host, port }) => ({ host, port })),
    sentinelUsername: first.username,
    sentinelPassword: first.password,
    sentinelCommandTimeout: SENTINEL_TIMEOUT_MS,
    sentinelRetryStrategy: () => null,
    sentinelReconnectStrategy: () => SENTINEL_TIMEOUT_MS,
    failoverDetector: true,
    enableTLSForSentinelMode: tls !== undefined,
    ...(tls && { tls: {}, natMap: (address) => withTls(address, tls), Connector: connectorWith(tls) }),
  };
}

/** Names the host in the handshake, since a proxy may route by it. TLS allows no address there. */
function tlsTo(host: string, tls: RedisTlsOptions | undefined): ConnectionOptions | undefined {
  return tls && ({ ...tls, servername: tls.servername ?? (isIP(host) ? undefined : host) } as ConnectionOptions);
}

/** ioredis connects to the primary with all that `natMap` gives for its address. */
function withTls(address: string, tls: RedisTlsOptions): { host: string; port: number } {
  const colon = address.lastIndexOf(':');
  const host = address.slice(0, colon);
  return { ...tlsTo(host, tls), host, port: Number(address.slice(colon + 1)) };
}

interface ConnectsToSentinels {
  connectToSentinel(endpoint: { host: string }, options?: RedisOptions): Redis;
}

/** ioredis has only one setting for the TLS of all Sentinels. */
function connectorWith(tls: RedisTlsOptions): RedisOptions['Connector'] {
  const Base = SentinelConnector as unknown as new () => ConnectsToSentinels;
  return class extends Base {
    override connectToSentinel(endpoint: { host: string }, options?: RedisOptions): Redis {
      return super.connectToSentinel(endpoint, { ...options, tls: tlsTo(endpoint.host, tls) });
    }
  } as unknown as RedisOptions['Connector'];
}

function openCluster({ endpoints, username, password, tls }: RedisServers): Cluster {
  const seeds: ClusterNode[] = endpoints.map(({ host, port }) => ({ host, port }));
  const cluster = new Cluster(seeds, {
    redisOptions: { ...PLAIN, username, password, tls: tls as ConnectionOptions },
    // Certificates name hosts, so names must not be turned into addresses.
    dnsLookup: (host, done) => done(null, host),
    // The check waits for the whole Cluster, and one shard may be down while ours is well.
    enableReadyCheck: false,
    // A redirection may lead to a node that is still connecting. A request can be withdrawn meanwhile.
    enableOfflineQueue: true,
    clusterRetryStrategy: () => null,
    retryDelayOnFailover: 0,
    retryDelayOnClusterDown: 0,
    retryDelayOnTryAgain: 0,
    // After one, the transport decides whether there is still time for more.
    maxRedirections: 1,
  });
  // The client starts again from these, and by then the configured nodes may have been replaced.
  cluster.on('refresh', () => {
    seeds.splice(endpoints.length, Infinity, ...cluster.nodes().map(({ options: { host, port } }) => ({ host, port })));
  });
  return cluster.on('+node', (node: Redis) => {
    // A node connects only when it is first used.
    node.options.tls = tlsTo(node.options.host!, tls);
    // ioredis never handles a failed ASKING, so losing a node during a slot move would end the process.
    const asking = node.asking.bind(node);
    supervise(node).asking = () => asking().catch(() => 'OK' as const);
  });
}

/** ioredis would wait for ever on a handshake, and would carry on in database 0 after a failed SELECT. */
function supervise(client: Redis): Redis {
  let deadline: NodeJS.Timeout | undefined;
  const abandonHandshake = (): void => {
    if (client.status === 'connect') client.stream.destroy();
  };
  return client.on('error', abandonHandshake).on('connect', () => {
    clearTimeout(deadline);
    deadline = setTimeout(abandonHandshake, CONNECT_TIMEOUT_MS).unref();
  });
}
