export { type AdaptiveConcurrencyOptions, adaptiveConcurrency } from './algorithms/adaptive/index.js';
export { type CalendarQuotaOptions, calendarQuota } from './algorithms/calendar-quota.js';
export { type ConcurrencyOptions, concurrency } from './algorithms/concurrency.js';
export { fixedWindow } from './algorithms/fixed-window.js';
export type { Limit } from './algorithms/limit.js';
export type { Limits } from './algorithms/parse-limits.js';
export { rollingWindow } from './algorithms/rolling-window.js';
export { slidingLog } from './algorithms/sliding-log.js';
export { type SlidingWindowOptions, slidingWindow } from './algorithms/sliding-window.js';
export type { LimitStatus } from './algorithms/status.js';
export { type TokenBucketOptions, tokenBucket } from './algorithms/token-bucket.js';
export type { WindowOptions } from './algorithms/window-options.js';
export { ArgumentError } from './common/arguments.js';
export type { Duration } from './common/units.js';
export { type HeaderOptions, headersFor } from './http/headers-for.js';
export { consumeAll, createLimiter } from './limiter/limiter.js';
export type {
  BlockedKey,
  CallOptions,
  GrantOptions,
  KeyPeriod,
  LimitChoice,
  Limiter,
  LimiterCall,
  LimiterOptions,
  MemoryLimiter,
  OverrideOptions,
  ReleaseOptions,
  ReportOptions,
  WaitCallOptions,
} from './limiter/types.js';
export type { GrantBalance, Period } from './model/books/statement.js';
export type { Decision } from './model/decision.js';
export { StoreError, type StoreErrorCode } from './model/outcome.js';
export type { ThresholdEvent } from './model/thresholds.js';
export type { Usage } from './model/usage.js';
export { type MemoryStore, type MemoryStoreOptions, memoryStore } from './stores/memory/index.js';
export type { BatchReport, StoreEvent } from './stores/observers.js';
export type { Store } from './stores/store.js';
