import { LRUCache } from 'lru-cache';
import type { Meter } from '../algorithms/limit.js';
import { withDeadline } from '../common/deadline.js';
import type { MaybePromise } from '../common/promises.js';
import { addressGrouper, DEFAULT_IPV6_PREFIX } from '../request/address.js';
import type { Clock } from '../stores/store.js';
import type { Identity } from './identity.js';
import { Turns } from './turns.js';

/** The longest that a question waits for its turn, while the source is answering others. */
const MAX_QUEUED_MS = 10_000;
/** A longer credential takes more than one place in the queue. */
const CHARACTERS_PER_PLACE = 4096;
const MAX_FORGOTTEN = 1000;
/** How long a failure stands, so that a source in trouble is not asked on every request. */
export const RETRY_MS = 1000;
/** The longest that a known caller waits for a newer answer. */
const REFRESH_WAIT_MS = 250;

/** A customer's own limits, by the name of their rule. An empty list means unlimited. */
export type OwnLimits = ReadonlyMap<string, readonly Meter[]>;

/** Whom an API key or a token belongs to. */
export interface Owner extends Omit<Identity, 'limits'> {
  readonly id?: string | undefined;
  readonly limits?: OwnLimits | undefined;
  /** The digest of the API key that the request brought, if somebody owns it. */
  readonly keyDigest?: string | undefined;
  /** When a token expires, in epoch milliseconds. */
  readonly expiresAt?: number | undefined;
}

export interface OwnerAnswer {
  /** Undefined if the credential is unknown. */
  readonly owner: Owner | undefined;
  /** Whether nobody could tell, as the source failed and had never answered. */
  readonly isUnchecked?: boolean | undefined;
  /** Why a token is refused. It never holds the token. */
  readonly reason?: string | undefined;
  /** When to ask again. */
  readonly until: number;
}

export interface Question {
  readonly credential: string;
  readonly digest: string;
  readonly address: string | undefined;
}

/** A lookup or a token verifier. */
export interface OwnerSource {
  /** How many questions it takes at once. */
  readonly maxOpen: number;
  /** How long it has for each, once that has its turn. */
  readonly timeoutMs: number;
  /** Gives nothing if it was too busy to ask. */
  ask(question: Question, signal: AbortSignal, isKnown: boolean): Promise<OwnerAnswer | undefined>;
}

export type QuestionResult = 'known' | 'unknown' | 'failed' | 'skipped';

export interface CacheOptions {
  readonly maxKeys: number;
  readonly now: Clock;
  /** The reason for a failure never holds the credential. */
  readonly onResult: (result: QuestionResult, reason?: string) => void;
}

type Answers = LRUCache<string, OwnerAnswer, Question>;

/** Whom a question is held against. */
export const askerOf: (address: string | undefined) => string = addressGrouper(DEFAULT_IPV6_PREFIX);

const UNCHECKED: OwnerAnswer = { owner: undefined, isUnchecked: true, until: 0 };
const EVEN_WHILE_FETCHING = { allowStale: true };

/** Remembers what a source said about credentials, by their digests. While it fails, its last answer stands. */
export class OwnerCache {
  readonly #source: OwnerSource;
  readonly #options: CacheOptions;
  readonly #known: Answers;
  /** A credential starts here, so that a flood of made-up ones cannot push out the real ones. */
  readonly #new: Answers;
  readonly #digestsById: LRUCache<string, string>;
  /** For each client, what `#forgetCalls` was after the latest `forget` of it. */
  readonly #forgotten = new LRUCache<string, number>({ max: MAX_FORGOTTEN });
  readonly #turns: Turns;
  #answeredAt = -Infinity;
  #forgetCalls = 0;

  constructor(source: OwnerSource, options: CacheOptions) {
    const { maxKeys: max } = options;
    const fetchMethod: LRUCache.Fetcher<string, OwnerAnswer, Question> = (_, last, { context }) =>
      this.#ask(context, last);
    this.#source = source;
    this.#options = options;
    this.#turns = new Turns(source.maxOpen);
    this.#known = new LRUCache({ max, fetchMethod, ignoreFetchAbort: true, staleFetchTimeout: REFRESH_WAIT_MS });
    this.#new = new LRUCache({ max: Math.ceil(max / 10), fetchMethod, ignoreFetchAbort: true });
    this.#digestsById = new LRUCache({ max });
  }

