import type { Charge } from './charge.js';
import type { ChargeResult, EngineDecision } from './decision.js';

export type StoreErrorCode = 'STORE_UNAVAILABLE' | 'STORE_OVERLOADED' | 'STORE_CLOSED' | 'STORE_DRIVER_MISSING';

/** The store gave no answer. */
export class StoreError extends Error {
  override readonly name = 'StoreError';
  readonly code: StoreErrorCode;
  /** The store is well, and this process's own queue or retries ran out. */
  readonly overloaded: boolean;
  /** The call failed by itself, while the store answered others. */
  isAlone = false;

  constructor(message: string, options: { code?: StoreErrorCode; overloaded?: boolean } = {}) {
    super(message);
    this.code = options.code ?? (options.overloaded ? 'STORE_OVERLOADED' : 'STORE_UNAVAILABLE');
    this.overloaded = this.code === 'STORE_OVERLOADED';
  }
}

/** A call to consume that had no reply, and the means to learn whether the store charged it. */
export type Doubt = { readonly charges: readonly Charge[] } & (
  | {
      /** Asks the store. Undefined if the call was not charged. */ chargedAt(): Promise<
        number | undefined | StoreError
      >;
    }
  | { /** What was being written. */ readonly decided: EngineDecision }
);

/** A call that failed, and yet may be charged: some of its steps were admitted, or had no reply. */
export class PartialFailure extends StoreError {
  constructor(
    cause: StoreError,
    readonly admitted: readonly ChargeResult[],
    readonly doubts: readonly Doubt[] = [],
  ) {
    super(cause.message, { code: cause.code });
    this.isAlone = cause.isAlone;
  }
}

/** What a store makes of an operation. */
export type Outcome = EngineDecision | StoreError;

/** Called exactly once, perhaps at once. It must not throw. */
export type OnOutcome = (outcome: Outcome) => void;
