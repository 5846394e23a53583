import { setTimeout as pause } from 'node:timers/promises';
import type { Batch, Call, Transport } from '../remote/batch.js';
import type { Health } from '../remote/health.js';
import { answerCalls, hasEntries, RequestWriter } from './codec.js';
import type { Link, ScriptCommand } from './link.js';
import { GUARDED_SCRIPT, GUARDED_SCRIPT_SHA, Permit } from './permit.js';

/** What a log costs Redis, as a multiple of what a counter does. */
const LOG_WORK = 4;
const NUMBERS_PER_WORK = 16;

const RETRY_AFTER_MS = 10;
/** A slot is moving, and the keys are not all on one node. ioredis may put words of its own first. */
const SLOT_IS_MOVING = /(^|: )(TRYAGAIN|ASK) /;
const WRONG_NODE = /^(MOVED|CROSSSLOT) /;

/** Sends each batch as one script call. */
export class RedisTransport implements Transport {
  // Small enough that Redis is held only briefly, and that Node and Redis work on different batches at once.
  readonly maxBatchWork = 64;
  readonly maxBatchesInFlight: number;
  readonly #link: Link;
  readonly #prefix: string;
  readonly #health: Health;
  /** How far Redis's clock is ahead of ours. Calendars are worked out here, for its time. */
  #skewMs = 0;

  constructor(link: Link, prefix: string, health: Health, maxBatchesInFlight: number) {
    this.maxBatchesInFlight = maxBatchesInFlight;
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
      // A client whose own timeout ran out may still send the command.
      permit.withdraw();
      batch.withdrawable.delete(permit);
      return this.#runAgain(batch, calls, error as Error);
    }
    const [figures, problem] = reply;
    const decidedAt = answerCalls(calls, figures!, () => this.#health.loneFailure(problem));
    if (time === undefined) this.#skewMs = decidedAt - Date.now();
  }

  /** Only after an error by which Redis says that nothing ran. */
  async #runAgain(batch: Batch, calls: readonly Call[], error: Error): Promise<void> {
    const { message } = error;
    if (message.startsWith('NOSCRIPT')) return this.#resend(batch, calls, 'eval');
    if (WRONG_NODE.test(message)) throw new Error(`${message}. If this is a Cluster, connect to it as one.`);
    const isMoving = SLOT_IS_MOVING.test(message);
    if (!isMoving && !message.startsWith('LOADING')) throw error;

    // A call's own keys are mostly on one node, even when the batch's are not.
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
