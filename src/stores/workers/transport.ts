import { inBackground } from '../../common/timers.js';
import type { CallBatch, Link, Transport } from '../remote/batch.js';
import type { Health } from '../remote/health.js';
import { WriteFailure } from './line-file.js';
import { LeftBehind, SharedLog, type SharedLogOptions } from './shared-log.js';

/** An idle worker reads the log this often, so that its next call has little to catch up on. */
const FOLLOW_EVERY_MS = 250;

/** Decides each batch in the app's log, and opens the log again whenever its place there is lost. */
export class LogTransport implements Transport {
  readonly link: Link = { state: 'ready', lastError: undefined, connect() {}, reconnect() {} };
  readonly maxBatchWork = 256;
  readonly maxBatchesInFlight = 16;
  readonly #options: SharedLogOptions;
  readonly #health: Health;
  #log: SharedLog | undefined;
  #follower: ReturnType<typeof setInterval> | undefined;

  constructor(options: SharedLogOptions, health: Health) {
    this.#options = options;
    this.#health = health;
  }

  /** Changes whenever the log is opened. */
  get runId(): string | undefined {
    return this.#log?.id;
  }

  workOf(): number {
    return 1;
  }

  async send({ calls, time }: CallBatch): Promise<void> {
    const outcomes = this.use((log) => log.decide(calls, time ?? Date.now()));
    for (let i = 0; i < calls.length; i++) calls[i]!.answer(outcomes[i]!);
  }

  use<Result>(act: (log: SharedLog) => Result): Result {
    for (;;) {
      this.#follower ??= inBackground(setInterval(() => this.follow(), FOLLOW_EVERY_MS));
      this.#log ??= new SharedLog(this.#options);
      try {
        return act(this.#log);
      } catch (error) {
        if (error instanceof WriteFailure) throw error;
        this.#drop();
        if (!(error instanceof LeftBehind)) throw error;
      }
    }
  }

  follow(): void {
    try {
      this.use((log) => {
        log.catchUp();
        if (log.isDeleted) throw new LeftBehind();
        log.touch();
      });
    } catch {
      // The next call meets the same failure, and reports it.
    }
  }

  close(): void {
    clearInterval(this.#follower);
    this.#log?.close();
    this.#log = undefined;
  }

  // The folder may have been removed. The engine finds out, and then puts back what this worker remembers.
  #drop(): void {
    this.#log?.close();
    this.#log = undefined;
    this.#health.observers.interrupted();
  }
}
