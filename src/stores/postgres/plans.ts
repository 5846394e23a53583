import type { Loan } from './loan.js';
import type { PostgresClient } from './options.js';
import type { Statements } from './statements.js';

/** Preparing takes two round trips, which a short-lived process would not earn back. */
const USES_BEFORE_PREPARING = 32;

/**
 * Prepares the frequent statements, since planning one costs more than running it. Only on the store's own connections,
 * and not through a pooler, where the next statement may reach another session.
 */
export class Preparer {
  readonly #sql: Statements;
  readonly #uses = new WeakMap<PostgresClient, number>();
  readonly #prepared = new WeakSet<PostgresClient>();

  constructor(sql: Statements) {
    this.#sql = sql;
  }

  areOn({ client }: Loan): boolean {
    return this.#prepared.has(client);
  }

  /** Counts a use of the connection, and says whether it is time to `prepare` it. */
  areDue({ client }: Loan): boolean {
    const uses = (this.#uses.get(client) ?? 0) + 1;
    this.#uses.set(client, uses);
    return uses === USES_BEFORE_PREPARING;
  }

  async prepare(loan: Loan, waitMs: number): Promise<void> {
    // A pooler makes up the process id that it gives at login.
    const [session] = await loan.query('SELECT pg_backend_pid()::text AS id');
    if (Number(session![0]!.id) !== loan.client.processID) return;
    await loan.query(this.#sql.prepare(waitMs));
    this.#prepared.add(loan.client);
  }
}
