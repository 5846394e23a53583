import type { StopSignal } from '../records/aborter.js';
import type { Progress } from '../records/transaction.js';
import { hasPausedSince, noteUse } from '../remote/pauses.js';
import { withRemedy } from './errors.js';
import { Loan } from './loan.js';
import type { PostgresClient, PostgresPool } from './options.js';

/** A pool cannot be told that we no longer want a connection, so requests would pile up in one that is exhausted. */
const MAX_WAITING = 32;
/** A new connection, with its handshakes, may take longer than a call. */
const CONNECTING_MS = 1000;

/** Borrows connections from a pool, and gives each back outside any transaction or not at all. */
export class Connections {
  readonly #pool: PostgresPool;
  readonly #onLoss: () => void;
  readonly #lastLoans = new WeakMap<PostgresClient, { usedAt: number; generation: number }>();
  /** Goes up when a connection is found dead or on a standby. The idle ones probably are too, so they are dropped. */
  #generation = 0;
  /** Calls wait for new connections until then. Only a reply earns another such wait, so an outage costs one. */
  #connectBy: number | undefined;
  #waiting = 0;

  constructor(pool: PostgresPool, onLoss: () => void) {
    this.#pool = pool;
    this.#onLoss = onLoss;
    // With no listener, an idle connection that the server closes would end the process.
    if (pool.listenerCount('error') === 0) pool.on('error', () => {});
    pool.on('error', onLoss);
  }

  close(): void {
    this.#pool.off?.('error', this.#onLoss);
  }

  /** If the connection turns out to be stale, `work` gets one more try on a new one. */
  async use<Result>(
    signal: StopSignal,
    progress: Progress | undefined,
    work: (loan: Loan) => Promise<Result>,
  ): Promise<Result> {
    for (let isLastTry = false; ; isLastTry = true) {
      if (this.#waiting >= MAX_WAITING) throw new Error('the pool has no free connection');
      const loan = await this.#borrow(signal, progress, isLastTry);
      try {
        if (signal.aborted) loan.end(false);
        signal.throwIfAborted();
        return await work(loan);
      } catch (error) {
        const { isStale } = loan;
        if (loan.hasFailed) this.#dropIdle();
        else await loan.query('ROLLBACK').catch(() => loan.end(true));
        if (!isStale || isLastTry || signal.aborted) throw error;
      } finally {
        loan.end(false);
      }
    }
  }

  #borrow(signal: StopSignal, progress: Progress | undefined, isLastTry: boolean): Promise<Loan> {
    const { idleCount = 0, waitingCount = 0 } = this.#pool;
    const hasIdle = idleCount > waitingCount;
    if (!hasIdle && progress) {
      this.#connectBy ??= performance.now() + CONNECTING_MS;
      const graceMs = this.#connectBy - performance.now();
      if (graceMs > 0) progress.restartDeadlines(graceMs);
    }
    // A callback, so that the loan listens at once. An error may come in the very packet that ends the login.
    return new Promise((resolve, reject) => {
      this.#waiting++;
      this.#pool.connect((error, client) => {
        this.#waiting--;
        if (error) return reject(withRemedy(error));
        // An idle connection that we have never had is one that the pool's owner left.
        const last = this.#lastLoans.get(client!);
        const isSuspect = last ? last.generation < this.#generation : hasIdle && isLastTry;
        const isInDoubt = last ? hasPausedSince(last.usedAt) : hasIdle;
        const loan = new Loan(client!, {
          signal,
          progress,
          isInDoubt,
          onReply: this.#onReply,
          onSilence: this.#dropIdle,
        });
        this.#lastLoans.set(client!, { usedAt: noteUse(), generation: this.#generation });
        if (isSuspect) loan.end(true);
        resolve(isSuspect ? this.#borrow(signal, progress, isLastTry) : loan);
      });
    });
  }

  readonly #onReply = (): void => {
    this.#connectBy = undefined;
  };

  readonly #dropIdle = (): void => {
    this.#generation++;
    this.#onLoss();
  };
}
