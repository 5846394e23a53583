import { type AdaptiveConcurrency, isAdaptive } from '../../algorithms/adaptive/index.js';
import type { StampedStatus } from '../../algorithms/status.js';
import { andThen, type MaybePromise } from '../../common/promises.js';
import { type Charge, countId } from '../../model/charge.js';
import { type Decision, EngineDecision, type RefusalReason } from '../../model/decision.js';
import type { Policy } from '../../model/policy.js';
import { Pool } from './pool.js';
import { AdaptiveSlot } from './slot.js';

/** From this many keys on, the idle ones are forgotten. */
const MAX_IDLE_POOLS = 10_000;

type AskStore = (stored: readonly Charge[]) => MaybePromise<EngineDecision>;

/** How one key stands under an adaptive limit. */
export interface AdaptiveLoad {
  readonly scope: string;
  readonly key: string;
  readonly limit: number;
  /** The calls whose answer has not begun. */
  readonly inFlight: number;
}

export const hasAdaptive = (charges: readonly Charge[]): boolean =>
  charges.some(({ policy }) => policy.holdsSlots && policy.limits.some(isAdaptive));

const storedPolicies = new WeakMap<Policy, Policy>();

/** What a store sees of the charges. The policies are kept, since stores encode each only once. */
export function withoutAdaptive(charges: readonly Charge[]): Charge[] {
  return charges.flatMap((charge) => {
    const { policy } = charge;
    if (!hasAdaptive([charge])) return charge;
    if (!storedPolicies.has(policy))
      storedPolicies.set(policy, policy.with({ limits: policy.limits.filter((limit) => !isAdaptive(limit)) }));
    const stored = storedPolicies.get(policy)!;
    return stored.limits.length > 0 ? { ...charge, policy: stored } : [];
  });
}

/** The figures that are a client's own. An adaptive limit is the server's, and no client can pace itself by it. */
export function storedPartOf(decision: Decision): Decision {
  if (!(decision instanceof EngineDecision)) return decision;
  const { charges, limits, reason, source } = decision;
  const meters = charges.flatMap(({ policy }) => policy.limits);
  const stored = limits.filter((_, i) => !isAdaptive(meters[i]!));
  return new EngineDecision(withoutAdaptive(charges), stored, reason, source);
}

/** A decision that was dropped can never be released. */
let dropped: FinalizationRegistry<readonly AdaptiveSlot[]> | undefined;

function releaseAll(slots: readonly AdaptiveSlot[]): void {
  for (const slot of slots) slot.release();
}

const isStored = ({ policy }: Charge): boolean => !policy.limits.every(isAdaptive);

/** Decides adaptive limits in this process, and leaves a call's other limits to the store. */
export class AdaptiveLimits {
  readonly #pools = new Map<string, Pool>();
  readonly #now: () => number;
  readonly #onRoom: (charges: readonly Charge[]) => void;
  #sweepAt = MAX_IDLE_POOLS;

  constructor(now: () => number, onRoom: (charges: readonly Charge[]) => void) {
    this.#now = now;
    this.#onRoom = onRoom;
  }

