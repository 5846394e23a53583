import type { Meter } from '../../algorithms/limit.js';
import type { Policy } from '../../model/policy.js';
import type { Call, CallBatch, Transport } from '../remote/batch.js';
import type { Health } from '../remote/health.js';
import { hasEntries, hasShortForm } from './encoded-policy.js';
import { Journal } from './journal.js';
import type { RedisLink, ScriptCommand } from './link.js';
import { answerCalls } from './reply.js';
import { RequestWriter } from './request.js';
import { SCRIPT, SCRIPT_SHA } from './script.js';

/** What a log costs Redis, as a multiple of what a counter does. */
const LOG_WORK = 4;
const NUMBERS_PER_WORK = 16;

const RETRY_AFTER_MS = 10;
/** Redis's own word for the error. ioredis puts its own before it when it gives up following a slot. */
const ERROR_CODE = /^(Too many Cluster redirections\. Last error: \w+: )?([A-Z]+) /;

const NOTHING_RAN = ['NOSCRIPT', 'TRYAGAIN', 'ASK', 'MOVED', 'CROSSSLOT', 'LOADING', 'CLUSTERDOWN'];

const workOfLimit = (limit: Meter): number =>
  hasEntries(limit) ? LOG_WORK : hasShortForm(limit) ? 1 : Math.ceil(limit.maxStateLength / NUMBERS_PER_WORK);
const workUnder = ({ limits }: Policy): number => limits.reduce((sum, limit) => sum + workOfLimit(limit), 0) || 1;

/** Sends each batch as one script call. */
export class RedisTransport implements Transport {
  // Small enough that Redis is held only briefly, and that Node and Redis work on different batches at once.
  readonly maxBatchWork = 96;
  readonly waitsToFill: boolean;
  readonly isPipelined = true;
  readonly #window: number;
  readonly link: RedisLink;
  readonly #prefix: string;
  readonly #health: Health;
  readonly #journal: Journal;
  /** How far Redis's clock is ahead of ours. Calendars are worked out here, for its time. */
  #skewMs = 0;
  /** A server that we have just reached may lack the script, and batches that are sent again can lose their turn. */
  #hasSentScript = false;
  /** The batches that have met a slot on the move. */
  readonly #moving = new WeakSet<CallBatch>();
  /** The batches that are being sent again with the script. */
  readonly #reloading = new Set<CallBatch>();
  #weighed: { policy?: Policy; work: number } = { work: 0 };

  constructor(link: RedisLink, prefix: string, health: Health, laneCount: number) {
    // Lanes have servers in common, so the more lanes there are, the fewer batches each may have in flight.
    this.#window = Math.max(2, Math.min(10, Math.floor(48 / laneCount)));
    this.waitsToFill = laneCount > 1;
    this.link = link;
    this.#prefix = prefix;
    this.#health = health;
    this.#journal = new Journal(link, prefix);
  }

  get maxBatchesInFlight(): number {
    return this.#reloading.size > 0 ? 0 : this.#window;
  }

  noteDisconnection(): void {
    this.#hasSentScript = false;
  }

