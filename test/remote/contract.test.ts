import { afterAll, beforeAll, describe } from 'vitest';
import { memcachedStore } from '../../src/stores/memcached/index.js';
import { redisStore } from '../../src/stores/redis/index.js';
import { storeContract } from '../stores/contract.js';
import { startMemcached } from '../support/memcached.js';
import { describeWith } from '../support/programs.js';
import { startRedis } from '../support/redis.js';
import { startCluster } from '../support/redis-groups.js';
import { CLIENTS } from './clients.js';

/** A client only carries bytes, so fewer random cases will do. */
const BRIEFLY = { numRuns: 15 };

describeWith(['memcached'], 'Memcached', () => {
  let memcached;
  beforeAll(async () => {
    memcached = await startMemcached();
  });
  afterAll(() => memcached.stop());

  storeContract('Memcached', (options) => memcachedStore({ url: memcached.url, ...options }));
});

describeWith(['redis-server'], 'Redis', () => {
  let redis;
  let cluster;
  beforeAll(async () => {
    // A busy machine must not be taken for a failed node.
    [redis, cluster] = await Promise.all([startRedis(), startCluster(['--cluster-node-timeout', '30000'])]);
  });
  afterAll(() => Promise.all([redis.stop(), cluster.stop()]));

  storeContract('a Cluster', (options) => redisStore({ cluster: cluster.urls, ...options }));

  describe.each(Object.entries(CLIENTS))('%s', (name, { open, openCluster, close }) => {
    let client;
    let clusterClient;
    beforeAll(async () => {
      [client, clusterClient] = await Promise.all([open(redis.url), openCluster(cluster.urls)]);
    });
    afterAll(() => [client, clusterClient].forEach(close));

    storeContract(`a user's ${name}`, (options) => redisStore({ client, ...options }), BRIEFLY);
    storeContract(`a user's ${name} cluster`, (options) => redisStore({ client: clusterClient, ...options }), BRIEFLY);
  });
});
