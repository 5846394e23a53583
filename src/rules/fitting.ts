import { andThen, type MaybePromise } from '../common/promises.js';
import type { Engine } from '../engine/engine.js';
import { Reservation } from '../engine/reservation.js';
import type { Charge } from '../model/charge.js';
import type { ChargeResult, Decision, EngineDecision } from '../model/decision.js';
import type { RuleCharge } from './demand.js';
import type { Charger } from './types.js';

// No guess may refuse a model call: one that has no room for its estimate reserves what is left. The store still
// decides each try atomically, so of the calls that see the same remainder, on whichever instances, one gets it.

/** A try is lost only when another call has taken room since the last look. */
const MAX_TRIES = 8;

type DecideCharges = (charges: readonly Charge[]) => MaybePromise<Decision>;

interface Fit {
  readonly cost: number;
  readonly floor: number;
  readonly hasRoom: boolean;
}

const canShrink = ({ estimate, cost }: RuleCharge): boolean => estimate !== undefined && estimate.least < cost;

/** Consumes the charges, or has them `wait`, and lowers each one's `cost` to what it has reserved, or was refused. */
export function fitted(engine: Charger, charges: readonly RuleCharge[], wait?: DecideCharges): MaybePromise<Decision> {
  if (!charges.some(canShrink)) return wait ? wait(charges) : engine.consume(charges);
  // Only a rule set makes estimates, and it charges the engine itself.
  const own = engine as Engine;
  const ask = wait ?? ((each: readonly Charge[]) => engine.consume(each));
  return andThen(attempt(charges, ask, false), (decision) =>
    decision.reason === 'limit' ? shrinking(own, charges, ask) : decision,
  );
}

/** Only the last try counts toward a ban or a threshold. The engine gets copies, since it keeps them and their costs will change. */
function attempt(charges: readonly RuleCharge[], ask: DecideCharges, isLast: boolean): MaybePromise<Decision> {
  const copies = charges.map((charge) =>
    isLast ? { ...charge } : Object.assign({ isTentative: true }, charge, { policy: charge.policy.withoutBan() }),
  );
  return andThen(ask(copies), (decision) => (decision as EngineDecision).answers(charges));
}

async function shrinking(engine: Engine, charges: readonly RuleCharge[], ask: DecideCharges): Promise<Decision> {
  for (let tries = 1; ; tries++) {
    const stated = charges.map(({ policy, key, cost, estimate }) => ({ policy, key, cost: estimate?.stated ?? cost }));
    const fits = (await engine.peek(stated)).results.map((result, i) => fitOf(charges[i]!, result));
    // A refusal is remembered for a moment, so the very same costs would get it again.
    const isRepeat = fits.every(({ cost }, i) => cost === charges[i]!.cost);
    for (const [i, { cost, floor }] of fits.entries()) charges[i]!.cost = Math.max(floor, cost - Number(isRepeat));
    const isShort = fits.some(({ hasRoom }) => !hasRoom);
    const isLast = tries === MAX_TRIES;
    const decision = await attempt(charges, ask, isShort || isLast);
    if (isLast || (decision.allowed ? !isShort : isShort || decision.reason !== 'limit')) return decision;
    // Room came after the look, so the call must not keep its place with no more than its floor.
    if (decision.allowed) await Reservation.of(engine, decision as EngineDecision).cancel();
  }
}

/** The least that a charge may reserve, and what it should ask for, given a peek at what it has stated. */
function fitOf({ policy, cost, estimate }: RuleCharge, { allowed, limits }: ChargeResult): Fit {
  if (!estimate) return { cost, floor: cost, hasRoom: allowed };
  const isAboveWholeLimit = limits.some(({ retryAfterMs }) => retryAfterMs === Infinity);
  const floor = isAboveWholeLimit ? estimate.least : estimate.stated;
  const lefts = policy.limits.map(({ isHeld, allowance, quota }, i) => {
    const { allowed, remaining, used, capacity } = limits[i]!;
    if (isHeld) return allowed ? Infinity : 0;
    return remaining + Math.max(0, allowance - quota - Math.max(0, used - capacity));
  });
  const left = Math.min(...lefts);
  return { cost: Math.max(floor, Math.min(left, estimate.most)), floor, hasRoom: left >= floor };
}
