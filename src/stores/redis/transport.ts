import { setTimeout as pause } from 'node:timers/promises';
import type { Batch, Call, Transport } from '../remote/batch.js';
import type { Health } from '../remote/health.js';
import type { Link, ScriptCommand } from './link.js';
import { GUARDED_SCRIPT, GUARDED_SCRIPT_SHA, Permit } from './permit.js';
import { answerCalls } from './reply.js';
import { hasEntries, RequestWriter } from './request.js';

/** What a log costs Redis, as a multiple of what a counter does. */
const LOG_WORK = 4;
const NUMBERS_PER_WORK = 16;

const RETRY_AFTER_MS = 10;
/** Redis's own word for the error. ioredis puts its own before it when it gives up following a slot. */
const ERROR_CODE = /^(Too many Cluster redirections\. Last error: \w+: )?([A-Z]+) /;

/** Sends each batch as one script call. */
export class RedisTransport implements Transport {
  // Small enough that Redis is held only briefly, and that Node and Redis work on different batches at once.
  readonly maxBatchWork = 96;
  readonly maxBatchesInFlight: number;
  readonly waitsToFill: boolean;
  readonly #link: Link;
  readonly #prefix: string;
  readonly #health: Health;
  /** How far Redis's clock is ahead of ours. Calendars are worked out here, for its time. */
  #skewMs = 0;

  constructor(link: Link, prefix: string, health: Health, laneCount: number) {
    // Lanes share servers, so the more lanes there are, the fewer batches each may have in flight.
    this.maxBatchesInFlight = Math.max(2, Math.min(10, Math.floor(48 / laneCount)));
    this.waitsToFill = laneCount > 1;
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

  connect(): void {
    this.#link.connect();
  }

  reconnect(): void {
    this.#link.reconnect();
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

  send(batch: Batch): Promise<void> {
    return this.#run(batch, batch.calls, 'evalsha');
  }

  async #run(batch: Batch, calls: readonly Call[], command: ScriptCommand): Promise<void> {
    const { time } = batch;
    const permit = new Permit();
    batch.withdrawable.add(permit);
    const writer = new RequestWriter(this.#prefix, time ?? Date.now() + this.#skewMs);
    for (const call of calls) writer.add(call);
    const script = command === 'eval' ? GUARDED_SCRIPT : GUARDED_SCRIPT_SHA;
    let reply: Buffer[];
    try {
      reply = await this.#link.evaluate(command, script, writer.finish(time), permit);
    } catch (error) {
      // The error may be that of the client's own second try, after a first that ran.
      if (permit.isWithdrawn) throw error;
      // A client whose own timeout ran out may still send the command.
      permit.withdraw();
      batch.withdrawable.delete(permit);
      return this.#runAgain(batch, calls, error as Error);
    }
    const [figures, problem] = reply;
    const decidedAt = answerCalls(writer, figures!, () => this.#health.loneFailure(problem));
    if (time === undefined) this.#skewMs = decidedAt - Date.now();
  }

  /** Only after an error by which Redis says that nothing ran. */
  async #runAgain(batch: Batch, calls: readonly Call[], error: Error): Promise<void> {
    const [, wasRedirected, code] = ERROR_CODE.exec(error.message) ?? [];
    if (code === 'NOSCRIPT') return this.#resend(batch, calls, 'eval');
    const isMoving = code === 'TRYAGAIN' || (wasRedirected && (code === 'ASK' || code === 'MOVED'));
    if (!isMoving && (code === 'MOVED' || code === 'CROSSSLOT')) {
      throw new Error(`${error.message}. If this is a Cluster, connect to it as one.`);
    }
    if (!isMoving && code !== 'LOADING') throw error;

    // While a slot moves, a call's own keys are mostly on one node, even when the batch's are not.
    if (isMoving && calls.length > 1) {
      await Promise.all(calls.map((call) => this.#resend(batch, [call], 'evalsha')));
    } else if (isMoving && 2 * batch.waitedMs >= batch.shortestTimeoutMs) {
      // Giving up before the deadline keeps this call from counting as an outage of the whole slot.
      calls[0]!.answer(this.#health.loneFailure("the call's keys are being moved to another node"));
    } else {
      await pause(RETRY_AFTER_MS);
      await this.#resend(batch, calls, 'evalsha');
    }
  }

  async #resend(batch: Batch, calls: readonly Call[], command: ScriptCommand): Promise<void> {
    const waiting = calls.filter((call) => !call.isAnswered);
    if (waiting.length === 0) return;
    if (this.state !== 'ready') throw this.lastError ?? new Error('not connected');
    await this.#run(batch, waiting, command);
  }
}
