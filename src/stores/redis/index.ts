import type { EventEmitter } from 'node:events';
import { ArgumentError, optionalFunction } from '../../common/arguments.js';
import { hash32 } from '../../common/hash.js';
import type { Charge } from '../../model/charge.js';
import { Health } from '../remote/health.js';
import { Lane } from '../remote/lane.js';
import { DEFAULT_PREFIX, redacted } from '../remote/options.js';
import { RemoteBackend } from '../remote/remote-backend.js';
import type { ServerRun, Store } from '../store.js';
import { ioredisDriver, isIoredis } from './ioredis-driver.js';
import type { Driver } from './link.js';
import { isNodeRedis, nodeRedisDriver } from './node-redis-driver.js';
import { checkRedisOptions, type RedisStoreOptions } from './options.js';
import { openClient } from './own-client.js';
import { recordNames, removeAll } from './scan.js';
import { evictsAnyKey, followDisconnections, readRun } from './server-run.js';
import { DEFAULT_SHARDS, hashTags } from './shards.js';
import { RedisTransport } from './transport.js';

export type { RedisSentinelOptions, RedisStoreOptions, RedisTlsOptions } from './options.js';

/** Shares counts between processes through Redis or Valkey: one server, a Cluster, or a primary under Sentinel. */
export function redisStore(options: RedisStoreOptions): Store {
  const target = checkRedisOptions(options);
  // Nothing may throw once a socket is open.
  optionalFunction('clock', options.clock);
  if (!target) return new RedisBackend(driverFor(options), options.client as EventEmitter, options);
  const client = openClient(target);
  return new RedisBackend(ioredisDriver(client, target.endpoints[0].name), client, options);
}

function driverFor({ client }: RedisStoreOptions): Driver {
  const given = Object(client);
  const driver = isIoredis(given) ? ioredisDriver(given) : isNodeRedis(given) ? nodeRedisDriver(given) : undefined;
  if (!driver) {
    const remedy = 'Pass a client of ioredis, iovalkey or node-redis 5 or later. For a URL, use `url`.';
    throw new ArgumentError('client', redacted(client), remedy);
  }
  return driver;
}

class RedisBackend extends RemoteBackend {
  readonly kind = 'redis';
  protected readonly lanes: readonly Lane[];
  protected readonly health: Health;
  readonly #driver: Driver;
  readonly #stems: readonly string[];
  readonly #stopFollowing: () => void;

  constructor(driver: Driver, client: EventEmitter, { prefix = DEFAULT_PREFIX, shards, clock }: RedisStoreOptions) {
    super(clock);
    this.#driver = driver;
    this.#stopFollowing = followDisconnections(client, this.observers);
    const health = new Health(driver.name, this.observers);
    // Redis reads only a key's first braces, so with the tag in front no prefix or key can choose the slot.
    const stems = (driver.isCluster || shards ? hashTags(shards ?? DEFAULT_SHARDS) : ['']).map((tag) => tag + prefix);
    this.health = health;
    this.#stems = stems;
    this.lanes = stems.map((stem) => {
      return new Lane(new RedisTransport(driver.linkTo(stem), stem, health, stems.length), health);
    });
  }

  // By the key alone, so that all of one client's limits are in one slot.
  override shardOf(key: string): number {
    const { length } = this.lanes;
    return length === 1 ? 0 : hash32(key) % length;
  }

  override runOf(shard: number): Promise<ServerRun | undefined> {
    const stem = this.#stems[shard]!;
    return readRun(this.#driver.linkTo(stem), stem);
  }

  override async mayEvict(key: string): Promise<boolean> {
    const stem = this.#stems[this.shardOf(key)]!;
    const link = this.#driver.linkTo(stem);
    // A check waits for the first connection.
    if (link.state !== 'ready') await this.check();
    return evictsAnyKey(link, stem);
  }

  protected laneOf({ key }: Charge): Lane {
    return this.lanes[this.shardOf(key)]!;
  }

  protected groupOf(charge: Charge): Lane {
    return this.laneOf(charge);
  }

  protected async *recordNames(): AsyncGenerator<string> {
    for (const stem of this.#stems) yield* recordNames(this.#driver.linkTo(stem), stem);
  }

  protected async removeAll(): Promise<void> {
    for (const stem of this.#stems) await removeAll(this.#driver.linkTo(stem), stem);
  }

  protected disconnect(): void {
    this.#stopFollowing();
    this.#driver.close();
  }
}
