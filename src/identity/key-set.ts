import type { JSONWebKeySet, JWTVerifyGetKey } from 'jose';
import type { Clock } from '../stores/store.js';
import { RETRY_MS } from './cache.js';
import { fetchJson } from './fetch-json.js';

export const KEY_SET_MAX_AGE_MS = 5 * 60_000;
const MAX_BYTES = 256 * 1024;
/** Less than a token's verification may take, so that the keys in hand can still be tried. */
const TIMEOUT_MS = 1500;

/** An issuer's public keys. Unlike jose's remote set, it keeps them through an outage, and pauses after a failure. */
export class KeySet {
  readonly #url: string;
  readonly #now: Clock;
  #keys: JWTVerifyGetKey | undefined;
  #fetchedAt = -Infinity;
  #latest: Promise<JWTVerifyGetKey> | undefined;
  #nextFetchAt = -Infinity;

  constructor(url: string, now: Clock) {
    this.#url = url;
    this.#now = now;
  }

  /** Gives the keys. Rejects only if no fetch has ever succeeded. */
  async current(): Promise<JWTVerifyGetKey> {
    const keys = this.#keys;
    if (!keys) return this.refreshed();
    return this.#now() < this.#fetchedAt + KEY_SET_MAX_AGE_MS ? keys : this.refreshed().catch(() => keys);
  }

  /** Anyone can send a token that names a new key, so the issuer is asked at most once a second. */
  refreshed(): Promise<JWTVerifyGetKey> {
    if (this.#now() >= this.#nextFetchAt) {
      const isFirst = !this.#latest;
      this.#nextFetchAt = Infinity;
      this.#latest = this.#fetch().finally(() => {
        this.#nextFetchAt = this.#now() + (isFirst && this.#keys ? 0 : RETRY_MS);
      });
    }
    return this.#latest!;
  }

  async #fetch(): Promise<JWTVerifyGetKey> {
    const { createLocalJWKSet } = await import('jose');
    const json = await fetchJson(this.#url, { signal: AbortSignal.timeout(TIMEOUT_MS) }, MAX_BYTES);
    if (json === undefined) throw new Error('it answered with status 404');
    this.#keys = createLocalJWKSet(json as JSONWebKeySet);
    this.#fetchedAt = this.#now();
    return this.#keys;
  }
}
