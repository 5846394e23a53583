import type { Clock } from '../store.js';

/** A change to one record. */
export interface Write {
  readonly key: string;
  /** Undefined deletes the record. */
  readonly value: Uint8Array | undefined;
  /** The epoch millisecond from which the record may be dropped. Keeping it for longer does no harm. */
  readonly expiresAt: number;
}

/**
 * Turns the records that were read, one for each key and in order, into what to write, in that order too. `now` is the
 * database's time in epoch milliseconds. Without it, this process's clock is used.
 */
export type Decide = (records: readonly (Uint8Array | undefined | null)[], now?: number) => Write[];

export interface StoreDefinition {
  /** What errors and events call the store. */
  name: string;
  /**
   * Reads the keys' records, calls `decide`, and writes what it returns, with no other writer in between. After a
   * conflict it may read and call `decide` again. The keys are distinct and sorted, so locks taken in their order
   * cannot deadlock. `signal` is aborted once nobody waits for the result.
   */
  transact(keys: string[], decide: Decide, signal: AbortSignal): unknown;
  /** The most keys that one `transact` can cover. Default: no bound. */
  maxKeys?: number | undefined;
  /** The stored keys that start with `prefix`. `clear()` needs it. */
  list?(
    prefix: string,
  ): Iterable<string> | AsyncIterable<string> | PromiseLike<Iterable<string> | AsyncIterable<string>>;
  /** Runs before the first `transact`, and is tried again until it succeeds. Calls wait at least a second for it. */
  open?(signal: AbortSignal): unknown;
  /** Runs once, when the store is closed and every call has its answer. */
  close?(): unknown;
  /** Goes before every key. Default: `'sluicegate:'`. */
  prefix?: string | undefined;
  /** Returns epoch milliseconds, for tests and replay. It replaces the database's time. */
  clock?: Clock | undefined;
}
