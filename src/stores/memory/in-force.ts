import { COUNT, END, TIME } from '../../algorithms/fixed-window.js';
import { leftOf } from '../../algorithms/grants.js';
import type { Meter } from '../../algorithms/limit.js';
import { CreditedStatus, type StampedStatus } from '../../algorithms/status.js';
import type { EngineDecision } from '../../model/decision.js';
import type { Policy } from '../../model/policy.js';
import { type InPlaceLimit, WIDTH } from './column.js';

/** The lists of limits that a page looks through for one to share. */
const MAX_SHARED = 16;

/** A calendar quota with credit. It changes only the count, and the grants catch up when they are next read. */
class CreditedQuota implements InPlaceLimit {
  readonly id: number;

  /** @param capacities For each row of a page, the quota and what its grants add. */
  constructor(
    readonly limit: Meter,
    readonly capacities: Float64Array,
  ) {
    this.id = limit.id;
  }

  admitInPlace(cells: Float64Array, offset: number, now: number, units: number): StampedStatus | undefined {
    const capacity = this.capacities[offset / WIDTH]!;
    const end = this.limit.endOfPeriod(now)!;
    const count = cells[offset + COUNT]! + units;
    // The last unit is left to the general path, which then knows that the grants need not be kept for ever.
    if (now < cells[offset + TIME]! || cells[offset + END] !== end || count >= capacity) return undefined;
    cells[offset + TIME] = now;
    cells[offset + COUNT] = count;
    return new CreditedStatus(this.limit, capacity, count, end - now, now);
  }
}

/** What stands for a policy's limits. */
interface Substitutes {
  readonly policy: Policy;
  readonly limits: readonly InPlaceLimit[];
}

const isSame = (one: InPlaceLimit, other: InPlaceLimit): boolean =>
  one instanceof CreditedQuota && other instanceof CreditedQuota ? one.limit === other.limit : one === other;

/**
 * For the rows of a page, a policy's limits as their overrides and grants leave them, until the first of those ends.
 * Rows share their objects, since one for each key would cost every call several cache misses.
 */
export class LimitsInForce {
  readonly #substitutes: (Substitutes | undefined)[];
  readonly #until: Float64Array;
  /** By a limit's place in its policy. */
  readonly #capacities: Float64Array[] = [];
  readonly #shared: Substitutes[] = [];

  constructor(rows: number) {
    this.#substitutes = new Array(rows);
    this.#until = new Float64Array(rows);
  }

  get(row: number, policy: Policy, now: number): readonly InPlaceLimit[] | undefined {
    const found = this.#substitutes[row];
    return found !== undefined && found.policy === policy && now < this.#until[row]! ? found.limits : undefined;
  }

  /** From an admission of one charge by the general path. */
  set(row: number, { charges, limits: statuses }: EngineDecision, now: number): void {
    const { policy } = charges[0]!;
    let until = Infinity;
    const limits = policy.limits.map((plan, i): InPlaceLimit => {
      const { books, capacity, quota } = statuses[i]!;
      if (!books?.entitlement) return plan;
      const { override, grants } = books.entitlement;
      const limit = now < override.until ? plan.withQuota(quota) : plan;
      if (limit !== plan) until = Math.min(until, override.until);
      until = Math.min(until, grants.find((grant) => leftOf(grant, now) > 0)?.expiresAt ?? Infinity);
      if (capacity === quota) return limit;
      until = Math.min(until, limit.endOfPeriod(now)!);
      this.#capacities[i] ??= new Float64Array(this.#until.length);
      this.#capacities[i][row] = capacity;
      return new CreditedQuota(limit, this.#capacities[i]);
    });
    this.#substitutes[row] = this.#share({ policy, limits });
    this.#until[row] = until;
  }

  delete(row: number): void {
    this.#substitutes[row] = undefined;
  }

  #share(own: Substitutes): Substitutes {
    const equal = this.#shared.find(
      ({ policy, limits }) => policy === own.policy && limits.every((limit, i) => isSame(limit, own.limits[i]!)),
    );
    if (!equal && this.#shared.push(own) > MAX_SHARED) this.#shared.shift();
    return equal ?? own;
  }
}
