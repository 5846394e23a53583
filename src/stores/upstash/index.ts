import { ArgumentError } from '../../common/arguments.js';
import { checkedPrefix } from '../records/keys.js';
import { recordNames, removeAll } from '../redis/scan.js';
import { RedisTransport } from '../redis/transport.js';
import { Health } from '../remote/health.js';
import { checkStoreOptions, redacted } from '../remote/options.js';
import { RemoteBackend } from '../remote/remote-backend.js';
import type { Clock, Store } from '../store.js';
import { TurnCarrier } from './carrier.js';
import { HttpLink } from './link.js';

export interface UpstashStoreOptions {
  /** The REST URL, as in `UPSTASH_REDIS_REST_URL`. */
  url: string | undefined;
  /** As in `UPSTASH_REDIS_REST_TOKEN`. A read-only one will not do. */
  token: string | undefined;
  /** Goes before every key. Default: `'sluicegate:'`. */
  prefix?: string | undefined;
  /** Returns epoch milliseconds, for tests. Default: the server's clock. */
  clock?: Clock | undefined;
}

/** Shares counts through Redis over HTTP, with nothing but `fetch`. They are the same counts as `redisStore`'s. */
export function upstashStore(options: UpstashStoreOptions): Store {
  checkStoreOptions('upstashStore', options, ['url', 'token', 'prefix', 'clock']);
  return new UpstashBackend(checkedUrl(options.url), checkedToken(options.token), options);
}

function checkedUrl(url: unknown): URL {
  const parsed = typeof url === 'string' && URL.canParse(url) ? new URL(url) : undefined;
  if (parsed && /^https?:$/.test(parsed.protocol) && !parsed.username && !parsed.password) return parsed;
  const remedy = 'Give the REST URL, such as https://name.upstash.io. For a redis:// URL, use redisStore.';
  throw new ArgumentError('url', redacted(url), remedy);
}

// An error from fetch would quote a token that cannot be a header.
function checkedToken(token: unknown): string {
  if (typeof token === 'string' && /^[!-~]+$/.test(token.trim())) return token.trim();
  throw new ArgumentError('token', token ? '***' : token, "Give the database's REST token.");
}

class UpstashBackend extends RemoteBackend {
  readonly kind = 'upstash';
  override readonly canPoolWork = false;
  protected readonly health: Health;
  protected readonly lanes: readonly [TurnCarrier];
  readonly #link: HttpLink;
  readonly #prefix: string;

  constructor(url: URL, token: string, { prefix, clock }: UpstashStoreOptions) {
    super(clock);
    this.#link = new HttpLink(url.href, token);
    this.#prefix = checkedPrefix(prefix);
    this.health = new Health(url.origin, this.observers);
    this.lanes = [new TurnCarrier(new RedisTransport(this.#link, this.#prefix, this.health, 1), this.health)];
  }

  protected laneOf(): TurnCarrier {
    return this.lanes[0];
  }

  protected groupOf(): TurnCarrier {
    return this.lanes[0];
  }

  protected recordNames(): AsyncIterable<string> {
    return recordNames(this.#link, this.#prefix);
  }

  protected removeAll(): Promise<void> {
    return removeAll(this.#link, this.#prefix);
  }

  protected disconnect(): void {}
}
