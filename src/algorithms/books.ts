// What a record holds about a limit beside its count, as plain data.

/** The end of what never ends. Databases hold no later date. */
export const FOREVER: number = Date.UTC(9999, 0);

/** Units that a key may spend beyond its calendar quota. */
export interface Grant {
  /** A digest of the id that it was given. */
  readonly id: number;
  /** 0 for an id that was revoked without having been granted. */
  readonly units: number;
  readonly expiresAt: number;
  spent: number;
  /** The part of `spent` since another grant was last put ahead of this one. */
  recent: number;
  /** When it was last granted, spent from or revoked. */
  touchedAt: number;
  isRevoked: boolean;
}

/** A key's own amount for a limit. One that was lifted has ended. */
export interface QuotaOverride {
  readonly amount: number;
  readonly until: number;
  /** 0 if there has been none. */
  readonly setAt: number;
}

/** What a key has been given under one limit. */
export interface Entitlement {
  changedAt: number;
  createdAt: number;
  /** The time of the latest sighting that it was restored from. */
  restoredTo: number;
  override: QuotaOverride;
  /** The amount that the override replaced at the last charge, or -1 if that charge met none. */
  replaced: number;
  /** The grants stand as they did when the period that ends here had `used` units, `fromGrants` of them theirs. */
  end: number;
  used: number;
  fromGrants: number;
  /** In the order in which they are spent. */
  grants: Grant[];
}

/** One period of a calendar quota. */
export interface PeriodCount {
  /** 0 if it is not known. */
  start: number;
  readonly end: number;
  /** The one under which it was last charged, or -1 if that is not known. */
  limit: number;
  used: number;
  fromGrants: number;
  /** When it last changed while it was open. */
  changedAt: number;
  /** What refunds and outages have added to `used` since it closed, and when they last did. */
  late: number;
  lateAt: number;
}

export interface Books {
  readonly entitlement: Entitlement | undefined;
  /** The period that the count is of, which may have ended. */
  readonly latest: PeriodCount | undefined;
  /** The periods before it, as they are stored. Few calls need them decoded. */
  readonly closed: readonly number[];
  /** After an `amend`: the entitlement as it was. */
  readonly previous?: Entitlement | undefined;
}
