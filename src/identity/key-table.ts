/** Whom an API key belongs to. */
export interface KeyOwner {
  readonly id: string;
  readonly tier: string | undefined;
  readonly region: string | undefined;
  readonly attrs: ListedKey['attrs'];
  readonly keyDigest: string;
}

export interface ListedKey {
  readonly id: string;
  readonly tier?: string | undefined;
  readonly region?: string | undefined;
  readonly attrs?: Readonly<Record<string, string>> | undefined;
  readonly sha256: string;
}

/** The listed API keys. It is filled as they are read, so that putting them in force takes no time. */
export class KeyTable {
  /** In lower case. */
  readonly tiers = new Set<string>();
  readonly attrNames = new Set<string>();
  readonly #exported: KeyOwner[] = [];
  readonly #byDigest = new Map<string, KeyOwner>();
  readonly #byId = new Map<string, KeyOwner>();

  constructor(keys: readonly ListedKey[] = []) {
    for (const key of keys) this.add(key);
  }

  get size(): number {
    return this.#byDigest.size;
  }

  add({ id, tier, region, attrs, sha256 }: ListedKey): void {
    const owner = { id, tier, region, attrs, keyDigest: sha256 };
    this.#byDigest.set(sha256, owner);
    if (!this.#byId.has(id)) this.#byId.set(id, owner);
    if (tier) this.tiers.add(tier.toLowerCase());
    for (const name in attrs) this.attrNames.add(name);
  }

  /** Adds a key of the keys file. */
  addExported(key: ListedKey): void {
    this.add(key);
    this.#exported.push(this.withDigest(key.sha256)!);
  }

  /** If the keys file gave no key this time, takes those that it gave to `earlier`. Says whether there were any. */
  keepExported(earlier: KeyTable): boolean {
    if (this.#exported.length > 0) return false;
    for (const owner of earlier.#exported)
      if (!this.withDigest(owner.keyDigest)) this.addExported({ ...owner, sha256: owner.keyDigest });
    return this.#exported.length > 0;
  }

  withDigest(digest: string): KeyOwner | undefined {
    return this.#byDigest.get(digest);
  }

  /** The first key that is listed for the client. */
  withId(id: string): KeyOwner | undefined {
    return this.#byId.get(id);
  }
}
