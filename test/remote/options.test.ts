import { inspect } from 'node:util';
import { describe, expect, it } from 'vitest';
import { openStore, storeSection } from '../../src/config/sections/store.js';
import { memcachedStore } from '../../src/stores/memcached/index.js';
import { redisStore } from '../../src/stores/redis/index.js';
import { checkRedisOptions } from '../../src/stores/redis/options.js';

// Each of these is refused, or only read, before any socket is opened.
const url = 'redis://127.0.0.1:1';

function errorOf(open, options) {
  try {
    open(options);
  } catch (error) {
    return error;
  }
  throw new Error('The options were accepted.');
}

describe('a store’s options', () => {
  it.each([
    [{}, /^Invalid url: undefined\. Give a url/],
    [{ url: '127.0.0.1:1' }, /^Invalid url: "127.0.0.1:1"\. Write redis:\/\/host:6379 or rediss:/],
    [{ url: `${url}/cache` }, /^Invalid url: "redis:\/\/127.0.0.1:1\/cache"/],
    [{ url, cluster: url }, /Give url or cluster, not both/],
    [{ url, prefx: 'a' }, /^Invalid option for redisStore: "prefx"/],
    [{ url, prefix: 5 }, /^Invalid prefix: 5/],
    [{ url, clock: 5 }, /^Invalid clock: 5/],
    [{ url, shards: 1025 }, /^Invalid shards: 1025/],
    [{ url, tls: { ca: 'ca.pem' } }, /^Invalid tls\.ca: .* not a path/],
    [{ cluster: url, shards: 0 }, /^Invalid shards: 0/],
    [{ cluster: [] }, /^Invalid cluster: an empty list/],
    [{ cluster: `${url}/2` }, /only database 0/],
    [{ cluster: [url, 'rediss://127.0.0.1:2'] }, /scheme, user and password of the first/],
    [{ sentinel: { urls: url } }, /^Invalid sentinel\.name: undefined/],
    [{ sentinel: { name: 'main' } }, /^Invalid sentinel\.urls: undefined/],
    [{ client: {} }, /^Invalid client: an object\. Pass a client of ioredis/],
    [{ client: null }, /^Invalid client: null/],
    [{ client: {}, password: 'a' }, /set it on the client/],
  ])('are refused by redisStore: %j', (options, message) => {
    expect(errorOf(redisStore, options).message).toMatch(message);
  });

  it.each([
    [{ url }, /Write memcached:\/\/host:11211/],
    [{ url: 'memcached://127.0.0.1:1', prefix: 'my app' }, /^Invalid prefix: "my app"/],
    [{ url: 'memcached://me:a@127.0.0.1:1' }, /only a host and a port/],
  ])('are refused by memcachedStore: %j', (options, message) => {
    expect(errorOf(memcachedStore, options).message).toMatch(message);
  });

  it.each([
    'redis://:s3cret#1@127.0.0.1:1',
    'redis://me:12/s3cret@127.0.0.1:1',
    'redis://me:12?s3cret@127.0.0.1:1',
    'redis://:s3cret%@127.0.0.1:1',
    'redis://:s3cret',
    'redis://127.0.0.1:1?password=s3cret',
    'redis://127.0.0.1:1?password=a@s3cret',
    'http://me:a@s3cret@127.0.0.1:1',
    'me:s3cret@127.0.0.1:1',
    '127.0.0.1:1,password=s3cret',
  ])('never show the password of %s', (text) => {
    const places = [
      text,
      { url: text },
      { client: text },
      { cluster: [text] },
      { sentinel: text },
      { url, cluster: text },
    ];
    const errors = [...places.map((options) => errorOf(redisStore, options)), errorOf(memcachedStore, { url: text })];
    expect(inspect(errors)).not.toContain('s3cret');
  });

  it('are read from a URL, with its escapes and defaults', () => {
    expect(checkRedisOptions({ url: ' REDISS://me:p%40ss@[::1]/2\n' })).toMatchObject({
      endpoints: [{ name: 'rediss://[::1]', host: '::1', port: 6379 }],
      username: 'me',
      password: 'p@ss',
      db: 2,
      tls: {},
    });
  });
});

describe('the store of a rules file', () => {
  it.each([
    [undefined, { kind: 'memory', isImplied: true }],
    ['Memory', { kind: 'memory' }],
    [{ maxKeys: '10,000' }, { kind: 'memory', maxKeys: 10_000, isImplied: true }],
    [url, { kind: 'redis', options: { url } }],
    [
      { url, prefix: 'a:', password: 1234 },
      { kind: 'redis', options: { url, prefix: 'a:', password: '1234' } },
    ],
    [
      { cluster: url, shards: '8' },
      { kind: 'redis', options: { cluster: [url], shards: 8 } },
    ],
    [{ sentinel: { name: 'a', urls: url } }, { kind: 'redis', options: { sentinel: { name: 'a', urls: [url] } } }],
    ['memcached://127.0.0.1:1', { kind: 'memcached', options: { url: 'memcached://127.0.0.1:1' } }],
  ])('reads %j', (value, section) => {
    expect(storeSection.parse(value)).toEqual(section);
  });

  it.each([
    ['redis', [], /Write memory, redis:/],
    [{ url: 'mysql://127.0.0.1:1' }, ['url'], /Write memory, redis:/],
    [{ prefix: 'a:' }, ['prefix'], /The memory store has no use for it/],
    [{ url: 'memcached://127.0.0.1:1', password: 'a' }, ['password'], /The Memcached store has no use for it/],
    [{ url, maxKeys: 4 }, ['maxKeys'], /Only the memory store/],
  ])('refuses %j', (value, path, remedy) => {
    expect(storeSection.safeParse(value).error.issues).toMatchObject([
      { path, message: expect.stringMatching(remedy) },
    ]);
  });

  it('opens the memory store on the given clock', async () => {
    const store = await openStore(storeSection.parse('memory'), { clock: () => 42 });
    expect([store.kind, store.now()]).toEqual(['memory', 42]);
  });
});
