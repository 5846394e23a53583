import type { Meter } from '../algorithms/limit.js';
import { ArgumentError, optionalFunction } from '../common/arguments.js';
import { realTimers, type Scheduler } from '../common/scheduler.js';
import type { Charge, Operation } from '../model/charge.js';
import type { EngineDecision } from '../model/decision.js';
import type { OnOutcome } from '../model/outcome.js';
import { Observers } from './observers.js';

/** Where counts live, such as `memoryStore()` or `redisStore()`. Limiters may share one. */
export interface Store {
  /** Later releases may add kinds. */
  readonly kind:
    | 'memory'
    | 'workers'
    | 'redis'
    | 'upstash'
    | 'memcached'
    | 'postgres'
    | 'sqlite'
    | 'durable-object'
    | 'custom';
  /**
   * Removes every count and block under the store's prefix. It is meant for tests. A key under `app:eu:` reads as one
   * under `app:`, of a limiter named `eu`, so it is removed with those.
   */
  clear(): Promise<void>;
  /** Gives back leases, finishes the calls under way, and closes the connections that the store opened. */
  close(): Promise<void>;
}

/** Epoch milliseconds. */
export type Clock = () => number;

/** A server's process. */
export interface ServerRun {
  /** Changes with a restart or a failover, and with nothing else. */
  readonly id: string;
  /** How many keys it has dropped for want of room. */
  readonly evictions: number;
}

/** A store as the engine sees it. */
export abstract class Backend implements Store {
  abstract readonly kind: Store['kind'];
  readonly observers: Observers = new Observers();
  /** Whether a call may leave I/O running, or wait for another call's. A Worker's requests may not. */
  readonly canPoolWork: boolean = true;
  /** The injected clock, if there is one. */
  readonly clock: Clock | undefined;
  /** Timers that run by that clock. */
  readonly scheduler: Scheduler;

  protected constructor(clock: Clock | undefined, scheduler: Scheduler = realTimers) {
    this.scheduler = scheduler;
    this.clock = optionalFunction('clock', clock);
  }

  /** The time in this process. A server's may differ, so only compare it with itself. */
  now(): number {
    return this.clock === undefined ? Date.now() : checkedTime(this.clock());
  }

  /** Throws if this store cannot hold the limit. */
  checkLimit(_limit: Meter): void {}

  /** Whether it may drop the key's records for want of room, whatever they hold. */
  async mayEvict(_key: string): Promise<boolean> {
    return this.kind === 'memcached';
  }

  /** Tries a write on every server, so that an outage shows with no traffic. Says whether all of them took it. */
  async check(_timeoutMs?: number): Promise<boolean> {
    return true;
  }

  /** For a store that is closing with changes to write: waits a moment for any server that counts as down. */
  async lastChance(): Promise<void> {}

  /** Which part of the store holds the key's records. Each part may fail, or lose its data, alone. */
  shardOf(_key: string): number {
    return 0;
  }

  /** Undefined if the shard's server does not say. */
  async runOf(_shard: number): Promise<ServerRun | undefined> {
    return undefined;
  }

  /** Applies the charges all or nothing. No two of them name the same count. */
  abstract run(operation: Operation, charges: readonly Charge[], reply: OnOutcome): void;

  /** Names every record, in no order and perhaps more than once. A long key comes as its digest. */
  abstract records(): AsyncIterable<[scope: string, key: string]>;

  abstract clear(): Promise<void>;

  abstract close(): Promise<void>;
}

/** A store that answers at once, and cannot fail. It needs no cache, no leases and no failure policy. */
export interface LocalBackend extends Backend {
  runSync(operation: Operation, charges: readonly Charge[]): EngineDecision;
  /** `runSync` for the usual call. */
  consumeOne(charge: Charge): EngineDecision;
}

export const isLocal = (store: Backend): store is LocalBackend => 'runSync' in store;

export function backendOf(store: Store): Backend {
  if (typeof (store as Partial<Backend> | undefined)?.run === 'function') return store as Backend;
  throw new ArgumentError('store', store, 'Pass a store, such as what memoryStore() or redisStore() returns.');
}

function checkedTime(now: number): number {
  if (now >= 0 && now < Infinity) return Math.floor(now);
  throw new ArgumentError('clock', now, 'The clock must return epoch milliseconds.');
}
