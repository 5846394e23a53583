import { postgresStore } from '../../src/stores/postgres/index.js';
import { redisStore } from '../../src/stores/redis/index.js';
import { sqliteStore } from '../../src/stores/sqlite/index.js';

export const STORES = {
  redis: { open: (url, clock) => redisStore({ url, clock }) },
  postgres: { open: (url, clock) => postgresStore({ url, clock }) },
  sqlite: { open: (file, clock) => sqliteStore({ file, clock }) },
};