  /** Takes over what another has heard. Each answer is asked for again when it is next used, and stands until then. */
  inherit(earlier: OwnerCache, adapt: (owner: Owner) => Owner): void {
    // The list of keys leaves out those that are being asked about.
    for (const digest of [...earlier.#known.rkeys(), ...earlier.#digestsById.rvalues()] as string[]) {
      const owner = earlier.withDigest(digest);
      if (!owner || this.#known.has(digest)) continue;
      this.#known.set(digest, { owner: adapt(owner), until: 0 });
      if (owner.id !== undefined) this.#digestsById.set(owner.id, digest);
    }
  }

  /** Gives the cached answer, or asks the source. It never rejects. */
  answerTo(question: Question): MaybePromise<OwnerAnswer> {
    const { digest } = question;
    const known = this.#known.get(digest, EVEN_WHILE_FETCHING);
    const last = known ?? this.#new.get(digest);
    if (last && this.#options.now() < last.until) return last;
    return (known ? this.#known : this.#new).forceFetch(digest, { context: question, forceRefresh: true });
  }

  /** A credential's owner by the last answer, however old. */
  withDigest(digest: string): Owner | undefined {
    return this.#known.peek(digest, EVEN_WHILE_FETCHING)?.owner;
  }

  /** A client by the last answer about any of its credentials. */
  withId(id: string): Owner | undefined {
    const owner = this.withDigest(this.#digestsById.get(id) ?? '');
    return owner?.id === id ? owner : undefined;
  }

  /** Gives the number of the client's answers that it dropped. Unknown credentials go too: one may now be theirs. */
  forget(id: string): number {
    const digests: string[] = [];
    this.#known.forEach(({ owner }, digest) => void (owner?.id === id && digests.push(digest)));
    for (const digest of digests) this.#known.delete(digest);
    this.#new.clear();
    this.#forgotten.set(id, ++this.#forgetCalls);
    return digests.length;
  }

  async #ask(question: Question, last: OwnerAnswer | undefined): Promise<OwnerAnswer> {
    const { now, onResult } = this.#options;
    const forgetCallsBefore = this.#forgetCalls;
    let answer: OwnerAnswer | undefined;
    try {
      answer = await this.#askInTurn(question, last?.owner !== undefined);
    } catch (cause) {
      onResult('failed', String((cause as Error)?.message ?? cause).replaceAll(question.credential, '…'));
      return { ...(last ?? UNCHECKED), until: now() + RETRY_MS };
    }
    onResult(answer ? (answer.owner ? 'known' : 'unknown') : 'skipped', answer?.reason);
    if (!answer) return last ?? UNCHECKED;
    // `forget` was called for this client while the source was being asked, so the answer may be old and is not kept.
    if ((this.#forgotten.get(answer.owner?.id ?? '') ?? 0) > forgetCallsBefore) return { ...answer, until: 0 };
    const { digest } = question;
    if (answer.owner && !this.#known.peek(digest, EVEN_WHILE_FETCHING)) {
      this.#known.set(digest, answer);
      this.#new.delete(digest);
    }
    if (answer.owner?.id !== undefined) this.#digestsById.set(answer.owner.id, digest);
    return answer;
  }

  #askInTurn(question: Question, isKnown: boolean): Promise<OwnerAnswer | undefined> {
    const source = this.#source;
    const queuedAt = performance.now();
    const ask = async (): Promise<OwnerAnswer | undefined> => {
      // A queue is worth standing in only while it moves.
      const giveUpAt = Math.min(queuedAt + MAX_QUEUED_MS, Math.max(queuedAt, this.#answeredAt) + source.timeoutMs);
      if (performance.now() >= giveUpAt) return undefined;
      const answer = await withDeadline(source.timeoutMs, (signal) => source.ask(question, signal, isKnown), 'answer');
      if (answer) this.#answeredAt = performance.now();
      return answer;
    };
    const places = 1 + Math.floor(question.credential.length / CHARACTERS_PER_PLACE);
    return this.#turns.run(askerOf(question.address), ask, places);
  }
}
