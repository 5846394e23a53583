import { ArgumentError } from '../../common/arguments.js';
import { checkStoreOptions, DEFAULT_PREFIX, parseEndpoint, redacted, type ServerAddress } from '../remote/options.js';
import type { Clock } from '../store.js';

export interface MemcachedStoreOptions {
  /** `memcached://host:port`. */
  url: string;
  /** Goes before every key. Default: `'sluicegate:'`. */
  prefix?: string | undefined;
  /** Returns epoch milliseconds, for tests and replay. Default: this process's clock. */
  clock?: Clock | undefined;
}

/** Throws at a wrong option. Returns where to connect. */
export function checkMemcachedOptions(options: MemcachedStoreOptions): ServerAddress {
  checkStoreOptions('memcachedStore', options, ['url', 'prefix', 'clock']);
  const { url, prefix = DEFAULT_PREFIX } = options;
  if (typeof prefix !== 'string' || !/^[!-~]{0,128}$/.test(prefix)) {
    throw new ArgumentError('prefix', prefix, 'Use at most 128 ASCII characters, with no spaces.');
  }
  const endpoint = parseEndpoint('url', url, ['memcached'], 11_211);
  if ((endpoint.username ?? endpoint.password ?? endpoint.db) !== undefined) {
    throw new ArgumentError('url', redacted(url), 'The Memcached store takes only a host and a port.');
  }
  return endpoint;
}
