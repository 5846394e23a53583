import { isDeepStrictEqual } from 'node:util';
import type { Unit } from '../common/amounts.js';
import { checkOptions, wholeNumber } from '../common/arguments.js';
import { parseDuration } from '../common/units.js';
import { type Warn, warner } from '../common/warnings.js';
import { type Owner, OwnerCache, type OwnerSource, type OwnLimits, type QuestionResult } from '../identity/cache.js';
import type { NamedPlans } from '../identity/claims.js';
import type { IdentitySources } from '../identity/clients.js';
import { LookupEndpoint } from '../identity/endpoint.js';
import { KeySet } from '../identity/key-set.js';
import { keySource, type Lookup } from '../identity/lookup.js';
import type { JwtSettings, LookupSettings } from '../identity/settings.js';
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
  /** Default: the console. */
  readonly warn?: Warn | undefined;
}

/** An application's own function has its own pool, so this only bounds what is held for it. */
const MAX_OPEN_LOOKUP_KEY_CALLS = 1000;

/** What the answers of each source depend on. */
interface Basis {
  readonly lookup: { readonly settings: LookupSettings | undefined; readonly units: ReadonlyMap<string, Unit> };
  readonly jwt: { readonly settings: JwtSettings | undefined; readonly plans: NamedPlans };
}

function basisOf({ clients, rules }: Config): Basis {
  const units = new Map(rules.filter((rule) => unitOf(rule) !== 'requests').map((rule) => [rule.name, unitOf(rule)]));
  const overrides = clients.jwt ? rules.flatMap((rule) => rule.overrides) : [];
  const shared = rules.flatMap(({ share }) => (share ? [...share.priority, ...share.weights.keys()] : []));
  const distinct = (names: string[]): string[] => [...new Set(names.map((name) => name.toLowerCase()))];
  const tier = distinct([...overrides.flatMap((each) => each.tier ?? []), ...shared]);
  const region = distinct(overrides.flatMap((each) => each.region ?? []));
  return { lookup: { settings: clients.lookup, units }, jwt: { settings: clients.jwt, plans: { tier, region } } };
}

/** A customer's limit in dollars says nothing once its rule counts tokens. */
function withLimitsStillMeant(owner: Owner, before: Basis['lookup'], after: Basis['lookup']): Owner {
  if (!owner.limits) return owner;
  const kept = [...owner.limits].filter(([rule]) => before.units.get(rule) === after.units.get(rule));
  return { ...owner, limits: new Map(kept) };
}

/** Opens the lookup and the token verifier that a file names. */
export class ConfiguredSources implements IdentitySources {
  readonly lookup: OwnerCache | undefined;
  readonly tokens: OwnerCache | undefined;
  readonly readLimits: (limits: unknown) => OwnLimits | undefined;
  readonly now: Clock;
  readonly hasLookupKey: boolean;
  readonly #basis: Basis;
  readonly #keySet: KeySet | undefined;

  /**
   * A source keeps what it has heard in `previous` from the same URL. Nothing that lasts may close over `previous` or
   * `this`, or each reload would hold on to the one before it.
   */
  constructor(config: Config, store: Backend, options: SourceOptions = {}, previous?: ConfiguredSources) {
    this.#basis = basisOf(config);
    const { lookup, jwt } = this.#basis;
    const before = previous ? previous.#basis : undefined;
    this.now = store.now.bind(store);
    this.readLimits = ownLimitsReader(store, lookup.units);
    this.hasLookupKey = options.lookupKey !== undefined;

    if (isDeepStrictEqual(before?.lookup, lookup)) this.lookup = previous!.lookup;
    else {
      this.lookup = openLookup(lookup.settings, this, options);
      if (previous?.lookup && before!.lookup.settings?.url === lookup.settings?.url)
        this.lookup!.inherit(previous.lookup, (owner) => withLimitsStillMeant(owner, before!.lookup, lookup));
    }

    const url = jwt.settings?.jwksUrl;
    if (url) this.#keySet = before?.jwt.settings?.jwksUrl === url ? previous!.#keySet : new KeySet(url, this.now);
    this.tokens = isDeepStrictEqual(before?.jwt, jwt)
      ? previous!.tokens
      : openTokens(jwt, this.#keySet, this.now, options);
  }
}

function cached(
  name: SourceName,
  source: OwnerSource,
  maxKeys: number,
  now: Clock,
  { onResult }: SourceOptions,
): OwnerCache {
  return new OwnerCache(source, { maxKeys, now, onResult: (result, reason) => onResult?.(name, result, reason) });
}

function openLookup(
  settings: LookupSettings | undefined,
  { now, readLimits }: IdentitySources,
  options: SourceOptions,
): OwnerCache | undefined {
  const { lookupKey, lookupCache = {} } = options;
  if (!lookupKey) {
    if (!settings) return undefined;
    const source = keySource(new LookupEndpoint(settings), settings.ttl, now, readLimits);
    return cached('clients.lookup', source, settings.maxKeys, now, options);
  }
  checkOptions('lookupCache', lookupCache, ['maxKeys', 'ttl']);
  const maxKeys = wholeNumber('maxKeys', lookupCache.maxKeys ?? DEFAULT_CACHED_KEYS, 1, MAX_CACHED_KEYS);
  const ttlMs = parseDuration('ttl', lookupCache.ttl ?? DEFAULT_LOOKUP_TTL_MS);
  const lookup: Lookup = { maxOpen: MAX_OPEN_LOOKUP_KEY_CALLS, ask: async ({ credential }) => lookupKey(credential) };
  return cached('lookupKey', keySource(lookup, ttlMs, now, readLimits), maxKeys, now, options);
}

function openTokens(
  { settings, plans }: Basis['jwt'],
  keySet: KeySet | undefined,
  now: Clock,
  options: SourceOptions,
): OwnerCache | undefined {
  const { warn = warner() } = options;
  return (
    settings &&
    cached('clients.jwt', tokenSource(settings, { now, keySet, plans, warn }), DEFAULT_CACHED_KEYS, now, options)
  );
}
