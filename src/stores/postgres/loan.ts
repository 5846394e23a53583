import { withDeadline } from '../../common/deadline.js';
import type { StopSignal } from '../records/aborter.js';
import type { Progress } from '../records/transaction.js';
import { codeOf, isConnectionLost, READ_ONLY } from './errors.js';
import type { PostgresClient } from './options.js';

/** Longer than the server waits for a lock. A connection that is still silent after it is dead. */
const ABANDONED_MS = 1500;
/** However patient the calls are, a connection that died while idle is replaced within seconds. */
const MAX_TRIAL_MS = 2000;

export type TextRow = Record<string, string>;

/** A statement that a connection plans once. */
export interface NamedStatement {
  readonly name: string;
  readonly text: string;
  readonly values: (string | Uint8Array)[];
}

/** A user's pool need take only text. Named statements go to the store's own. */
interface NamingClient {
  query(statement: string | NamedStatement): Promise<unknown>;
}

interface QueryResult {
  readonly fields: readonly unknown[];
  readonly rows: TextRow[];
}

function rowsOf(reply: QueryResult | QueryResult[]): TextRow[][] {
  const rows: TextRow[][] = [];
  for (const result of Array.isArray(reply) ? reply : [reply]) if (result.fields.length > 0) rows.push(result.rows);
  return rows;
}

export interface LoanTerms {
  readonly signal: StopSignal;
  readonly progress: Progress | undefined;
  /** Whether the connection may have died unnoticed. */
  readonly isInDoubt: boolean;
  onReply(): void;
  onSilence(): void;
}

/** A connection that is out of its pool. */
export class Loan {
  readonly client: PostgresClient;
  #isInDoubt: boolean;
  readonly #terms: LoanTerms;
  #isOver = false;
  #failure: unknown;
  #isCommitting = false;
  #timer: NodeJS.Timeout | undefined;

  constructor(client: PostgresClient, terms: LoanTerms) {
    this.client = client;
    this.#terms = terms;
    this.#isInDoubt = terms.isInDoubt;
    client.on('error', this.#onError);
    terms.signal.onabort = this.#onAbort;
  }

  /** Whether the server has yet to answer on a connection that may have died unnoticed. */
  get isInDoubt(): boolean {
    return this.#isInDoubt;
  }

  get hasFailed(): boolean {
    return this.#failure !== undefined;
  }

  /** Whether the connection has turned out to be of no use, before anything could be committed on it. */
  get isStale(): boolean {
    return this.hasFailed && (!this.#isCommitting || codeOf(this.#failure) === READ_ONLY);
  }

  /** Runs several statements, and gives the rows of each that has a result. They may take `graceMs` longer than usual. */
  async query(statement: string | NamedStatement, graceMs = 0): Promise<TextRow[][]> {
    const client: NamingClient = this.client;
    // The server's own reason for closing the connection says more than the driver's "not queryable".
    if (this.#failure || this.#isOver) throw this.#failure ?? new Error('the connection was given back');
    const { progress, onReply } = this.#terms;
    const trialMs = this.#isInDoubt ? Math.min(progress?.timeoutMs ?? Infinity, MAX_TRIAL_MS) : 0;
    progress?.restartDeadlines(graceMs + trialMs);
    try {
      const reply = await (trialMs > 0
        ? withDeadline(graceMs + trialMs, () => client.query(statement))
        : client.query(statement));
      onReply();
      return rowsOf(reply as QueryResult | QueryResult[]);
    } catch (error) {
      if (isConnectionLost(error) || codeOf(error) === READ_ONLY) this.#failure ??= error;
      throw error;
    } finally {
      this.#isInDoubt = false;
    }
  }

  /** `query` for statements that must not run twice. */
  async commit(statement: string | NamedStatement, graceMs: number): Promise<TextRow[][]> {
    this.#isCommitting = !this.hasFailed;
    const rows = await this.query(statement, graceMs);
    this.#isCommitting = false;
    return rows;
  }

  end(isBroken: boolean): void {
    if (this.#isOver) return;
    this.#isOver = true;
    clearTimeout(this.#timer);
    this.#terms.signal.onabort = null;
    this.client.off('error', this.#onError);
    this.client.release(isBroken || this.hasFailed);
  }

  readonly #onError = (error: Error): void => {
    this.#failure ??= error;
  };

  // Replacing a silent connection at once would add connections to a server that is only slow.
  readonly #onAbort = (): void => {
    this.#timer = setTimeout(() => {
      this.#terms.onSilence();
      this.end(true);
    }, ABANDONED_MS);
  };
}
