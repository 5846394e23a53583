import { setTimeout as pause } from 'node:timers/promises';
import type { JSONWebKeySet, JWTVerifyGetKey } from 'jose';
import type { Clock } from '../stores/store.js';
import { RETRY_MS } from './cache.js';
import { fetchJson } from './fetch-json.js';

export const KEY_SET_MAX_AGE_MS = 5 * 60_000;
const MAX_BYTES = 256 * 1024;
/** Longer than a token waits, so that a slow issuer's keys arrive for the next one. */
const TIMEOUT_MS = 15_000;
/** How long into a fetch tokens wait for it, if there are older keys to try. */
const PATIENCE_MS = 1500;

/** An issuer's public keys. Unlike jose's remote set, it keeps them through an outage, and pauses after a failure. */
export class KeySet {
  readonly #url: string;
  readonly #now: Clock;
  #keys: JWTVerifyGetKey | undefined;
  #fetchedAt = -Infinity;
  #latest: Promise<JWTVerifyGetKey> | undefined;
  #endOfPatience: Promise<unknown> | undefined;
  #nextFetchAt = -Infinity;

  constructor(url: string, now: Clock) {
    this.#url = url;
    this.#now = now;
  }

  /** Whether the keys in hand are old, and newer ones are on their way. */
  get isOverdue(): boolean {
    return this.#nextFetchAt === Infinity && this.#now() >= this.#fetchedAt + KEY_SET_MAX_AGE_MS;
  }

  /** Gives the keys. Rejects only if no fetch has ever succeeded. */
  async current(): Promise<JWTVerifyGetKey> {
    const keys = this.#keys;
    if (!keys) return this.refreshed();
    if (this.#now() < this.#fetchedAt + KEY_SET_MAX_AGE_MS) return keys;
    await Promise.race([this.refreshed().catch(() => {}), this.#endOfPatience]);
    return this.#keys!;
  }

  /** Anyone can send a token that names a new key, so the issuer is asked at most once a second. */
  refreshed(): Promise<JWTVerifyGetKey> {
    if (this.#now() >= this.#nextFetchAt) {
      const isFirst = !this.#latest;
      this.#nextFetchAt = Infinity;
      this.#endOfPatience = pause(PATIENCE_MS, undefined, { ref: false });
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
