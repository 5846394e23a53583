import { setTimeout as pause } from 'node:timers/promises';
import { StoreError } from '../../model/outcome.js';
import type { Decide } from '../records/definition.js';
import type { Transaction } from '../records/transaction.js';
import type { MemcachedConnection } from './connection.js';

const MAX_SWAPS = 32;
const MAX_BACKOFF_MS = 20;
const CONTENDED = new StoreError(`Other processes changed the key ${MAX_SWAPS} times in a row.`, { overloaded: true });
const TOO_LARGE = new StoreError("The key's counts would not fit in a Memcached item.", { overloaded: true });
/** Memcached's default item size, less room for the key and its own header. */
const MAX_RECORD_BYTES = 1024 * 1024 - 1024;
const DAY_SECONDS = 86_400;

/** Reads an item, decides, and swaps the result in. If another process was first, it pauses and starts again. */
export async function readAndSwap(
  connection: MemcachedConnection,
  key: string,
  decide: Decide,
  transaction?: Transaction,
): Promise<void> {
  for (let losses = 1; ; losses++) {
    const item = await connection.get(key);
    transaction?.restartDeadlines();
    const now = Date.now();
    const [write] = decide([item?.bytes], now);
    if (!write) return;
    const { value, expiresAt } = write;
    // Memcached would not only refuse an item that is too large, but also delete the one that it was to replace.
    if (value && value.length > MAX_RECORD_BYTES) return transaction?.refuse(TOO_LARGE);
    if (await (value ? connection.swap(key, item, value, expiryFor(expiresAt - now)) : connection.delete(key, item)))
      return;
    transaction?.restartDeadlines(MAX_BACKOFF_MS);
    transaction?.refuse(CONTENDED, MAX_SWAPS);
    await pause(Math.random() * Math.min(2 ** losses, MAX_BACKOFF_MS));
  }
}

/** Memcached counts in whole seconds, and may be one early. It reads more than 30 days as a 32-bit date. */
function expiryFor(ttlMs: number): number {
  const seconds = Math.ceil(ttlMs / 1000) + 1;
  if (seconds <= 30 * DAY_SECONDS) return seconds;
  // The date is read by the server's clock, which the extra day allows to differ from ours. 0 is never.
  const date = Math.ceil(Date.now() / 1000) + seconds + DAY_SECONDS;
  return date < 2 ** 31 ? date : 0;
}