  workOf({ charges }: Call): number {
    let work = 0;
    for (let i = 0; i < charges.length; i++) {
      const { policy } = charges[i]!;
      if (policy !== this.#weighed.policy) this.#weighed = { policy, work: workUnder(policy) };
      work += this.#weighed.work;
    }
    return work;
  }

  send(batch: CallBatch): Promise<void> {
    if (this.#hasSentScript || batch.isProbe) return this.#run(batch, batch.calls, 'evalsha');
    this.#hasSentScript = true;
    return this.#run(batch, batch.calls, 'eval');
  }

  async #run(batch: CallBatch, calls: readonly Call[], command: ScriptCommand): Promise<void> {
    const { time } = batch;
    const sentAt = time ?? Date.now();
    const writer = new RequestWriter(calls, this.#prefix, time ?? sentAt + this.#skewMs);
    // The entry's key could be on the other side of a move from the call's.
    const entry = this.#moving.has(batch)
      ? this.#journal.skip(writer.recordKeys[0]!, sentAt + this.#skewMs)
      : this.#journal.open();
    const request = writer.finish(time, entry);
    entry.request = writer;
    for (let i = 0; i < calls.length; i++) calls[i]!.witness = entry;
    batch.withdrawable.push(request);
    let reply: Uint8Array;
    try {
      reply = await this.link.evaluate(command, command === 'eval' ? SCRIPT : SCRIPT_SHA, request);
    } catch (error) {
      // The error may be that of the client's own second try, after a first that ran.
      if (request.isWithdrawn) throw error;
      // A client whose own timeout ran out may still send the command.
      request.withdraw();
      batch.withdrawable.splice(batch.withdrawable.indexOf(request), 1);
      return this.#runAgain(batch, calls, error as Error);
    }
    const decidedAt = answerCalls(writer, reply, this.#health);
    this.#journal.close(entry);
    if (time === undefined) this.#skewMs = decidedAt - sentAt;
  }

  /** Only after an error by which Redis says that nothing ran. */
  async #runAgain(batch: CallBatch, calls: readonly Call[], error: Error): Promise<void> {
    const [, wasRedirected, code] = ERROR_CODE.exec(error.message) ?? [];
    if (code !== undefined && NOTHING_RAN.includes(code)) for (const call of calls) call.witness = undefined;
    if (code === 'NOSCRIPT') return this.#resendWithScript(batch, calls);
    // Redis says this in place of NOAUTH to any command but a very short one.
    if (error.message.includes('Protocol error: unauthenticated')) throw new Error('NOAUTH Redis needs a password.');
    const isMoving = code === 'TRYAGAIN' || (wasRedirected && (code === 'ASK' || code === 'MOVED'));
    if (!isMoving && (code === 'MOVED' || code === 'CROSSSLOT')) {
      const hosted = code === 'CROSSSLOT' ? ' If it shards behind one address, set `shards: 16` in every process.' : '';
      throw new Error(`${error.message}. If this is a Cluster, connect to it as one.${hosted}`);
    }
    if (!isMoving && code !== 'LOADING') throw error;

    if (isMoving && !this.#moving.has(batch)) {
      this.#moving.add(batch);
      if (calls.length === 1) return this.#resend(batch, calls, 'evalsha');
    }
    // While a slot moves, a call's own keys are mostly on one node, even when the batch's are not.
    if (isMoving && calls.length > 1) {
      await Promise.all(calls.map((call) => this.#resend(batch, [call], 'evalsha')));
    } else if (isMoving && 2 * batch.waitedMs >= batch.shortestTimeoutMs) {
      // Giving up before the deadline keeps this call from counting as an outage of the whole slot.
      calls[0]!.answer(this.#health.callFailure("the call's keys are being moved to another node"));
    } else {
      await new Promise((resolve) => setTimeout(resolve, RETRY_AFTER_MS));
      await this.#resend(batch, calls, 'evalsha');
    }
  }

  // Batches that were sent after this one get the same error first, so they too are sent again before any new one.
  async #resendWithScript(batch: CallBatch, calls: readonly Call[]): Promise<void> {
    const stopHolding = (): void => void this.#reloading.delete(batch);
    this.#reloading.add(batch);
    // A client that loses its connection may never settle the command.
    batch.withdrawable.push({ withdraw: stopHolding });
    await this.#resend(batch, calls, 'eval').finally(stopHolding);
  }

  async #resend(batch: CallBatch, calls: readonly Call[], command: ScriptCommand): Promise<void> {
    const waiting = calls.filter((call) => !call.isAnswered);
    if (waiting.length === 0) return;
    if (this.link.state !== 'ready') throw this.link.lastError ?? new Error('not connected');
    await this.#run(batch, waiting, command);
  }
}
