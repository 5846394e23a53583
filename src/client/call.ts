import type { Ending } from '../algorithms/adaptive/controller.js';
import { endingOf, type Reservation } from '../engine/reservation.js';
import { DEFAULT_MAX_QUEUE } from '../engine/waiting/room.js';
import { asProblemJson, titleOf } from '../http/dialects.js';
import { seconds } from '../http/seconds.js';
import { reservationThrough } from '../limiter/settler.js';
import type { Decision } from '../model/decision.js';
import { Problem } from '../request/problem.js';
import { canResend, discard } from './body.js';
import { readHints } from './hints.js';
import type { LimiterCost } from './limiters.js';
import type { SentTry } from './pace.js';
import type { CallQueue } from './queue.js';

export interface CallSettings {
  readonly maxWaitMs: number;
  readonly maxRetries: number;
  readonly send: (request: Request, init: RequestInit) => Promise<Response>;
}

/** Leave to send one try. */
interface Permit {
  readonly attempt: SentTry;
  readonly reservations: readonly Reservation[];
}

/** One call to the paced `fetch`, through all its waits and tries. */
export class PacedCall {
  /** Made at once, as `fetch` does, so that the caller may change or reuse what it passed. */
  readonly request: Request;
  readonly #settings: CallSettings;
  /** What a `Request` may not carry over, such as undici's `dispatcher`. */
  readonly #init: RequestInit;
  readonly #deadline: number;
  readonly #canResend: boolean;

  constructor(settings: CallSettings, input: string | URL | Request, init: RequestInit | undefined) {
    const { body, headers, ...rest } = init ?? {};
    this.request = new Request(input, init);
    this.#settings = settings;
    // The caller's own signal, since a copy stops following it once the request is garbage.
    this.#init = { signal: input instanceof Request ? input.signal : null, ...rest };
    this.#deadline = performance.now() + settings.maxWaitMs;
    this.#canResend = canResend(this.request, init);
  }

  /** The request, for a function that may read its body. */
  get readable(): Request {
    return this.#canResend && this.request.body !== null ? this.request.clone() : this.request;
  }

  async run(queue: CallQueue, key: string, demands: readonly LimiterCost[]): Promise<Response> {
    if (queue.length >= DEFAULT_MAX_QUEUE) return notSent(503, 1000, 'Too many calls are waiting.');
    const { pace } = queue;
    const maxRetries = this.#canResend ? this.#settings.maxRetries : 0;
    const admittedBefore = pace.admitted;
    const refused: SentTry[] = [];
    for (;;) {
      const permit = await this.#awaitPermit(queue, key, demands, refused.length > 0);
      if (permit instanceof Response) return permit;
      const response = await this.#send(queue, permit, maxRetries > 0 ? this.request.clone() : this.request);
      if (!permit.attempt.refusal || maxRetries === 0) return response;
      refused.push(permit.attempt);
      const counted = pace.admitted > admittedBefore ? refused.filter((attempt) => !pace.wasProbe(attempt)) : refused;
      if (counted.length > maxRetries || pace.retryAt > this.#deadline) return response;
      discard(response);
    }
  }

  // The limiters are asked at the head of the queue. Asked on arrival, their reservations would pile up behind a
  // pause and then leave in one burst.
  async #awaitPermit(
    queue: CallQueue,
    key: string,
    demands: readonly LimiterCost[],
    isRetry: boolean,
  ): Promise<Permit | Response> {
    const { signal } = this.request;
    signal.throwIfAborted();
    if (!(await queue.reachHead(isRetry, this.#timeLeft, signal))) return tooLate(queue);
    const reservations: Reservation[] = [];
    try {
      if (!(await this.#awaitServer(queue))) return tooLate(queue);
      if (demands.length > 0) {
        const refusal = await this.#awaitLimiters(queue, key, demands, reservations);
        if (refusal) return refusedBy(refusal);
        if (!(await this.#awaitServer(queue))) return tooLate(queue);
      }
      return { attempt: queue.pace.send(performance.now()), reservations: reservations.splice(0) };
    } finally {
      queue.leaveHead();
      if (reservations.length > 0) await cancelAll(reservations);
    }
  }

  /**
   * Fills `reservations`, or gives the refusal. It waits for one limiter at a time, with nothing taken from the others:
   * a reservation that was kept through a wait would be spent later than it was counted.
   */
  async #awaitLimiters(
    queue: CallQueue,
    key: string,
    demands: readonly LimiterCost[],
    reservations: Reservation[],
  ): Promise<Decision | undefined> {
    const { signal } = this.request;
    let pending = [...demands];
    while (pending.length > 0) {
      const { limiter, cost } = pending[0]!;
      const maxWaitMs = reservations.length === 0 ? this.#timeLeft : 0;
      const decision = await limiter.wait(key, { cost, maxWaitMs, signal });
      if (decision.allowed) {
        reservations.push(reservationThrough(limiter, decision));
        pending.shift();
      } else {
        if (reservations.length === 0 || this.#timeLeft === 0) return decision;
        await cancelAll(reservations.splice(0));
        pending = [{ limiter, cost }, ...demands.filter((other) => other.limiter !== limiter)];
        // Two limiters on one count could otherwise refuse in turn without a pause.
        await queue.sleep(1, signal);
      }
    }
    return undefined;
  }

  /** Resolves to whether the server is ready for another call before the deadline. */
  async #awaitServer(queue: CallQueue): Promise<boolean> {
    for (;;) {
      const waitMs = queue.pace.waitMs(performance.now(), this.#deadline);
      if (waitMs === 0) return true;
      if (this.#timeLeft === 0 || queue.pace.retryAt > this.#deadline) return false;
      await queue.sleep(Math.min(waitMs, this.#timeLeft), this.request.signal);
    }
  }

  async #send(queue: CallQueue, { attempt, reservations }: Permit, request: Request): Promise<Response> {
    const { send } = this.#settings;
    let ending: Ending = 'failed';
    for (const reservation of reservations) reservation.restartTiming();
    try {
      const response = await send(request, this.#init);
      ending = endingOf(response.status);
      queue.pace.learn(attempt, response.status, readHints(response.headers, Date.now()), performance.now());
      return response;
    } catch (error) {
      queue.pace.lose(attempt);
      if (this.#init.signal?.aborted) ending = 'abandoned';
      throw error;
    } finally {
      queue.wakeHead();
      if (reservations.length > 0) await Promise.all(reservations.map((each) => each.release(ending)));
    }
  }

  get #timeLeft(): number {
    return Math.max(0, this.#deadline - performance.now());
  }
}

const cancelAll = (reservations: readonly Reservation[]): Promise<unknown> =>
  Promise.all(reservations.map((each) => each.cancel()));

function tooLate({ pace }: CallQueue): Response {
  const waitMs = Math.max(pace.waitMs(performance.now(), Infinity), 1);
  return notSent(429, waitMs, 'Its turn would not come within maxWaitMs.');
}

function refusedBy({ reason, retryAfterMs }: Decision): Response {
  const status = reason === 'limit' || reason === 'blocked' ? 429 : 503;
  return notSent(status, retryAfterMs, `The limiter did not admit it within maxWaitMs (${reason}).`);
}

function notSent(status: 429 | 503, waitMs: number, why: string): Response {
  const problem = new Problem(status, `The call was held back by pacedFetch. ${why}`, { retryAfterMs: waitMs });
  const { body, type } = asProblemJson(problem);
  const headers = { 'content-type': type, ...(waitMs < Infinity && { 'retry-after': `${seconds(waitMs)}` }) };
  return new Response(body, { status, statusText: titleOf(problem), headers });
}
