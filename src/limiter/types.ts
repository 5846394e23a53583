import type { Limits } from '../algorithms/parse-limits.js';
import type { Duration } from '../common/units.js';
import type { BlockInForce, GrantBalance, Period } from '../model/books/statement.js';
import type { Decision } from '../model/decision.js';
import type { StoreFailurePolicy } from '../model/policy.js';
import type { ThresholdEvent } from '../model/thresholds.js';
import type { Usage } from '../model/usage.js';
import type { BatchReport, StoreEvent } from '../stores/observers.js';
import type { Store } from '../stores/store.js';

export interface LimiterOptions {
  /** Required on a shared store, where limiters of one name share their counts. */
  name?: string;
  /** Leave it out if every call brings its own. */
  limits?: Limits;
  /** Default: a `memoryStore()` of its own. */
  store?: Store;
  /** What decides while the store cannot. Default: `'local'`, which counts in this process. */
  onStoreFailure?: StoreFailurePolicy;
  /** How long the store has to answer, from when the call is sent. Default: 250. */
  timeoutMs?: number;
  /** The most units that a process may charge ahead for a key. It trades exactness for speed. Default: 0. */
  lease?: number;
  /** The percentages of a calendar quota or a fixed window that `onThreshold` hears of. Default: `[80, 100]`. */
  thresholds?: readonly number[];
  /** Called in the one process whose call reaches a threshold, as a period's first refusal does 100%. It turns `lease` off. */
  onThreshold?: (event: ThresholdEvent) => void;
  /** Hears when the store goes down, comes back, or fails a call. */
  onEvent?: (event: StoreEvent) => void;
  /** Hears every decision but a `peek`, for metrics. The decision has the `reason` and the `source`. */
  onDecision?: (decision: Decision, key: string, cost: number) => void;
  /** Hears every round trip to the store, for metrics. */
  onBatch?: (batch: BatchReport) => void;
}

export interface CallOptions {
  /** A whole number from 1. Default: 1. */
  cost?: number;
  /** Replaces the limiter's own limits for this call. The key keeps what it has used. */
  limits?: Limits;
}

export interface WaitCallOptions extends CallOptions {
  /** A call that would wait longer is refused at once. Default: 60,000. */
  maxWaitMs?: number;
  /** The most calls that may wait for this key. One more is refused as `overloaded`. Default: 10,000. */
  maxQueue?: number;
  /** Aborting rejects with the signal's reason, and costs nothing. */
  signal?: AbortSignal;
  /** Whose call it is. Each client that waits for the key gets its weight's part of what frees up, by cost. */
  share?: string;
  /** From 0.001 to 1,000,000. Default: 1. */
  weight?: number;
  /** A whole number from -1,000 to 1,000. A higher one goes before any lower one. Default: 0. */
  priority?: number;
}

export interface ReleaseOptions {
  /** The server was overloaded or did not answer in time. An adaptive limit falls with such failures. */
  failed?: boolean;
}

export interface LimitChoice {
  /** The limit's name, where there are several. */
  name?: string | undefined;
  /** Replaces the limiter's own limits, as in a call. */
  limits?: Limits;
}

export interface OverrideOptions extends LimitChoice {
  /** Default: it never ends. */
  for?: Duration | undefined;
}

export interface GrantOptions extends OverrideOptions {
  /** Such as the payment's. It is granted once, and remembered for at least 30 days. */
  id: string;
}

export interface ReportOptions extends LimitChoice {
  /** A time within the period, in epoch milliseconds. Default: now. */
  at?: number | Date | undefined;
}

export interface KeyPeriod extends Period {
  readonly key: string;
}

export interface BlockedKey extends BlockInForce {
  readonly key: string;
}

export interface Limiter {
  /** Decides and charges. A refusal is a result, and only a wrong argument rejects. */
  consume(key: string, cost?: number | CallOptions): Promise<Decision>;
  /** Asks the store without charging. */
  peek(key: string, cost?: number | CallOptions): Promise<Decision>;
  /** What the key has used of each limit. It charges nothing, and rejects if the store fails. */
  usage(key: string, options?: LimitChoice): Promise<Usage[]>;
  /** Resolves when the call is admitted, in its turn, or with a refusal if the wait would be too long. */
  wait(key: string, cost?: number | WaitCallOptions): Promise<Decision>;
  /** Charges or gives back the difference, once per decision. It never refuses: debt lengthens later waits. */
  settle(decision: Decision, actualCost: number): Promise<void>;
  /** Settles at 0. */
  refund(decision: Decision): Promise<void>;
  /** Frees the slots that the decision took from this limiter's concurrency limits, fixed or adaptive. */
  release(decision: Decision, options?: ReleaseOptions): Promise<void>;
  /** Refuses the key for a time, in place of any earlier block. Rejects if the store fails. */
  block(key: string, duration: Duration): Promise<void>;
  /** Rejects if the store fails. */
  unblock(key: string): Promise<void>;
  /** Clears the key's counts and its block, and keeps its grants, overrides and history. Rejects if the store fails. */
  reset(key: string): Promise<void>;
  /** Adds credit to a calendar quota. False if that id has been granted. Like those below, it rejects if the store fails. */
  grant(key: string, units: number, options: GrantOptions): Promise<boolean>;
  /** Takes back what is left of a grant, and says how much that was. */
  revoke(key: string, id: string, options?: LimitChoice): Promise<number>;
  /** The key's grants that are live or ended in the last 32 days, in the order in which they are spent. */
  grants(key: string, options?: LimitChoice): Promise<GrantBalance[]>;
  /** Gives the key its own amount for a limit, whatever its plan. `null` lifts it. */
  override(key: string, limit: number | null, options?: OverrideOptions): Promise<void>;
  /** The open period of each calendar quota, and the closed ones that were used and are kept. Newest first. */
  history(key: string, options?: LimitChoice): Promise<Period[]>;
  /** Every key that used a calendar quota in the period that holds `at`, in no order. */
  report(options?: ReportOptions): AsyncIterable<KeyPeriod>;
  /** Every key that is blocked or banned, in no order. */
  blocked(): AsyncIterable<BlockedKey>;
}

/** A limiter on the memory store. */
export interface MemoryLimiter extends Limiter {
  consumeSync(key: string, cost?: number | CallOptions): Decision;
}

/** One part of a `consumeAll`. */
export interface LimiterCall extends CallOptions {
  limiter: Limiter;
  key: string;
}
