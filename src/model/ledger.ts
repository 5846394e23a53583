import type { State } from '../algorithms/limit.js';
import type { Charge } from './charge.js';

/** Records as `apply` needs them: a cursor, so that a decision allocates no more than its result. */
export interface Ledger {
  /** Moves to the charge's record, which need not exist. */
  select(charge: Charge): void;
  /** The empty state if there is none. The array is only valid until the next `read`. */
  read(id: number): State;
  write(id: number, state: State, keepUntil: number): void;
  /** Deletes the record. */
  clear(): void;
  /** Hints that this record is holding a client back, and so is worth keeping. */
  noteRefusal(): void;
}

/** Beside its counts, a record may have a guard: the end of its block, then when each strike toward a ban lapses. */
export const GUARD_ID = 0;
