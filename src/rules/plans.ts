import type { Meter } from '../algorithms/limit.js';
import { listOf } from '../common/arguments.js';
import type { Caller } from '../identity/clients.js';
import type { Policy } from '../model/policy.js';
import type { Override } from './rule.js';

/** One list of limits, and whom it is for. */
export interface Plan {
  readonly order: number;
  readonly override?: Override | undefined;
  /** Undefined if it is unlimited. */
  readonly policy: Policy | undefined;
  readonly tiers?: ReadonlySet<string> | undefined;
  readonly regions?: ReadonlySet<string> | undefined;
}

const lowerCased = (names?: readonly string[]): Set<string> | undefined =>
  names && new Set(names.map((name) => name.toLowerCase()));

const isAmong = (names: ReadonlySet<string> | undefined, name: string | undefined): boolean =>
  names === undefined || (name !== undefined && names.has(name.toLowerCase()));

const fits = ({ tiers, regions }: Plan, { tier, region }: Caller): boolean =>
  isAmong(tiers, tier) && isAmong(regions, region);

/** The plans of one rule. That of a single client is made when the client calls, so that a reload is quick. */
export class Plans {
  readonly #policy: Policy;
  readonly #overrides: readonly Override[];
  /** The rule's own comes last, and fits everyone. */
  readonly #general: Plan[] = [];
  /** Most clients have one, and a list for each would slow a reload. */
  readonly #ordersByClient = new Map<string, number | number[]>();
  readonly #byOrder = new Map<number, Plan>();
  readonly #byOwnLimits = new WeakMap<readonly Meter[], Plan>();
  readonly #ownPolicies = new WeakSet<Policy>();
  #allLimits: readonly Meter[] | undefined;

  constructor(policy: Policy, overrides: readonly Override[]) {
    this.#policy = policy;
    this.#overrides = overrides;
    overrides.forEach(({ client }, order) => {
      if (!client) this.#general.push(this.#planAt(order));
      for (const id of client ?? []) {
        const orders = this.#ordersByClient.get(id);
        if (Array.isArray(orders)) orders.push(order);
        else this.#ordersByClient.set(id, orders === undefined ? order : [orders, order]);
      }
    });
    this.#general.push({ order: overrides.length, policy });
  }

  /** Those of the rule and of its overrides. */
  get allLimits(): readonly Meter[] {
    this.#allLimits ??= [...new Set([this.#policy, ...this.#overrides].flatMap(({ limits }) => limits))];
    return this.#allLimits;
  }

  /** The caller's own limits, or the first override that fits, or else the rule's. */
  for(caller: Caller): Plan {
    const limits = caller.limits?.get(this.#policy.scope);
    if (limits) return this.#ownPlanOn(limits);
    let index = 0;
    while (!fits(this.#general[index]!, caller)) index++;
    const general = this.#general[index]!;
    if (caller.id === undefined || this.#ordersByClient.size === 0) return general;
    const orders = this.#ordersByClient.get(caller.id);
    if (orders === undefined) return general;
    const order = listOf(orders).find((each) => each < general.order && fits(this.#planAt(each), caller));
    return order === undefined ? general : this.#planAt(order);
  }

  /** Whether the policy is on a caller's own limits, and not on the file's. */
  isOwn(policy: Policy): boolean {
    return this.#ownPolicies.has(policy);
  }

  #planAt(order: number): Plan {
    if (!this.#byOrder.has(order)) {
      const override = this.#overrides[order]!;
      const [tiers, regions] = [lowerCased(override.tier), lowerCased(override.region)];
      this.#byOrder.set(order, { order, override, policy: this.#policyOn(override.limits), tiers, regions });
    }
    return this.#byOrder.get(order)!;
  }

  #ownPlanOn(limits: readonly Meter[]): Plan {
    if (!this.#byOwnLimits.has(limits)) {
      const policy = this.#policyOn(limits);
      this.#byOwnLimits.set(limits, { order: -1, policy });
      if (policy) this.#ownPolicies.add(policy);
    }
    return this.#byOwnLimits.get(limits)!;
  }

  #policyOn(limits: readonly Meter[]): Policy | undefined {
    return limits.length > 0 ? this.#policy.with({ limits }) : undefined;
  }
}
