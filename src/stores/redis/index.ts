import { checkOptions } from '../../algorithms/arguments.js';
import { Health } from '../remote/health.js';
import { Lane } from '../remote/lane.js';
import { RemoteBackend } from '../remote/remote-backend.js';
import type { Clock, Store } from '../store.js';
import type { Link } from './link.js';
import { OwnLink } from './own-link.js';
import { RedisTransport } from './transport.js';

export interface RedisStoreOptions {
  /** `redis://user:password@host:port/db`, or `rediss://` for TLS. */
  url: string;
  /** Starts every key. Default: `'sluicegate:'`. */
  prefix?: string;
  /** Returns epoch milliseconds, for tests and replay. Default: Redis's own clock. */
  clock?: Clock;
}

/** Shares counts between processes through Redis or Valkey. */
export function redisStore(options: RedisStoreOptions): Store {
  checkOptions('redisStore', options, ['url', 'prefix', 'clock']);
  return new RedisBackend(options);
}

class RedisBackend extends RemoteBackend {
  readonly kind = 'redis';
  protected readonly lanes: readonly Lane[];
  readonly #link: Link;

  constructor({ url, prefix = 'sluicegate:', clock }: RedisStoreOptions) {
    super(clock);
    this.#link = new OwnLink(url);
    const health = new Health(this.#link.name, this.observers);
    this.lanes = [new Lane(new RedisTransport(this.#link, prefix, health), health)];
  }

  protected laneOf(): Lane {
    return this.lanes[0]!;
  }

  protected groupOf(): Lane {
    return this.laneOf();
  }

  protected disconnect(): void {
    this.#link.close();
  }
}
