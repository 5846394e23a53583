import { expect, test } from 'vitest';
import { pacedFetch } from '../../src/client/index.js';
import { loadRules, RulesError } from '../../src/config/index.js';
import { ArgumentError, createLimiter, StoreError } from '../../src/index.js';
import { defineStore } from '../../src/stores/records/index.js';
import { redisStore } from '../../src/stores/redis/index.js';
import { loadDriver } from '../../src/stores/sql/driver.js';

const brokenStore = () => defineStore({ name: 'broken', transact: () => Promise.reject(new Error('down')) });

async function resetOn(store) {
  try {
    await createLimiter({ name: 'api', limits: '1/s', store }).reset('ann');
  } finally {
    await store.close();
  }
}

async function resetWhenClosed() {
  const store = brokenStore();
  await store.close();
  await resetOn(store);
}

const withoutCertificate = { store: { url: 'rediss://127.0.0.1:1', tls: { caFile: 'missing.pem' } }, rules: [] };

test.each([
  ['a wrong limit', () => createLimiter({ limits: 'many' }), ArgumentError, 'INVALID_ARGUMENT'],
  ["a store's wrong URL", () => redisStore({ url: 'http://x' }), ArgumentError, 'INVALID_ARGUMENT'],
  ["pacedFetch's wrong option", () => pacedFetch({ maxRetries: -1 }), ArgumentError, 'INVALID_ARGUMENT'],
  ['neither a path nor an object', () => loadRules([]), ArgumentError, 'INVALID_ARGUMENT'],
  ['a missing rules file', () => loadRules('missing.yaml'), RulesError, 'INVALID_RULES'],
  ['a missing certificate', () => loadRules(withoutCertificate), RulesError, 'INVALID_RULES'],
  ['a store that fails', () => resetOn(brokenStore()), StoreError, 'STORE_UNAVAILABLE'],
  ['a closed store', resetWhenClosed, StoreError, 'STORE_CLOSED'],
  ['a missing driver', () => loadDriver('not-installed'), StoreError, 'STORE_DRIVER_MISSING'],
])('%s has its class and its code', async (_, fail, kind, code) => {
  const error = await (async () => fail())().catch((error) => error);
  expect(error).toBeInstanceOf(kind);
  expect(error.code).toBe(code);
});

test('overloaded and its code agree', () => {
  expect(new StoreError('', { overloaded: true })).toMatchObject({ code: 'STORE_OVERLOADED', overloaded: true });
  expect(new StoreError('')).toMatchObject({ code: 'STORE_UNAVAILABLE', overloaded: false });
});
