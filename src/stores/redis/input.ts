import type { Operation } from '../../model/charge.js';

// The script's input is one string of little-endian doubles, which costs Redis far less than an argument for each
// number. Indexes and places in the string count from 1, as Lua does.
//
//   keys    each record once, the journal's entry, then each list of log entries once
//   input   head, limit..., call...
//   head    records, time or -1, where the calls start, whether any has a ban, the batch's number, calls with their
//           copies, and the units of each if the batch is plain (see plain-batch.lua.ts) or else 0
//   limit   LIMIT_FIELDS. A policy's limits follow one another, in order of id.
//   call    CALL_FIELDS, item..., and four numbers more to adjust, or five to restore
//   item    record, where its limit starts, units, its list if it is a log, its adjustment or what is remembered of it,
//           and to amend or restore: when it was seen, two lengths, an entitlement, periods
//           (to block or reset: record, a list to delete or 0, duration)
export const HEAD_LENGTH = 7;
export const FIRST_LIMIT: number = 1 + 8 * HEAD_LENGTH;
export const MAX_SETTINGS = 4;
export const LIMIT_FIELDS: readonly string[] = [
  ...['form', 'id', 'allowance'],
  ...Array.from({ length: MAX_SETTINGS }, (_, i) => `setting${i + 1}`),
  ...['quota', 'keep', 'limitsInPolicy', 'banAfter', 'banWithinMs', 'banForMs'],
];

export const CALL_FIELDS: readonly string[] = ['bytes', 'operation', 'copies', 'items'];
/** A call in a plain batch has one item, of three numbers. */
export const PLAIN_CALL_LENGTH: number = CALL_FIELDS.length + 3;

/** The most limits of one policy that a short call may have. */
export const MAX_SHORT_LIMITS = 3;

/** `shortConsume` is a `consume` that short-calls.lua.ts is written for. */
export const OPERATION_CODES: Readonly<Record<Operation | 'shortConsume', number>> = {
  shortConsume: 0,
  consume: 1,
  peek: 2,
  refuse: 3,
  adjust: 4,
  block: 5,
  reset: 6,
  restore: 7,
  amend: 8,
};

/** The format with which Lua reads or writes that many doubles. */
export const doubles = (count: number): string => `'<${'d'.repeat(count)}'`;
