import type { ChargeResult, EngineDecision } from './decision.js';

export type StoreErrorCode = 'STORE_UNAVAILABLE' | 'STORE_OVERLOADED' | 'STORE_CLOSED' | 'STORE_DRIVER_MISSING';

/** The store gave no answer. */
export class StoreError extends Error {
  override readonly name = 'StoreError';
  readonly code: StoreErrorCode;
  /** The store is well, and this process's own queue or retries ran out. */
  readonly overloaded: boolean;

  constructor(message: string, options: { code?: StoreErrorCode; overloaded?: boolean } = {}) {
    super(message);
    this.code = options.code ?? (options.overloaded ? 'STORE_OVERLOADED' : 'STORE_UNAVAILABLE');
    this.overloaded = this.code === 'STORE_OVERLOADED';
  }
}

/** A call of several steps, of which some failed. What the others admitted is still charged. */
export class PartialFailure extends StoreError {
  constructor(
    cause: StoreError,
    readonly admitted: readonly ChargeResult[],
  ) {
    super(cause.message);
  }
}

/** What a store makes of an operation. */
export type Outcome = EngineDecision | StoreError;

/** Called exactly once, perhaps at once. It must not throw. */
export type OnOutcome = (outcome: Outcome) => void;
