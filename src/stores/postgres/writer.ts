import type { Decide } from '../records/definition.js';
import { expiryFor } from '../sql/expiry.js';
import { briefWaitMs, type LockWaits } from './contention.js';
import { LastSeen, type Row } from './last-seen.js';
import type { Loan, NamedStatement } from './loan.js';
import type { Preparer } from './plans.js';
import type { Delivery, RowChange, Statements } from './statements.js';
import { decodeKey } from './values.js';

/** `raced` means that another process made a row for one of the keys meanwhile. The next attempt will lock it. */
export type WriteResult = 'written' | 'unchanged' | 'raced';

const LOCK_AFTER_LOSS_MS = 100;

const recordIn = (row: Row | undefined): Uint8Array | undefined => row?.record;

function rowsIn(text: string | undefined): Map<string, Row> {
  const rows = new Map<string, Row>();
  const fields = text?.split(' ') ?? [];
  for (let i = 0; i < fields.length; i += 3) {
    rows.set(decodeKey(fields[i]!), { expiry: Number(fields[i + 1]), record: Buffer.from(fields[i + 2]!, 'hex') });
  }
  return rows;
}

/** What becomes of each key's row, in order. */
function changesTo(
  keys: readonly string[],
  rows: readonly (Row | undefined)[],
  decide: Decide,
  now: number,
): RowChange[] {
  const writes = decide(rows.map(recordIn), now);
  let next = 0;
  return keys.map((key, i) => {
    const before = rows[i];
    // The writes are in the order of the keys.
    if (writes[next]?.key !== key) return { key, before, after: before };
    const { value, expiresAt } = writes[next++]!;
    const expiry = before ? expiryFor(expiresAt, before.expiry, now) : expiresAt;
    return { key, before, after: value && { record: value, expiry } };
  });
}

const isChange = ({ before, after }: RowChange): boolean => after !== before;
const isDeletion = (change: RowChange): boolean => isChange(change) && !change.after;
const isRewrite = (change: RowChange): boolean => isChange(change) && !isDeletion(change);

/**
 * Decides on some keys' rows and writes them, in the cheapest way that works: by swapping rows that it can guess, by
 * reading them and swapping, or under locks.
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
    if (this.#contention.graceMs > 0 || performance.now() < this.#lockUntil) {
      return this.#underLocks(loan, keys, decide, timeoutMs);
    }
    const waitMs = briefWaitMs(timeoutMs);
    const plans = this.#plans;
    const isNamed = plans !== undefined && (plans.isReady(loan, waitMs) || (await plans.prepare(loan, waitMs)));
    const delivery = { waitMs, isNamed };

    const guessed = this.#lastSeen.rowsToSwap(keys);
    // A swap that was written to a dead connection could not be repeated.
    if (guessed && this.#lastSeen.isReliable && !loan.isInDoubt) {
      const { now } = this.#lastSeen;
      const changes = changesTo(keys, guessed, decide, now);
      // A key is refused only by the database's own time.
      if (changes.every(isRewrite) && (await this.#swap(loan, changes, now, delivery))) {
        this.#lastSeen.score(true);
        return 'written';
      }
    }

    // To plan the swap of several rows costs more than to lock them.
    if (guessed && (isNamed || keys.length === 1)) {
      const { rows, now } = await this.#read(loan, keys, this.#sql.read(keys, delivery), 0, timeoutMs);
      const changes = changesTo(keys, rows, decide, now);
      if (!changes.some(isChange)) return 'unchanged';
      if (!changes.some(isDeletion) && (keys.length === 1 || !rows.includes(undefined))) {
        if (await this.#swap(loan, changes, now, delivery)) return 'written';
        this.#lockUntil = performance.now() + LOCK_AFTER_LOSS_MS;
      }
    }
    return this.#underLocks(loan, keys, decide, timeoutMs);
  }

  async #swap(loan: Loan, changes: readonly RowChange[], now: number, delivery: Delivery): Promise<boolean> {
    const [swapped] = await loan.commit(this.#sql.swap(changes, now, delivery), 0);
    if (swapped!.length === 0) return false;
    this.#lastSeen.noteTime(Number(swapped![0]!.now));
    for (const change of changes) if (isChange(change)) this.#lastSeen.set(change.key, change.after);
    return true;
  }

  async #underLocks(loan: Loan, keys: readonly string[], decide: Decide, timeoutMs: number): Promise<WriteResult> {
    const lockGraceMs = this.#contention.graceMs;
    const locking = this.#sql.lockAndRead(keys, lockGraceMs || briefWaitMs(timeoutMs));
    const { rows, now } = await this.#read(loan, keys, locking, lockGraceMs, timeoutMs);
    const changes = changesTo(keys, rows, decide, now).filter(isChange);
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
    statement: string | NamedStatement,
    graceMs: number,
    timeoutMs: number,
  ): Promise<{ rows: (Row | undefined)[]; now: number }> {
    const sentAt = performance.now();
    const [result] = await loan.query(statement, graceMs);
    this.#contention.noteReply(performance.now() - sentAt, timeoutMs);
    const now = Number(result![0]!.now);
    const found = rowsIn(result![0]!.found);
    const rows = keys.map((key) => found.get(key));
    this.#lastSeen.noteTime(now);
    this.#lastSeen.noteRead(keys, rows);
    return { rows, now };
  }
}
