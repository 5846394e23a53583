/** Whom an API key belongs to. */
export interface KeyOwner {
  readonly id: string;
  readonly tier: string | undefined;
  readonly region: string | undefined;
  readonly keyDigest: string;
}

export interface ListedKey {
  readonly id: string;
  readonly tier?: string | undefined;
  readonly region?: string | undefined;
  readonly sha256: string;
}

/** The listed API keys. It is filled as they are read, so that putting them in force takes no time. */
export class KeyTable {
  /** In lower case. */
  readonly tiers = new Set<string>();
  readonly #byDigest = new Map<string, KeyOwner>();
  readonly #byId = new Map<string, KeyOwner>();

  constructor(keys: readonly ListedKey[] = []) {
    for (const key of keys) this.add(key);
  }

  get size(): number {
    return this.#byDigest.size;
  }

  add({ id, tier, region, sha256 }: ListedKey): void {
    const owner = { id, tier, region, keyDigest: sha256 };
    this.#byDigest.set(sha256, owner);
    if (!this.#byId.has(id)) this.#byId.set(id, owner);
    if (tier) this.tiers.add(tier.toLowerCase());
  }

  withDigest(digest: string): KeyOwner | undefined {
    return this.#byDigest.get(digest);
  }

  /** The first key that is listed for the client. */
  withId(id: string): KeyOwner | undefined {
    return this.#byId.get(id);
  }
}
