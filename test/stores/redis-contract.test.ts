import { afterAll, beforeAll } from 'vitest';
import { redisStore } from '../../src/stores/redis/index.js';
import { describeWith } from '../support/programs.js';
import { startRedis } from '../support/redis.js';
import { storeContract } from './contract.js';

describeWith(['redis-server'], 'Redis', () => {
  let redis;
  beforeAll(async () => {
    redis = await startRedis();
  });
  afterAll(() => redis.stop());

  storeContract('Redis', (options) => redisStore({ url: redis.url, ...options }));
});
