import type { Meter } from '../algorithms/limit.js';
import { type LimitStatus, StampedStatus } from '../algorithms/status.js';
import { type Charge, countId } from './charge.js';
import type { Slot } from './slot.js';
import type { Ticket } from './ticket.js';

export type RefusalReason = 'limit' | 'blocked' | 'overloaded' | 'unavailable';
export type DecisionSource = 'store' | 'cache' | 'lease' | 'fallback';

/** The figures are those of the limit that binds: the longest wait if refused, else the least remaining. */
export interface Decision extends Omit<LimitStatus, 'name'> {
  /** Whether every limit had room. If not, none was charged. */
  readonly allowed: boolean;
  /** Why the call was refused. */
  readonly reason?: RefusalReason | undefined;
  readonly source: DecisionSource;
  readonly limits: readonly LimitStatus[];
}

/** What became of one charge. */
export interface ChargeResult {
  readonly charge: Charge;
  /** Whether its own limits had room. It was charged only if the whole decision is allowed. */
  readonly allowed: boolean;
  /** One for each of its policy's limits. */
  readonly limits: readonly StampedStatus[];
  /** Undefined if nothing was charged. */
  readonly ticket: Ticket | undefined;
}

const NO_LIMIT = { limit: 0, remaining: 0, retryAfterMs: 0, resetAfterMs: 0 };

/** The status whose figures stand for the whole decision. */
function bindingOf<Status extends LimitStatus>(statuses: readonly Status[]): Status | undefined {
  let binding = statuses[0];
  for (let i = 1; i < statuses.length; i++) {
    const status = statuses[i]!;
    const { retryAfterMs, remaining } = binding!;
    if (status.retryAfterMs === retryAfterMs ? status.remaining < remaining : status.retryAfterMs > retryAfterMs) {
      binding = status;
    }
  }
  return binding;
}

/** A `Decision` that also knows what it decided. `limits` has a status for each limit of each charge, in order. */
export class EngineDecision implements Decision {
  declare readonly allowed: boolean;
  declare readonly reason: RefusalReason | undefined;
  declare readonly limit: number;
  declare readonly remaining: number;
  declare readonly retryAfterMs: number;
  declare readonly resetAfterMs: number;
  declare readonly source: DecisionSource;
  declare readonly limits: readonly StampedStatus[];
  /** A single charge gets its list only if that is asked for. */
  #charges: readonly Charge[] | Charge;
  #given: readonly Charge[] | undefined;
  #slots: readonly Slot[] | undefined;

  constructor(
    charges: readonly Charge[] | Charge,
    limits: readonly StampedStatus[],
    reason: RefusalReason | undefined,
    source: DecisionSource = 'store',
    binding: Omit<LimitStatus, 'name' | 'allowed'> = bindingOf(limits) ?? NO_LIMIT,
  ) {
    this.allowed = reason === undefined;
    this.reason = reason;
    this.limit = binding.limit;
    this.remaining = binding.remaining;
    this.retryAfterMs = binding.retryAfterMs;
    this.resetAfterMs = binding.resetAfterMs;
    this.source = source;
    this.limits = limits;
    this.#charges = charges;
  }

  /** As the store had them: no two name the same count. */
  get charges(): readonly Charge[] {
    if ('policy' in this.#charges) this.#charges = [this.#charges];
    return this.#charges;
  }

  /** What it holds under concurrency limits. */
  get slots(): readonly Slot[] {
    return this.#slots ?? [];
  }

  hold(slots: readonly Slot[]): void {
    this.#slots = [...this.slots, ...slots];
  }

  /** One for each of `charges`. */
  get storedResults(): ChargeResult[] {
    let next = 0;
    return this.charges.map((charge) =>
      resultOf(
        charge,
        charge.policy.limits.map(() => this.limits[next++]!),
      ),
    );
  }

  /** One for each charge that the engine was given, in order. Charges on one count all get its status. */
  get results(): ChargeResult[] {
    return this.#given ? resultsAsGiven(this.storedResults, this.#given) : this.storedResults;
  }

  /** Says which charges the decision answers, if the engine changed them on their way to the store. */
  answers(given: readonly Charge[]): this {
    this.#given = given;
    return this;
  }

  /** An admission that no count stands behind. */
  static untouched(charges: readonly Charge[], source: DecisionSource): EngineDecision {
    const statuses = EngineDecision.readEach(charges, (meter) => new StampedStatus(meter, meter.quota, 0, 0));
    return new EngineDecision(charges, statuses, undefined, source);
  }

  /** A refusal that no count stands behind. It suggests trying again in a second. */
  static unanswered(charges: readonly Charge[], reason: 'overloaded' | 'unavailable'): EngineDecision {
    const statuses = EngineDecision.readEach(charges, (meter) => new StampedStatus(meter, 0, 1000, 1000));
    return new EngineDecision(charges, statuses, reason, 'fallback');
  }

  /** Makes a status for each limit of each charge. */
  static readEach(charges: readonly Charge[], read: (meter: Meter, index: number) => StampedStatus): StampedStatus[] {
    const statuses: StampedStatus[] = [];
    for (const { policy } of charges) for (const meter of policy.limits) statuses.push(read(meter, statuses.length));
    return statuses;
  }
}

/** `isTheirs` leaves out of the ticket the slots that another result holds. */
function resultOf(
  charge: Charge,
  limits: readonly StampedStatus[],
  isLocal = charge.isLocal,
  isTheirs?: (slot: StampedStatus) => boolean,
): ChargeResult {
  const { policy, key, cost, isReservation } = charge;
  const taken: Ticket['limits'][number][] = [];
  for (const [i, { id, signature, quota, isHeld }] of policy.limits.entries()) {
    const { stamp } = limits[i]!;
    if (stamp && !(isHeld && isTheirs?.(limits[i]!))) taken.push({ id, signature, quota, stamp });
  }
  const ticket =
    taken.length > 0 ? { scope: policy.scope, key, cost, limits: taken, isReservation, isLocal } : undefined;
  return { charge, allowed: limits.every((status) => status.allowed), limits, ticket };
}

/** Merged charges hold one slot between them, which goes to the first. */
function resultsAsGiven(stored: readonly ChargeResult[], given: readonly Charge[]): ChargeResult[] {
  const counts = new Map<string, { status: StampedStatus; isLocal: boolean | undefined }>();
  for (const { charge, limits } of stored) {
    for (const [i, limit] of charge.policy.limits.entries()) {
      counts.set(countId(charge, limit), { status: limits[i]!, isLocal: charge.isLocal });
    }
  }
  const seen = new Set<StampedStatus>();
  return given.map((charge) => {
    const own = charge.policy.limits.map((limit) => counts.get(countId(charge, limit))!);
    const limits = own.map(({ status }) => status);
    const result = resultOf(charge, limits, own[0]?.isLocal, (slot) => seen.has(slot));
    for (const status of limits) seen.add(status);
    return result;
  });
}

// A limiter that was wrapped may give decisions of its own making, which say nothing of their charges or slots.

export const chargesOf = (decision: Decision): readonly Charge[] | undefined =>
  decision instanceof EngineDecision ? decision.charges : undefined;

export const slotsOf = (decision: Decision): readonly Slot[] =>
  decision instanceof EngineDecision ? decision.slots : [];
