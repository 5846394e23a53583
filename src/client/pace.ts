import { type Hints, type Quota, tightest } from './hints.js';
import { TokenEstimate } from './tokens.js';

/** A call that has had no answer for this long is taken to have reached the server, and holds up no other. */
const PATIENCE_MS = 1000;
const FIRST_BACKOFF_MS = 500;
const MAX_BACKOFF_MS = 30_000;
const MIN_JITTER_MS = 100;
const JITTER_FRACTION = 0.1;

/** The tries that were sent between two pauses. */
interface Burst {
  /** The highest number among those that the server admitted. 0 if it admitted none. */
  lastAdmitted: number;
}

/** One try of a call. */
export interface SentTry {
  /** 1 for the first call that was sent. */
  readonly number: number;
  readonly sentAt: number;
  /** How many calls the server had surely counted when this one left. */
  readonly countedBefore: number;
  readonly burst: Burst;
  /** Set once the server has refused it for its rate. */
  refusal?: { readonly namesWait: boolean };
}

/**
 * What a server's answers have taught about when to call it. Each method is handed the time. With nothing to go on, it
 * sends one call and learns from the answer, so a wrong guess costs one refusal and not a burst of them.
 */
export class Pace {
  readonly #inFlight = new Set<SentTry>();
  readonly #tokens = new Map<string, TokenEstimate>();
  #burst: Burst = { lastAdmitted: 0 };
  #sent = 0;
  #admitted = 0;
  /** Calls may leave freely until `#sent` reaches this. */
  #ceiling = 0;
  #hasSeenQuota = false;
  // The values of `#sent` when a quota was last read, and when it last ran out. Answers overtake each other,
  // and these tell which of them are out of date.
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

  /** How many calls the server has let through. */
  get admitted(): number {
    return this.#admitted;
  }

  /**
   * Whether this refusal was the price of finding a limit that the server does not name: the try went past the end
   * of what its burst was allowed, or it was a guess at when the pause ends. If a later try got in, it was neither.
   */
  wasProbe({ number, burst: { lastAdmitted }, refusal }: SentTry): boolean {
    return !this.#hasSeenQuota && lastAdmitted < number && (lastAdmitted > 0 || !refusal?.namesWait);
  }

  /** How long the next call should wait, unless an answer comes first. */
  waitMs(now: number, deadline: number): number {
    this.#stopWaitingForSlowCalls(now);
    // Most limits give units back before their reset, so a call that cannot wait for it is tried before it.
    const dueAt = Math.max(this.#retryAt, this.#resetAt < deadline ? this.#resetAt : this.#nextUnitAt);
    if (dueAt > now) return dueAt - now;
    const [oldest] = this.#inFlight;
    return this.#sent < this.#ceiling || !oldest ? 0 : oldest.sentAt + PATIENCE_MS - now;
  }

  send(now: number): SentTry {
    this.#stopWaitingForSlowCalls(now);
    const countedBefore = this.#sent - this.#inFlight.size;
    const attempt = { countedBefore, number: ++this.#sent, sentAt: now, burst: this.#burst };
    this.#inFlight.add(attempt);
    return attempt;
  }

  /** The call ended without a response. */
  lose(attempt: SentTry): void {
    if (this.#inFlight.delete(attempt)) this.#widen(attempt);
  }

  learn(attempt: SentTry, status: number, hints: Hints, now: number): void {
    const { retryAfterMs } = hints;
    const namesWait = retryAfterMs !== undefined;
    // GitHub refuses with 403.
    const isRefusal = status === 429 || (status === 403 && (namesWait || hints.quota?.remaining === 0));
    if (isRefusal) attempt.refusal = { namesWait };
    const quota = this.#quotaOfCalls(attempt, hints);
    const wasAwaited = this.#inFlight.delete(attempt);
    const isCurrent = attempt.number > this.#ranOutAt;
    if (quota) this.#hasSeenQuota = true;
    if (isRefusal || (status >= 400 && namesWait)) {
      if (isCurrent) this.#refusalsInARow++;
      this.#pause(retryAfterMs ?? ((quota?.remaining === 0 && quota.resetMs) || this.#backoffMs()), now);
      return;
    }
    this.#admitted++;
    attempt.burst.lastAdmitted = Math.max(attempt.burst.lastAdmitted, attempt.number);
    if (isCurrent) this.#refusalsInARow = 0;
    if (quota?.remaining === 0) this.#awaitReset(quota, now);
    else if (quota && isCurrent) this.#allow(attempt, quota);
    else if (wasAwaited) this.#widen(attempt);
  }

  #quotaOfCalls({ number, refusal }: SentTry, { quota, tokens }: Hints): Quota | undefined {
    const quotas = tokens.map((own) => {
      const estimate = this.#tokens.get(own.name) ?? new TokenEstimate();
      this.#tokens.set(own.name, estimate);
      return estimate.callsLeft(own, number, refusal !== undefined);
    });
    return tightest(quota ? [quota, ...quotas] : quotas);
  }

  // Any call that was under way at the same time may have been counted after this one.
  #allow({ number, countedBefore }: SentTry, { remaining }: Quota): void {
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
    const jitterMs = Math.random() * Math.max(MIN_JITTER_MS, Math.min(ms, MAX_BACKOFF_MS) * JITTER_FRACTION);
    if (now + ms > this.#retryAt) this.#retryAt = now + ms + jitterMs;
    this.#resetAt = 0;
    this.#nextUnitAt = 0;
  }

  #runOut(): void {
    this.#ceiling = 0;
    this.#ranOutAt = this.#sent;
    this.#burst = { lastAdmitted: 0 };
  }

  #backoffMs(): number {
    return Math.min(FIRST_BACKOFF_MS * 2 ** Math.max(0, this.#refusalsInARow - 1), MAX_BACKOFF_MS);
  }

  /** A server that names no quota gets twice as many calls at once with each round, until it refuses one. */
  #widen({ number }: SentTry): void {
    if (!this.#hasSeenQuota && number > this.#ranOutAt) this.#ceiling = Math.max(this.#ceiling, this.#sent) + 2;
  }

  #stopWaitingForSlowCalls(now: number): void {
    for (const attempt of this.#inFlight) {
      if (attempt.sentAt + PATIENCE_MS > now) return;
      this.lose(attempt);
    }
  }
}
