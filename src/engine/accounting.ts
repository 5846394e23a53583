import { isAdaptive } from '../algorithms/adaptive/index.js';
import { type Books, type Entitlement, FOREVER } from '../algorithms/books.js';
import { leftOf } from '../algorithms/grants.js';
import type { Meter } from '../algorithms/limit.js';
import { ArgumentError, wholeNumber } from '../common/arguments.js';
import { type Duration, MAX_PERIOD_MS, parseDuration } from '../common/units.js';
import { MAX_GRANTS, newEntitlement } from '../model/books/format.js';
import { grantIdOf } from '../model/books/statement.js';
import type { Charge } from '../model/charge.js';
import type { EngineDecision } from '../model/decision.js';
import type { Policy } from '../model/policy.js';
import type { Backend } from '../stores/store.js';

export const MAX_LASTING_MS: number = 100 * MAX_PERIOD_MS;
const MAX_ID_LENGTH = 1024;

/** One limit of one key. */
export interface Holding {
  readonly policy: Policy;
  readonly key: string;
  readonly limit: Meter;
}

export const takesGrants = (limit: Meter): boolean => limit.keep !== undefined;
export const takesOverrides = (limit: Meter): boolean => !isAdaptive(limit);

/** The one of the limits that a change is meant for. */
export function limitFor(change: 'grant' | 'override', limits: readonly Meter[], name: unknown): Meter {
  const able = limits.filter(change === 'grant' ? takesGrants : takesOverrides);
  const named = able.filter((limit) => name === undefined || limit.name === name);
  if (named.length === 1) return named[0]!;
  if (able.length > 0)
    throw new ArgumentError('name', name, `Name the limit: ${able.map((limit) => limit.name).join(', ')}.`);
  const remedy =
    change === 'grant'
      ? 'A grant belongs to a calendar quota, so add one. With a limit of 0 it sells credits alone.'
      : 'An adaptive limit finds its own amount, and there is no other to override.';
  throw new ArgumentError('limits', limits.map((limit) => limit.name).join(', '), remedy);
}

function checkedId(id: unknown): number {
  const text = typeof id === 'number' && Number.isFinite(id) ? String(id) : id;
  if (typeof text === 'string' && text !== '' && text.length <= MAX_ID_LENGTH) return grantIdOf(text);
  throw new ArgumentError(
    'id',
    id,
    "Give text that names this grant, such as the payment's id, so that it is made once.",
  );
}

const lastingFor = (duration: Duration | undefined): number =>
  duration === undefined ? FOREVER : parseDuration('for', duration, MAX_LASTING_MS);

const BLANK_GRANT = { units: 0, expiresAt: 0, spent: 0, recent: 0, touchedAt: 0, isRevoked: false };

/** Changes what keys are entitled to. Each change is one atomic step, and rejects if the store fails. */
export class Accounting {
  readonly #store: Backend;
  readonly #amend: (charge: Charge) => Promise<EngineDecision>;

  constructor(store: Backend, amend: (charge: Charge) => Promise<EngineDecision>) {
    this.#store = store;
    this.#amend = amend;
  }

  /** False if that id has been granted. */
  async grant(holding: Holding, units: number, givenId: unknown, duration: Duration | undefined): Promise<boolean> {
    const id = checkedId(givenId);
    const grant = { ...BLANK_GRANT, id, units: wholeNumber('units', units, 1), expiresAt: lastingFor(duration) };
    if (await this.#store.mayEvict(holding.key)) {
      const remedy =
        'It may evict a key at any time, and the credit with it. Use PostgreSQL, SQLite, or a Redis whose maxmemory-policy is noeviction.';
      throw new ArgumentError('store', this.#store.kind, remedy);
    }
    const { previous, entitlement } = await this.#merge(holding, { grants: [grant] });
    const isIn = (each: Entitlement | undefined) => each?.grants.some((other) => other.id === id && other.units > 0);
    if (isIn(entitlement)) return !isIn(previous);
    const remedy = `It has ${MAX_GRANTS} grants that are live or ended in the last 32 days, which is the most. Grant more units at a time.`;
    throw new ArgumentError('key', holding.key, remedy);
  }

  /** Gives the units that it took back. */
  async revoke(holding: Holding, givenId: unknown): Promise<number> {
    const id = checkedId(givenId);
    const { previous, seenAt } = await this.#merge(holding, { grants: [{ ...BLANK_GRANT, id, isRevoked: true }] });
    const grant = previous?.grants.find((each) => each.id === id);
    return grant ? leftOf(grant, seenAt) : 0;
  }

  /** `null` lifts it. Gives the override that was in force, if any. */
  async override(holding: Holding, amount: number | null, duration: Duration | undefined): Promise<number | undefined> {
    if (amount !== null) this.#store.checkLimit(holding.limit.withQuota(wholeNumber('limit', amount, 0)));
    const override = { amount: amount ?? 0, until: amount === null ? 0 : lastingFor(duration), setAt: 1 };
    const { previous, seenAt } = await this.#merge(holding, { override });
    return previous && seenAt < previous.override.until ? previous.override.amount : undefined;
  }

  async #merge({ policy, key, limit }: Holding, change: Partial<Entitlement>): Promise<Books & { seenAt: number }> {
    const amendments = [{ entitlement: { ...newEntitlement(0), ...change }, periods: [], seenAt: 0 }];
    const { limits } = await this.#amend({ policy: policy.with({ limits: [limit] }), key, cost: 1, amendments });
    return { ...limits[0]!.books!, seenAt: limits[0]!.seenAt };
  }
}
