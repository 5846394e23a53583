import { sha256 } from '../common/digest.js';
import { andThen, type MaybePromise } from '../common/promises.js';
import { textOf } from '../common/text.js';
import { AddressRanges, type Range } from '../request/address.js';
import type { RequestFacts } from '../request/facts.js';
import type { Owner, OwnerAnswer, OwnerCache, OwnLimits } from './cache.js';
import type { ClientPlan, Identity, Listing } from './identity.js';
import type { ClientSettings } from './settings.js';

/** An identity with its gaps filled and its values made text. */
export interface Caller extends Owner {
  /** Whether it brought a key or a token that could not be checked. */
  readonly isUnchecked?: boolean;
}

export const isKnown = ({ id, keyDigest }: Caller): boolean => id !== undefined || keyDigest !== undefined;

const ANONYMOUS: Caller = {};
const NONE: readonly string[] = [];
const VALUES_AT_EACH_END = 2;
const BEARER = /^bearer +/i;

/** A JSON Web Token starts with JSON in base64url. */
const looksLikeToken = (credential: string): boolean => credential.startsWith('ey') && credential.includes('.');

/** The scheme's case and spacing do not make another credential. */
export const withoutBearer = (value: string): string => value.replace(BEARER, '');

/** A header's value and, if it was repeated, those at either end, since servers take the first or the last. */
function valuesOf(header: string | undefined): string[] {
  if (!header?.includes(',')) return header ? [header] : [];
  const values = header.split(',').map((value) => value.trim());
  values.splice(VALUES_AT_EACH_END, values.length - 2 * VALUES_AT_EACH_END);
  return [header, ...values.filter(Boolean)];
}

class CallerList {
  readonly ids: ReadonlySet<string>;
  readonly #ranges: AddressRanges;

  constructor(entries: readonly (Range | string)[]) {
    this.ids = new Set(entries.filter((entry) => typeof entry === 'string'));
    this.#ranges = new AddressRanges(entries.filter((entry) => typeof entry !== 'string'));
  }

  has(address: string | undefined, id: string | undefined): boolean {
    return this.#ranges.has(address) || (id !== undefined && this.ids.has(id));
  }
}

interface CallerSettings {
  readonly clients: ClientSettings;
  readonly exempt: readonly (Range | string)[];
  readonly blocked: readonly (Range | string)[];
}

/** What knows the callers that the file does not list. */
export interface IdentitySources {
  readonly lookup: OwnerCache | undefined;
  readonly tokens: OwnerCache | undefined;
  readonly readLimits: (limits: unknown) => OwnLimits | undefined;
  readonly now: () => number;
  readonly hasLookupKey: boolean;
}

/** Works out who is calling. */
export class Clients {
  /** Whether there is any way to tell a real API key from a made-up one. */
  readonly knowsKeys: boolean;
  readonly #settings: ClientSettings;
  readonly #sources: IdentitySources | undefined;
  readonly #exempt: CallerList;
  readonly #blocked: CallerList;
  readonly #readsHeaders: boolean;
  /** Whether the rules read more of a key's owner than the id and the tier. */
  readonly #needsWholeOwner: boolean;

  constructor({ clients, exempt, blocked }: CallerSettings, needsWholeOwner: boolean, sources?: IdentitySources) {
    this.knowsKeys = clients.keys.size > 0 || (clients.keysFile ?? sources?.lookup) !== undefined;
    this.#settings = clients;
    this.#sources = sources;
    this.#exempt = new CallerList(exempt);
    this.#blocked = new CallerList(blocked);
    this.#readsHeaders = (clients.idHeader ?? clients.tierHeader ?? clients.regionHeader) !== undefined;
    this.#needsWholeOwner = needsWholeOwner;
  }

  get blocksIds(): boolean {
    return this.#blocked.ids.size > 0;
  }

  listingOf(address: string | undefined, id: string | undefined): Listing | undefined {
    if (this.#blocked.has(address, id)) return 'blocked';
    return this.#exempt.has(address, id) ? 'exempt' : undefined;
  }

  /** The client with this id, as it was last heard of. A known key stands for its owner, and is never stored as an id. */
  named(idOrKey: string): Caller {
    const owner = this.#settings.keys.withId(idOrKey) ?? this.#sources?.lookup?.withId(idOrKey);
    return owner ?? this.#sources?.tokens?.withId(idOrKey) ?? this.#lastOwnerOf(idOrKey) ?? { id: idOrKey };
  }

  /** The caller, with whatever the application has `told` of its plan in place of what was last heard. */
  withPlan(caller: Caller, told: ClientPlan): Caller {
    const limits = this.#sources?.readLimits(told.limits);
    return {
      id: caller.id,
      tier: told.tier ?? caller.tier,
      region: told.region ?? caller.region,
      limits: limits ? new Map([...(caller.limits ?? []), ...limits]) : caller.limits,
    };
  }

  /** Drops what the lookup has said of a client. Gives the number of its keys that were cached. */
  forget(id: string): number {
    return this.#sources?.lookup?.forget(id) ?? 0;
  }

  /** `identity` is what the application knows about the caller. It outranks API keys and headers. */
  identify(facts: RequestFacts, identity?: Identity): MaybePromise<Caller> {
    return this.#firstKnown(facts, identity, this.#credentialsOf(facts), 0, false);
  }

  /** As `identify`, by what has been heard already. */
  recall(facts: RequestFacts): Caller {
    const owners = this.#credentialsOf(facts).map((credential) => this.#lastOwnerOf(credential));
    return this.#complete(facts, undefined, owners.find(Boolean));
  }

  #lastOwnerOf(credential: string): Owner | undefined {
    const { lookup, tokens } = this.#sources ?? {};
    if (!this.knowsKeys && !tokens) return undefined;
    const digest = sha256(credential);
    return (
      this.#settings.keys.withDigest(digest) ??
      this.#unexpired(tokens?.withDigest(digest)) ??
      lookup?.withDigest(digest)
    );
  }