  get loads(): AdaptiveLoad[] {
    const now = this.#now();
    return Array.from(this.#pools.values(), ({ scope, key, controller }) => ({
      scope,
      key,
      limit: controller.limitAt(now),
      inFlight: controller.inFlight,
    }));
  }

  /** The slots are taken first, so that a call that is shed never reaches the store. */
  consume(charges: readonly Charge[], ask: AskStore): MaybePromise<EngineDecision> {
    const stored = withoutAdaptive(charges);
    const { taken, statuses, reason } = this.#read(charges, 1);
    if (reason) return merged(charges, statuses, EngineDecision.untouched(stored, 'store'), reason);
    const slots = taken.map(({ pool, charge }) => new AdaptiveSlot(pool, this.#now, this.#wakerFor(charge)));
    return andThen(askAbout(stored, ask), (answer) => {
      if (!answer.allowed) {
        releaseAll(slots);
        return merged(charges, this.#read(charges, 0).statuses, answer);
      }
      const decision = merged(charges, statuses, answer);
      for (const slot of slots) slot.restartTiming();
      decision.hold(slots);
      dropped ??= new FinalizationRegistry(releaseAll);
      dropped.register(decision, slots);
      return decision;
    });
  }

  /** For an operation that takes no slot. */
  async peek(charges: readonly Charge[], ask: AskStore): Promise<EngineDecision> {
    const answer = await askAbout(withoutAdaptive(charges), ask);
    const { statuses, reason } = this.#read(charges, 0);
    return merged(charges, statuses, answer, answer.reason ?? reason);
  }

  /** A key that has stored limits too is blocked in the store, for every process. */
  administer(operation: 'block' | 'reset', charge: Charge): void {
    const now = this.#now();
    for (const limit of charge.policy.limits.filter(isAdaptive)) {
      if (operation === 'reset') this.#pools.delete(countId(charge, limit));
      else if (!isStored(charge)) this.#poolOf(charge, limit, now).blockedUntil = now + charge.cost;
    }
  }

  #read(
    charges: readonly Charge[],
    taking: 0 | 1,
  ): { taken: { pool: Pool; charge: Charge }[]; statuses: StampedStatus[]; reason?: RefusalReason } {
    const now = this.#now();
    if (this.#pools.size >= this.#sweepAt) this.#sweep(now);
    const taken: { pool: Pool; charge: Charge }[] = [];
    const statuses = charges.flatMap((charge) =>
      charge.policy.limits.filter(isAdaptive).map((limit) => {
        const pool = this.#poolOf(charge, limit, now);
        taken.push({ pool, charge });
        return pool.status(limit, taking, now);
      }),
    );
    if (statuses.every(({ allowed }) => allowed)) return { taken, statuses };
    return { taken, statuses, reason: taken.some(({ pool }) => pool.blockedUntil > now) ? 'blocked' : 'overloaded' };
  }

  // A closure made beside the decision would keep that alive, and it could then never be seen to be dropped.
  #wakerFor(charge: Charge): () => void {
    return () => this.#onRoom([charge]);
  }

  /** A limit whose bounds have changed keeps what it has learned. */
  #poolOf(charge: Charge, limit: AdaptiveConcurrency, now: number): Pool {
    const id = countId(charge, limit);
    const pool = this.#pools.get(id) ?? new Pool(charge.policy.scope, charge.key, limit, now);
    this.#pools.set(id, pool);
    pool.controller.bounds = limit;
    return pool;
  }

  #sweep(now: number): void {
    for (const [id, pool] of this.#pools) if (pool.isIdle(now)) this.#pools.delete(id);
    this.#sweepAt = Math.max(MAX_IDLE_POOLS, 2 * this.#pools.size);
  }
}

const askAbout = (stored: readonly Charge[], ask: AskStore): MaybePromise<EngineDecision> =>
  stored.length > 0 ? ask(stored) : EngineDecision.untouched(stored, 'store');

/** Puts the adaptive limits' statuses back among those that the store gave. */
function merged(
  charges: readonly Charge[],
  adaptive: readonly StampedStatus[],
  stored: EngineDecision,
  reason: RefusalReason | undefined = stored.reason,
): EngineDecision {
  let [nextAdaptive, nextStored, nextCharge] = [0, 0, 0];
  const statuses = EngineDecision.readEach(charges, (limit) =>
    isAdaptive(limit) ? adaptive[nextAdaptive++]! : stored.limits[nextStored++]!,
  );
  const counted = charges.map((charge) =>
    isStored(charge) && stored.charges[nextCharge++]!.isLocal ? { ...charge, isLocal: true } : charge,
  );
  return new EngineDecision(counted, statuses, reason, stored.source).answers(charges);
}
