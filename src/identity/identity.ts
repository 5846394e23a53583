import type { Limit } from '../algorithms/limit.js';

/** Who is calling. */
export interface Identity {
  /** What `by: client` counts by. Without it, the caller is counted by address. */
  readonly id?: string | number | undefined;
  readonly tier?: string | undefined;
  readonly region?: string | undefined;
  /** Values for `by: attr:NAME`. */
  readonly attrs?: Readonly<Record<string, string | number | undefined>> | undefined;
  /** Its own limits, by the name of their rule: as the file has them, or built in code. They beat the overrides. */
  readonly limits?: Readonly<Record<string, OwnLimit | readonly OwnLimit[] | null | undefined>> | null | undefined;
}

type OwnLimit = string | Limit | Readonly<Record<string, unknown>>;

/** What chooses a client's limits. */
export type ClientPlan = Pick<Identity, 'tier' | 'region' | 'limits'>;

/** Gives the owner of an API key, or nothing if the key is unknown. */
export type KeyLookup = (apiKey: string) => Identity | null | undefined | Promise<Identity | null | undefined>;

/** A caller on one of the file's lists meets no rule. */
export type Listing = 'exempt' | 'blocked';
