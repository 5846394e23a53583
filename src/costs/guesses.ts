import { BoundedMap } from '../common/bounded-map.js';

/** So many calls make a record. */
const MIN_CALLS = 10;
const HEADROOM = 2;
/** With each call, so that a peak halves in 34 calls. */
const FADING = 0.98;
const MIN_TOKENS = 256;
const MAX_RECORDS = 100_000;

/** Something that a request does not bound. */
export interface Guess {
  readonly tokens: number;
  /** Takes what the call turned out to use. */
  learn(tokens: number): void;
}

/** What each client's calls of each kind have lately used, in this process. */
export class Guesses {
  /** A peak is a share of the generous guess, so that a call with ten images is guessed from calls with one. */
  readonly #records = new BoundedMap<string, { calls: number; peak: number }>(MAX_RECORDS);

  /** `generous` is the guess for a client with no record of this kind of call. */
  for(kind: string, generous: number): Guess {
    const { calls = 0, peak = 0 } = this.#records.get(kind) ?? {};
    const followed = Math.max(HEADROOM * peak * generous, Math.min(MIN_TOKENS, generous));
    return {
      tokens: Math.round(calls < MIN_CALLS ? Math.max(followed, generous) : followed),
      learn: (tokens) => {
        const record = this.#records.getOrMake(kind, () => ({ calls: 0, peak: 0 }));
        record.calls++;
        record.peak = Math.max(record.peak * FADING, tokens / generous);
      },
    };
  }
}
