import type { PostgresClient, PostgresPool } from './options.js';

/** A pool cannot be told that we no longer want a connection, so requests would pile up in one that is exhausted. */
const MAX_WAITING = 32;
/** Longer than the server waits for a lock. A connection that is still silent after it is dead. */
const GRACE_MS = 1500;

export type TextRow = Record<string, string>;

/** Runs several statements, and gives the rows of each SELECT among them. */
export type Query = (text: string) => Promise<TextRow[][]>;

/** Borrows connections from a pool, and gives each back outside any transaction or not at all. */
export class Connections {
  readonly #pool: PostgresPool;
  /** When each connection was last borrowed. */
  readonly #borrowedAt = new WeakMap<PostgresClient, number>();
  /** When a connection was last found dead, though open. */
  #silenceAt = -Infinity;
  #waiting = 0;

  constructor(pool: PostgresPool) {
    this.#pool = pool;
    // With no listener, an idle connection that the server closes would end the process.
    if (pool.listenerCount('error') === 0) pool.on('error', () => {});
  }

  async use<Result>(signal: AbortSignal, work: (query: Query) => Promise<Result>): Promise<Result> {
    if (this.#waiting >= MAX_WAITING) throw new Error('the pool has no free connection');
    this.#waiting++;
    const loan = await this.#borrow(signal).finally(() => this.#waiting--);
    try {
      if (signal.aborted) loan.end(false);
      signal.throwIfAborted();
      return await work((text) => loan.query(text));
    } catch (error) {
      await loan.query('ROLLBACK').catch(() => loan.end(true));
      throw error;
    } finally {
      loan.end(false);
    }
  }

  // What silenced one connection has probably silenced the idle ones, and to try each would take seconds.
  #borrow(signal: AbortSignal): Promise<Loan> {
    // A callback, so that the loan listens at once. An error may come in the very packet that ends the login.
    return new Promise((resolve, reject) => {
      this.#pool.connect((error, client) => {
        if (error) return reject(error);
        const loan = new Loan(client!, signal, () => (this.#silenceAt = performance.now()));
        const isSuspect = (this.#borrowedAt.get(client!) ?? Infinity) < this.#silenceAt;
        this.#borrowedAt.set(client!, performance.now());
        if (isSuspect) loan.end(true);
        resolve(isSuspect ? this.#borrow(signal) : loan);
      });
    });
  }
}

class Loan {
  readonly #signal: AbortSignal;
  readonly #onSilence: () => void;
  #client: PostgresClient | undefined;
  #failure: Error | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(client: PostgresClient, signal: AbortSignal, onSilence: () => void) {
    this.#client = client;
    this.#onSilence = onSilence;
    this.#signal = signal;
    client.on('error', this.#onError);
    signal.addEventListener('abort', this.#onAbort);
  }

  async query(text: string): Promise<TextRow[][]> {
    // The server's own reason for closing the connection says more than the driver's "not queryable".
    if (this.#failure || !this.#client) throw this.#failure ?? new Error('the connection was given back');
    const results = [await this.#client.query(text)].flat() as { command: string; rows: TextRow[] }[];
    return results.filter(({ command }) => command === 'SELECT').map(({ rows }) => rows);
  }

  end(isBroken: boolean): void {
    clearTimeout(this.#timer);
    this.#signal.removeEventListener('abort', this.#onAbort);
    this.#client?.off('error', this.#onError);
    this.#client?.release(isBroken || this.#failure !== undefined);
    this.#client = undefined;
  }

  readonly #onError = (error: Error): void => {
    this.#failure ??= error;
  };

  // Replacing a silent connection at once would add connections to a server that is only slow.
  readonly #onAbort = (): void => {
    this.#timer = setTimeout(() => {
      this.#onSilence();
      this.end(true);
    }, GRACE_MS);
  };
}
