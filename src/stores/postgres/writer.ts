import type { Decide, Write } from '../records/definition.js';
import { expiryFor } from '../sql/expiry.js';
import { briefWaitMs, type LockWaits } from './contention.js';
import { LastSeen, type Row } from './last-seen.js';
import type { Loan } from './loan.js';
import type { Preparer } from './plans.js';
import { decodeKey, type RowChange, type Statements } from './statements.js';

/** `raced` means that another process made a row for one of the keys meanwhile. The next attempt will lock it. */
export type WriteResult = 'written' | 'unchanged' | 'raced';

const LOCK_AFTER_LOSS_MS = 100;

const hexOf = (bytes: Uint8Array): string => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString('hex');
const recordIn = (row: Row | undefined): Buffer | undefined => row && Buffer.from(row.hex, 'hex');

function rowsIn(text: string | undefined): Map<string, Row> {
  const rows = new Map<string, Row>();
  const fields = text?.split(' ') ?? [];
  for (let i = 0; i < fields.length; i += 3) {
    rows.set(decodeKey(fields[i]!), { expiry: Number(fields[i + 1]), hex: fields[i + 2]! });
  }
  return rows;
}

function changesTo(
  keys: readonly string[],
  rows: readonly (Row | undefined)[],
  decide: Decide,
  now: number,
): RowChange[] {
  const rowOf = new Map(keys.map((key, i) => [key, rows[i]]));
  const changeOf = ({ key, value, expiresAt }: Write): RowChange => {
    const before = rowOf.get(key);
    const expiry = before ? expiryFor(expiresAt, before.expiry, now) : expiresAt;
    return { key, before, after: value && { hex: hexOf(value), expiry } };
  };
  return decide(rows.map(recordIn), now)
    .map(changeOf)
    .filter(({ before, after }) => before || after);
}

const rewritesAll = (changes: readonly RowChange[], keys: readonly string[]): boolean =>
  changes.length === keys.length && changes.every(({ after }) => after);

/**
 * Decides on some keys' rows and writes them, in the cheapest way that works: by swapping rows that it can guess, by
 * reading a lone row and swapping it, or under locks.
 */
export class RowWriter {
  readonly #sql: Statements;
  readonly #contention: LockWaits;
  readonly #plans: Preparer | undefined;
  readonly #lastSeen = new LastSeen();
  /** After a lost race, calls queue for locks until then. */
  #lockUntil = 0;

  constructor(sql: Statements, contention: LockWaits, plans: Preparer | undefined) {
    this.#plans = plans;
    this.#sql = sql;
    this.#contention = contention;
  }

  async attempt(loan: Loan, keys: readonly string[], decide: Decide, timeoutMs: number): Promise<WriteResult> {
    // On a busy key a swap would lose to those that queue for its lock.
    const maySwap = this.#contention.graceMs === 0 && performance.now() >= this.#lockUntil;
    if (maySwap && this.#plans?.areDue(loan)) await this.#plans.prepare(loan, briefWaitMs(timeoutMs));
    // A swap that was written to a dead connection could not be repeated.
    const guessed = maySwap && !loan.isInDoubt ? this.#lastSeen.guess(keys) : undefined;
    if (guessed) {
      const { now } = this.#lastSeen;
      const changes = changesTo(keys, guessed, decide, now);
      // Only a write checks a guess.
      if (rewritesAll(changes, keys) && (await this.#swap(loan, changes, now, timeoutMs))) {
        this.#lastSeen.score(true);
        return 'written';
      }
    }
    const isLone = maySwap && keys.length === 1 && !this.#lastSeen.isLong(keys[0]!);
    return (
      (isLone ? await this.#readAndSwap(loan, keys, decide, timeoutMs) : undefined) ??
      this.#underLocks(loan, keys, decide, timeoutMs)
    );
  }

  #isPrepared(loan: Loan): boolean {
    return this.#plans?.areOn(loan) ?? false;
  }

  async #swap(loan: Loan, changes: readonly RowChange[], now: number, timeoutMs: number): Promise<boolean> {
    const [swapped] = await loan.commit(
      this.#sql.swap(changes, now, briefWaitMs(timeoutMs), this.#isPrepared(loan)),
      0,
    );
    if (swapped!.length === 0) return false;
    this.#lastSeen.noteTime(Number(swapped![0]!.now));
    for (const { key, after } of changes) this.#lastSeen.set(key, after);
    return true;
  }

  /** Undefined if it takes locks after all. */
  async #readAndSwap(
    loan: Loan,
    keys: readonly string[],
    decide: Decide,
    timeoutMs: number,
  ): Promise<WriteResult | undefined> {
    const { rows, now } = await this.#read(loan, keys, timeoutMs, (waitMs) =>
      this.#sql.read(keys[0]!, waitMs, this.#isPrepared(loan)),
    );
    const changes = changesTo(keys, rows, decide, now);
    if (changes.length === 0) return 'unchanged';
    if (!rewritesAll(changes, keys)) return undefined;
    if (await this.#swap(loan, changes, now, timeoutMs)) return 'written';
    this.#lockUntil = performance.now() + LOCK_AFTER_LOSS_MS;
    return undefined;
  }

  async #underLocks(loan: Loan, keys: readonly string[], decide: Decide, timeoutMs: number): Promise<WriteResult> {
    const { rows, now } = await this.#read(loan, keys, timeoutMs, (waitMs) => this.#sql.lockAndRead(keys, waitMs));
    const changes = changesTo(keys, rows, decide, now);
    const insertions = changes.filter(({ before }) => !before);

    const { graceMs } = this.#contention;
    const [count] = insertions.length > 0 ? await loan.query(this.#sql.insert(insertions), graceMs) : [];
    const isRaced = count !== undefined && Number(count[0]!.added) < insertions.length;
    // A commit would wait for the disk even if it only let go of locks.
    const isWritten = !isRaced && changes.length > 0;
    await (isWritten ? loan.commit(this.#sql.changeAndCommit(changes), graceMs) : loan.query('ROLLBACK', graceMs));
    if (isRaced) return 'raced';

    for (const { key, after } of changes) this.#lastSeen.set(key, after);
    return isWritten ? 'written' : 'unchanged';
  }

  async #read(
    loan: Loan,
    keys: readonly string[],
    timeoutMs: number,
    statement: (waitMs: number) => string,
  ): Promise<{ rows: (Row | undefined)[]; now: number }> {
    const { graceMs } = this.#contention;
    const sentAt = performance.now();
    const [result] = await loan.query(statement(graceMs || briefWaitMs(timeoutMs)), graceMs);
    this.#contention.noteReply(performance.now() - sentAt, timeoutMs);
    const now = Number(result![0]!.now);
    const found = rowsIn(result![0]!.found);
    const rows = keys.map((key) => found.get(key));
    this.#lastSeen.noteTime(now);
    this.#lastSeen.noteRead(keys, rows);
    return { rows, now };
  }
}
