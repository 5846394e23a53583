// Books as users see them.
import { FOREVER, type Grant } from '../../algorithms/books.js';
import { leftOf } from '../../algorithms/grants.js';
import type { Meter } from '../../algorithms/limit.js';
import type { StampedStatus } from '../../algorithms/status.js';
import { DAY_MS } from '../../common/units.js';
import { digestOf } from '../keys.js';
import { decodePeriods } from './format.js';

/** What a key used of a calendar quota in one day, week or month. */
export interface Period {
  /** The limit's name. */
  readonly name: string;
  /** In epoch milliseconds. */
  readonly start: number;
  readonly end: number;
  /** The one under which the period was last charged. */
  readonly limit: number;
  /** Everything that was admitted. */
  readonly used: number;
  readonly fromGrants: number;
  /** `used - limit - fromGrants`, or 0. */
  readonly overage: number;
}

/** What has become of a grant. `units` is the sum of `spent`, `left`, `expired` and `revoked`. */
export interface GrantBalance {
  /** The limit's name. */
  readonly name: string;
  /** Stores keep only a digest of the id. This is it, and `revoke` takes it in the id's place. */
  readonly id: string;
  readonly units: number;
  readonly spent: number;
  readonly left: number;
  readonly expired: number;
  readonly revoked: number;
  /** Undefined if it never expires. */
  readonly expiresAt: number | undefined;
}

export interface OverrideInForce {
  readonly limit: number;
  /** Undefined if it has no end. */
  readonly until: number | undefined;
}

export interface BlockInForce {
  /** In epoch milliseconds. */
  readonly until: number;
  readonly cause: 'block' | 'ban';
}

/** As many as a double holds exactly. */
const ID_DIGITS = 13;
const SHOWN_ID = new RegExp(`^#[\\da-f]{${ID_DIGITS}}$`);

export const grantIdOf = (id: string): number =>
  Number.parseInt((SHOWN_ID.test(id) ? id : digestOf(id)).slice(1, 1 + ID_DIGITS), 16);

const endOf = (time: number): number | undefined => (time < FOREVER ? time : undefined);

export function balanceOf(name: string, grant: Grant, now: number): GrantBalance {
  const { units, spent, isRevoked } = grant;
  const left = leftOf(grant, now);
  const id = `#${grant.id.toString(16).padStart(ID_DIGITS, '0')}`;
  const [expired, revoked] = isRevoked ? [0, units - spent] : [units - spent - left, 0];
  return { name, id, units, spent, left, expired, revoked, expiresAt: endOf(grant.expiresAt) };
}

export const grantsIn = ({ name, books, seenAt }: StampedStatus): GrantBalance[] =>
  (books?.entitlement?.grants ?? []).filter(({ units }) => units > 0).map((grant) => balanceOf(name, grant, seenAt));

export function overrideIn({ books, seenAt }: StampedStatus): OverrideInForce | undefined {
  const override = books?.entitlement?.override;
  return override && seenAt < override.until ? { limit: override.amount, until: endOf(override.until) } : undefined;
}

export const blockIn = ({ blockedUntil, isBanned }: StampedStatus): BlockInForce | undefined =>
  blockedUntil > 0 ? { until: blockedUntil, cause: isBanned ? 'ban' : 'block' } : undefined;

const AVERAGE_MONTH_MS = 30.436875 * DAY_MS;
/** No run of months, or of days across a change of the clocks, is shorter than the average by this part of one. */
const UNEVENNESS = 0.12;

/** The open period, and those of the last `keep` closed ones that were used, newest first. None for another limit. */
export function historyIn(status: StampedStatus, limit: Meter): Period[] {
  const { name, books, seenAt } = status;
  if (limit.keep === undefined || !books) return [];
  const [start, end] = [limit.startOfPeriod(seenAt), limit.endOfPeriod(seenAt)!];
  const periodMs = limit.windowMs < 28 * DAY_MS ? limit.windowMs : AVERAGE_MONTH_MS;
  const stored = [...(books.latest ? [books.latest] : []), ...decodePeriods(books.closed)].filter(
    (period) =>
      period.end > seenAt ||
      (period.used > 0 && Math.max(0, (start - period.end) / periodMs + UNEVENNESS) < limit.keep!),
  );
  const unused = stored[0] && stored[0].end > seenAt ? [] : [{ start, end, limit: -1, used: 0, fromGrants: 0 }];
  return [...unused, ...stored].map(({ start, end, used, fromGrants, limit: charged }) => {
    // An earlier release noted neither the start nor the limit.
    const applied = charged < 0 ? status.limit : charged;
    const overage = Math.max(0, used - applied - fromGrants);
    return { name, start: start || limit.startOfPeriod(end - 1), end, limit: applied, used, fromGrants, overage };
  });
}
