import { andThen } from '../common/promises.js';
import type { Admission, Enforcement, RuleCharge } from './types.js';

/** The reservations of one admitted request. Those that are never settled stand. */
export class Bill {
  /** Each has a rule with `metering`. */
  readonly charges: readonly RuleCharge[];
  /** What has been settled, by the rule's name. */
  readonly costs = new Map<string, number>();
  /** For a runtime that drops a request's I/O once it has responded. It is given each settling. */
  keepAlive: ((work: Promise<unknown>) => void) | undefined;
  readonly #rules: Enforcement;
  readonly #decisions: Admission['decisions'];

  static of(rules: Enforcement, charges: readonly RuleCharge[], { decisions }: Admission): Bill | undefined {
    const metered = charges.filter(({ rule }) => rule.metering);
    return metered.length > 0 ? new Bill(rules, metered, decisions) : undefined;
  }

  private constructor(rules: Enforcement, charges: readonly RuleCharge[], decisions: Admission['decisions']) {
    this.#rules = rules;
    this.charges = charges;
    this.#decisions = decisions;
  }

  /** A charge for which `costOf` gives nothing stays open. */
  settle(costOf: (charge: RuleCharge) => number | undefined): Promise<unknown> {
    for (const charge of this.charges) {
      const cost = this.costs.has(charge.rule.name) ? undefined : costOf(charge);
      if (cost === undefined) continue;
      this.costs.set(charge.rule.name, cost);
      this.#rules.onCost?.(charge.rule, cost);
    }
    const settling = Promise.all(
      this.#decisions.map((pending) =>
        andThen(pending, (decision) =>
          this.#rules.engine.settle(decision, ({ policy }) => this.costs.get(policy.scope)),
        ),
      ),
    );
    this.keepAlive?.(settling);
    return settling;
  }
}

// In the global registry, since the rules may have been required and the middleware imported.
const BILLS = Symbol.for('sluicegate.bills');

type Holder = { [BILLS]?: readonly Bill[] };

/** Those of each middleware that a framework's request has passed. */
export const billsOf = (request: object): readonly Bill[] => (request as Holder)[BILLS] ?? [];

export function attachBill(request: object, bill: Bill): void {
  (request as Holder)[BILLS] = [...billsOf(request), bill];
}
