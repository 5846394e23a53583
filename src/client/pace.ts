import type { Hints, Quota } from './hints.js';

/** A call that has had no answer for this long is taken to have reached the server, and holds up no other. */
const PATIENCE_MS = 1000;
const FIRST_BACKOFF_MS = 500;
const MAX_BACKOFF_MS = 30_000;
const MIN_JITTER_MS = 100;
const JITTER_SHARE = 0.1;

/** One call on its way. */
export interface Flight {
  /** 1 for the first call that was sent. */
  readonly number: number;
  readonly sentAt: number;
  /** How many calls the server had surely counted when this one left. */
  readonly countedBefore: number;
}

/**
 * What a server's answers have taught about when to call it. It is handed the time. With nothing to go on, it
 * sends one call and learns from the answer, so a wrong guess costs one refusal and not a burst of them.
 */
export class Pace {
  readonly #flights = new Set<Flight>();
  #sent = 0;
  /** Calls may leave freely until `#sent` reaches this. */
  #ceiling = 0;
  #hasSeenQuota = false;
  // The values of `#sent` when a quota was last read, and when it last ran out. Answers overtake each other,
  // and these tell which of them are old news.
  #readAt = 0;
  #ranOutAt = 0;
  #refusalsInARow = 0;
  #retryAt = 0;
  #resetAt = 0;
  #nextUnitAt = 0;

  /** The time before which the server has said that it will refuse. */
  get retryAt(): number {
    return this.#retryAt;
  }

  /** How long the next call should wait, unless an answer comes first. */
  waitMs(now: number, deadline: number): number {
    this.#stopWaitingForSlowCalls(now);
    // Most limits give units back before their reset, so a call that cannot wait for it tries its luck.
    const dueAt = Math.max(this.#retryAt, this.#resetAt < deadline ? this.#resetAt : this.#nextUnitAt);
    if (dueAt > now) return dueAt - now;
    const [oldest] = this.#flights;
    return this.#sent < this.#ceiling || !oldest ? 0 : oldest.sentAt + PATIENCE_MS - now;
  }

  send(now: number): Flight {
    this.#stopWaitingForSlowCalls(now);
    const flight = { countedBefore: this.#sent - this.#flights.size, number: ++this.#sent, sentAt: now };
    this.#flights.add(flight);
    return flight;
  }

  /** The call ended without a response. */
  lose(flight: Flight): void {
    if (this.#flights.delete(flight)) this.#widen(flight);
  }

  learn(flight: Flight, status: number, { quota, retryAfterMs }: Hints, now: number): void {
    const wasAwaited = this.#flights.delete(flight);
    const isNews = flight.number > this.#ranOutAt;
    if (quota) this.#hasSeenQuota = true;
    if (status === 429 || (status >= 400 && retryAfterMs !== undefined)) {
      if (isNews) this.#refusalsInARow++;
      this.#pause(retryAfterMs ?? ((quota?.remaining === 0 && quota.resetMs) || this.#backoffMs()), now);
      return;
    }
    if (isNews) this.#refusalsInARow = 0;
    if (quota?.remaining === 0) this.#awaitReset(quota, now);
    else if (quota && isNews) this.#allow(flight, quota);
    else if (wasAwaited) this.#widen(flight);
  }

  // Any call that was under way at the same time may have been counted after this one.
  #allow({ number, countedBefore }: Flight, { remaining }: Quota): void {
    const ceiling = countedBefore + 1 + remaining;
    this.#ceiling = number > this.#readAt ? ceiling : Math.max(this.#ceiling, ceiling);
    this.#readAt = this.#sent;
    this.#resetAt = 0;
  }

  #awaitReset({ resetMs, spacingMs }: Quota, now: number): void {
    this.#runOut();
    this.#resetAt = now + resetMs;
    this.#nextUnitAt = now + Math.min(spacingMs, resetMs);
  }

  // The jitter keeps processes that were refused together from coming back together.
  #pause(ms: number, now: number): void {
    this.#runOut();
    const jitterMs = Math.random() * Math.max(MIN_JITTER_MS, Math.min(ms, MAX_BACKOFF_MS) * JITTER_SHARE);
    if (now + ms > this.#retryAt) this.#retryAt = now + ms + jitterMs;
    this.#resetAt = 0;
    this.#nextUnitAt = 0;
  }

  #runOut(): void {
    this.#ceiling = 0;
    this.#ranOutAt = this.#sent;
  }

  #backoffMs(): number {
    return Math.min(FIRST_BACKOFF_MS * 2 ** Math.max(0, this.#refusalsInARow - 1), MAX_BACKOFF_MS);
  }

  /** A server that names no quota gets twice as many calls at once with each round, until it refuses one. */
  #widen({ number }: Flight): void {
    if (!this.#hasSeenQuota && number > this.#ranOutAt) this.#ceiling = Math.max(this.#ceiling, this.#sent) + 2;
  }

  #stopWaitingForSlowCalls(now: number): void {
    for (const flight of this.#flights) {
      if (flight.sentAt + PATIENCE_MS > now) return;
      this.lose(flight);
    }
  }
}
