import { isDeepStrictEqual } from 'node:util';
import { checkOptions, wholeNumber } from '../common/arguments.js';
import { parseDuration } from '../common/units.js';
import { OwnerCache, type OwnerSource, type OwnLimits, type QuestionResult } from '../identity/cache.js';
import type { IdentitySources } from '../identity/clients.js';
import { LookupEndpoint } from '../identity/endpoint.js';
import { keySource, type Lookup } from '../identity/lookup.js';
import { tokenSource } from '../identity/tokens.js';
import type { LoadRulesOptions } from '../rules/public-types.js';
import { unitOf } from '../rules/rule.js';
import type { Backend, Clock } from '../stores/store.js';
import type { Config } from './config.js';
import { ownLimitsReader } from './own-limits.js';
import { DEFAULT_CACHED_KEYS, DEFAULT_LOOKUP_TTL_MS, MAX_CACHED_KEYS } from './sections/clients.js';

export type SourceName = 'lookupKey' | 'clients.lookup' | 'clients.jwt';

export interface SourceOptions extends Pick<LoadRulesOptions, 'lookupKey' | 'lookupCache'> {
  /** Hears of each question that the cache could not answer. */
  readonly onResult?: ((source: SourceName, result: QuestionResult, reason?: string) => void) | undefined;
}

/** Opens the lookup and the token verifier that a file names. */
export class ConfiguredSources implements IdentitySources {
  readonly lookup: OwnerCache | undefined;
  readonly tokens: OwnerCache | undefined;
  readonly readLimits: (limits: unknown) => OwnLimits | undefined;
  readonly now: Clock;
  readonly hasLookupKey: boolean;
  /** What the answers of each source depend on. */
  readonly #basis: { readonly lookup: unknown; readonly jwt: unknown };

  /** A source keeps the answers that it has in `previous`, unless its settings have changed. */
  constructor({ clients, rules }: Config, store: Backend, options: SourceOptions = {}, previous?: ConfiguredSources) {
    const { lookupKey, lookupCache = {}, onResult } = options;
    const now = (): number => store.now();
    const units = new Map(rules.filter((rule) => unitOf(rule) !== 'requests').map((rule) => [rule.name, unitOf(rule)]));
    this.now = now;
    this.readLimits = ownLimitsReader(store, units);
    this.hasLookupKey = lookupKey !== undefined;
    this.#basis = { lookup: [clients.lookup, units], jwt: clients.jwt };

    const cached = (name: SourceName, source: OwnerSource, maxKeys: number): OwnerCache =>
      new OwnerCache(source, { maxKeys, now, onResult: (result, reason) => onResult?.(name, result, reason) });
    const lookingUp = (name: SourceName, lookUp: Lookup, ttlMs: number, maxKeys: number): OwnerCache =>
      cached(name, keySource(lookUp, ttlMs, now, this.readLimits), maxKeys);
    const isUnchanged = (key: 'lookup' | 'jwt'): boolean =>
      previous !== undefined && isDeepStrictEqual(previous.#basis[key], this.#basis[key]);

    if (lookupKey) {
      checkOptions('lookupCache', lookupCache, ['maxKeys', 'ttl']);
      const maxKeys = wholeNumber('maxKeys', lookupCache.maxKeys ?? DEFAULT_CACHED_KEYS, 1, MAX_CACHED_KEYS);
      const ttlMs = parseDuration('ttl', lookupCache.ttl ?? DEFAULT_LOOKUP_TTL_MS);
      this.lookup = lookingUp('lookupKey', async ({ credential }) => lookupKey(credential), ttlMs, maxKeys);
    } else if (isUnchanged('lookup')) this.lookup = previous!.lookup;
    else if (clients.lookup) {
      const { ttl, maxKeys } = clients.lookup;
      const endpoint = new LookupEndpoint(clients.lookup);
      this.lookup = lookingUp('clients.lookup', endpoint.ask.bind(endpoint), ttl, maxKeys);
    }
    if (isUnchanged('jwt')) this.tokens = previous!.tokens;
    else if (clients.jwt) this.tokens = cached('clients.jwt', tokenSource(clients.jwt, now), DEFAULT_CACHED_KEYS);
  }
}
