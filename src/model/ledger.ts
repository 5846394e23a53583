import type { State } from '../algorithms/limit.js';
import type { Charge } from './charge.js';

export interface StoredCount {
  readonly id: number;
  state: State;
  keepUntil: number;
}

/** Records as `apply` needs them: a cursor, so that a decision allocates no more than its result. */
export interface Ledger {
  /** Moves to the charge's record, which need not exist. */
  select(charge: Charge): void;
  /** The empty state if there is none. The array is only valid until the next `read`. */
  read(id: number): State;
  /** For a part of the books, which most records lack. The array stays valid, and must not be changed. */
  find(id: number): State | undefined;
  /** Every state of the record. */
  counts(): readonly StoredCount[];
  write(id: number, state: State, keepUntil: number): void;
  /** Deletes the record. */
  clear(): void;
  /** Hints that this record is holding a client back, and so is worth keeping. */
  noteRefusal(): void;
}

/** Beside its counts, a record may have a guard: the end of its block, whether that is a ban, a zero, then when each strike toward a ban lapses. */
export const GUARD_ID = 0;

export const guardOf = (until: number, isBan: boolean): State => [until, isBan ? 1 : 0, 0, 0];
