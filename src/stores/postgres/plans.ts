import type { Loan } from './loan.js';
import type { PostgresClient } from './options.js';
import { sessionSettings } from './statements.js';

/** Preparing takes a round trip, which a short-lived process would not earn back. */
const USES_BEFORE_PREPARING = 32;

interface Readiness {
  uses: number;
  /** The session's lock timeout. Infinity until it is set. */
  waitMs: number;
  isPooled: boolean;
}

/**
 * Readies connections for named statements, since planning one costs more than running it. Only the store's own, and
 * not through a pooler, where the next statement may reach another session.
 */
export class Preparer {
  readonly #readiness = new WeakMap<PostgresClient, Readiness>();

  /** Whether named statements can run on the connection, and wait no longer than `waitMs` for a lock. */
  isReady({ client }: Loan, waitMs: number): boolean {
    return (this.#readiness.get(client)?.waitMs ?? Infinity) <= waitMs;
  }

  /** Counts a use of a connection that is not ready, and readies it when that is due. Gives whether it now is. */
  async prepare(loan: Loan, waitMs: number): Promise<boolean> {
    const { client } = loan;
    const readiness = this.#readiness.get(client) ?? { uses: 0, waitMs: Infinity, isPooled: false };
    this.#readiness.set(client, readiness);
    if (readiness.isPooled || ++readiness.uses < USES_BEFORE_PREPARING) return false;
    const [applied] = await loan.query(sessionSettings(Number(client.processID), waitMs));
    if (applied!.length > 0) readiness.waitMs = waitMs;
    else readiness.isPooled = true;
    return !readiness.isPooled;
  }
}