  #unexpired(owner: Owner | undefined): Owner | undefined {
    return owner?.expiresAt === undefined || this.#sources!.now() < owner.expiresAt ? owner : undefined;
  }

  /** All are tried, or a client could shed its identity by adding a key that is made up. */
  #credentialsOf(facts: RequestFacts): readonly string[] {
    const takesTokens = this.#sources?.tokens !== undefined;
    if (!this.knowsKeys && !takesTokens) return NONE;
    const { apiKeyHeader } = this.#settings;
    const values = valuesOf(facts.header(apiKeyHeader));
    const authorization = apiKeyHeader === 'authorization' ? undefined : facts.header('authorization');
    if (authorization) for (const value of valuesOf(authorization)) if (BEARER.test(value)) values.push(value);
    const credentials = values.map(withoutBearer);
    // Tokens go first, since a valid one spares a lookup.
    if (takesTokens) credentials.sort((a, b) => Number(looksLikeToken(b)) - Number(looksLikeToken(a)));
    return credentials;
  }

  #firstKnown(
    facts: RequestFacts,
    identity: Identity | undefined,
    credentials: readonly string[],
    index: number,
    isUnchecked: boolean,
  ): MaybePromise<Caller> {
    if (index === credentials.length)
      return isUnchecked ? { ...this.#complete(facts, identity), isUnchecked } : this.#complete(facts, identity);
    const credential = credentials[index]!;
    const digest = sha256(credential);
    const listed = this.#settings.keys.withDigest(digest);
    if (listed) return this.#complete(facts, identity, listed);
    const answer = this.#sourceFor(credential, identity)?.answerTo({
      credential,
      digest,
      address: facts.address,
    });
    return andThen(answer, (known: OwnerAnswer | undefined) => {
      const owner = this.#unexpired(known?.owner);
      if (owner) return this.#complete(facts, identity, owner);
      return this.#firstKnown(facts, identity, credentials, index + 1, isUnchecked || known?.isUnchecked === true);
    });
  }

  #sourceFor(credential: string, identity: Identity | undefined): OwnerCache | undefined {
    const sources = this.#sources;
    if (sources?.tokens && looksLikeToken(credential)) return sources.tokens;
    if (textOf(identity?.id) === undefined) return sources?.lookup;
    // `lookupKey` fills in what `identify` leaves out.
    return sources?.hasLookupKey && (this.#needsWholeOwner || !identity!.tier) ? sources.lookup : undefined;
  }

  /** The application outranks the key or the token, and those outrank a proxy's headers. */
  #complete(facts: RequestFacts, identity: Identity | undefined, owner?: Owner): Caller {
    const believesHeaders = this.#readsHeaders && facts.viaTrustedProxy;
    if (!identity && !believesHeaders) return owner ?? ANONYMOUS;
    const told = (header: string | undefined): string | undefined =>
      believesHeaders && header ? textOf(facts.header(header)) : undefined;
    const { idHeader, tierHeader, regionHeader } = this.#settings;
    const id = textOf(identity?.id) ?? owner?.id ?? told(idHeader);
    // Somebody else's key must not lend its plan.
    const plan = owner?.id === undefined || owner.id === id ? owner : undefined;
    const listed = plan || id === undefined ? undefined : this.#settings.keys.withId(id);
    const attrs = (plan ?? listed)?.attrs;
    return {
      id,
      tier: textOf(identity?.tier) ?? plan?.tier ?? told(tierHeader) ?? listed?.tier,
      region: textOf(identity?.region) ?? plan?.region ?? told(regionHeader) ?? listed?.region,
      attrs: identity?.attrs && attrs ? { ...attrs, ...identity.attrs } : (identity?.attrs ?? attrs),
      limits: this.#sources?.readLimits(identity?.limits) ?? plan?.limits,
      keyDigest: owner?.keyDigest,
      expiresAt: owner?.expiresAt,
    };
  }
}
