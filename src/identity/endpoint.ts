import { tokenBucket } from '../algorithms/token-bucket.js';
import { isMapping } from '../common/arguments.js';
import { createLimiter } from '../limiter/limiter.js';
import type { Limiter } from '../limiter/types.js';
import { MemoryBackend } from '../stores/memory/index.js';
import { askerOf, type Question } from './cache.js';
import { fetchJson } from './fetch-json.js';
import type { Identity } from './identity.js';
import type { Lookup } from './lookup.js';
import type { LookupSettings } from './settings.js';

const MAX_ANSWER_BYTES = 64 * 1024;
const MAX_OPEN_CALLS = 32;
const MISSES_FOR_AN_ADDRESS = tokenBucket({ capacity: 100, refill: '20/s' });
/** An address that has used this up is guessing. It fills slowly, so that a steady guesser stays one. */
const SLIPS_FOR_AN_ADDRESS = tokenBucket({ capacity: 3, refill: '3/min' });
/** Half of all, so that they leave room for the first calls of real clients. */
const MISSES_OF_GUESSERS = tokenBucket({ capacity: 200, refill: '100/s' });
const MISSES_IN_ALL = tokenBucket({ capacity: 500, refill: '200/s' });
/** One call may wait for the next turn, so that a real key gets through as soon as a flood stops. */
const NEXT_TURN = { maxQueue: 1, maxWaitMs: 100 };

/** The user's own endpoint. Calls that find a client are free, and the rest are rate limited. */
export class LookupEndpoint implements Lookup {
  readonly maxOpen: number = MAX_OPEN_CALLS;
  readonly #settings: LookupSettings;
  // These budgets are meant for one process, so they avoid `memoryStore()` and its warning about workers.
  readonly #byAddress = createLimiter({ limits: MISSES_FOR_AN_ADDRESS, store: new MemoryBackend({ maxKeys: 10_000 }) });
  readonly #slips = createLimiter({ limits: SLIPS_FOR_AN_ADDRESS, store: new MemoryBackend({ maxKeys: 10_000 }) });
  readonly #ofGuessers = createLimiter({ limits: MISSES_OF_GUESSERS, store: new MemoryBackend({}) });
  readonly #inAll = createLimiter({ limits: MISSES_IN_ALL, store: new MemoryBackend({}) });

  constructor(settings: LookupSettings) {
    this.#settings = settings;
  }

  async ask(question: Question, signal: AbortSignal, isKnown: boolean): Promise<Identity | undefined | 'skipped'> {
    const address = askerOf(question.address);
    const refunds: (() => Promise<unknown>)[] = [];
    for (const [budget, key] of await this.#budgetsFor(address, isKnown)) {
      const decision = await budget.wait(key, NEXT_TURN);
      if (!decision.allowed) return 'skipped';
      refunds.push(() => budget.settle(decision, 0));
    }
    const identity = await this.#post(question.credential, signal);
    if (identity) await Promise.all(refunds.map((refund) => refund()));
    else if (!isKnown) await this.#slips.consume(address);
    return identity;
  }

  async #budgetsFor(address: string, isKnown: boolean): Promise<[budget: Limiter, key: string][]> {
    // Known keys have a budget of their own, so that a flood does not keep a plan from changing.
    if (isKnown) return [[this.#inAll, 'known']];
    const budgets: [Limiter, string][] = [[this.#byAddress, address]];
    if (!(await this.#slips.peek(address)).allowed) budgets.push([this.#ofGuessers, 'all']);
    return [...budgets, [this.#inAll, 'new']];
  }

  async #post(key: string, signal: AbortSignal): Promise<Identity | undefined> {
    const { url, token } = this.#settings;
    const headers = {
      accept: 'application/json',
      'content-type': 'application/json',
      ...(token && { authorization: `Bearer ${token}` }),
    };
    const body = JSON.stringify({ key });
    const answer = await fetchJson(url, { method: 'POST', headers, body, signal }, MAX_ANSWER_BYTES);
    return answer === undefined ? undefined : checked(answer);
  }
}

/** A longer number has lost digits in JSON, and could be another client's. */
export const isName = (value: unknown): value is string | number =>
  (typeof value === 'string' && value !== '') || Number.isSafeInteger(value);

function checked(answer: unknown): Identity {
  if (!isMapping(answer) || !isName(answer.id))
    throw new Error('its answer has no id. Send { "id": "acme" }, or status 404 for an unknown key');
  const { id, tier, region, attrs, limits } = answer;
  for (const [name, value] of Object.entries({ tier, region })) {
    if (value && !isName(value)) throw new Error(`the ${name} in its answer is not text`);
  }
  if (!isMapping(attrs ?? {})) throw new Error('the attrs in its answer are not an object');
  const plain = attrs && Object.fromEntries(Object.entries(attrs).filter(([, value]) => typeof value !== 'object'));
  return { id, tier, region, attrs: plain || undefined, limits } as Identity;
}
