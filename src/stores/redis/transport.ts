import type { StoreError } from '../command.js';
import type { Batch, Call, Transport } from '../remote/batch.js';
import type { Health } from '../remote/health.js';
import { answerCalls, hasEntries, RequestWriter } from './codec.js';
import type { Link } from './link.js';
import { SCRIPT, SCRIPT_SHA } from './script.js';

/** What a log costs Redis, as a multiple of what a counter does. */
const LOG_WORK = 4;
const NUMBERS_PER_WORK = 16;

/** Sends each batch as one script call. */
export class RedisTransport implements Transport {
  // Small enough that Redis is held only briefly, and that Node and Redis work on different batches at once.
  readonly maxBatchWork = 64;
  readonly maxBatchesInFlight = 16;
  readonly #link: Link;
  readonly #prefix: string;
  readonly #health: Health;
  /** How far Redis's clock is ahead of ours. Calendars are worked out here, for its time. */
  #skewMs = 0;

  constructor(link: Link, prefix: string, health: Health) {
    this.#link = link;
    this.#prefix = prefix;
    this.#health = health;
  }

  get state(): Transport['state'] {
    return this.#link.state;
  }

  get lastError(): Error | undefined {
    return this.#link.lastError;
  }

  recover(): void {
    this.#link.recover();
  }

  workOf({ charges }: Call): number {
    let work = 0;
    for (const { policy } of charges) {
      for (const limit of policy.limits) {
        work += hasEntries(limit) ? LOG_WORK : Math.ceil(limit.maxStateLength / NUMBERS_PER_WORK);
      }
    }
    return work || 1;
  }

  async send({ calls, time }: Batch): Promise<void> {
    const writer = new RequestWriter(this.#prefix, time ?? Date.now() + this.#skewMs);
    for (const call of calls) writer.add(call);
    const request = writer.finish(time);
    let reply: Buffer[];
    try {
      reply = await this.#link.evaluate('evalsha', SCRIPT_SHA, request);
    } catch (error) {
      // Nothing ran, so this is the one error after which a batch may be sent again.
      const isScriptMissing = error instanceof Error && error.message.startsWith('NOSCRIPT');
      if (!isScriptMissing || calls.some((call) => call.isAnswered)) throw error;
      reply = await this.#link.evaluate('eval', SCRIPT, request);
    }
    const [figures, problem] = reply;
    const decidedAt = answerCalls(calls, figures!, () => this.#callFailed(String(problem)));
    if (time === undefined) this.#skewMs = decidedAt - Date.now();
  }

  #callFailed(problem: string): StoreError {
    const error = this.#health.failure(problem);
    this.#health.callFailed(error);
    return error;
  }
}
