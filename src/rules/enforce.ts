import { andThen, type MaybePromise } from '../common/promises.js';
import type { Engine } from '../engine/engine.js';
import { monitoring } from '../engine/monitor.js';
import { Rehearsal } from '../engine/rehearsal.js';
import { type PendingDecision, Reservation } from '../engine/reservation.js';
import type { Charge } from '../model/charge.js';
import { chargesOf, type Decision, EngineDecision } from '../model/decision.js';
import type { RequestFacts } from '../request/facts.js';
import { backendOf } from '../stores/store.js';
import { ABANDONED, admission, BLOCKED, NONE, UNLIMITED } from './admission.js';
import type { Demand, RuleCharge } from './demand.js';
import { fitted } from './fitting.js';
import type { Action } from './rule.js';
import { isFree, isUncounted, unitOf } from './rule.js';
import { isDelayed, stagesOf, waitOptionsFor } from './stages.js';
import type { Admission, Charger, Enforcement, RuleOutcome } from './types.js';

// Middleware on a bare limiter runs this too, so it imports nothing that reads files.

const STRICTNESS: Record<Action, number> = { reject: 3, stale: 2, delay: 1, flag: 0 };

export const canRefuse = ({ rule }: Pick<RuleCharge, 'rule'>): boolean => !rule.shadow && rule.action !== 'flag';
const refusesAtOnce = (charge: RuleCharge): boolean => canRefuse(charge) && !isDelayed(charge);

export const staysOpen = ({ rule, policy }: RuleCharge): boolean =>
  policy.holdsSlots || rule.countStatuses !== undefined || rule.metering !== undefined;

export const mayHoldSlots = (decision: Decision): boolean =>
  chargesOf(decision)?.some(({ policy }) => policy.holdsSlots) ?? true;

const reserve = (engine: Charger, charges: readonly RuleCharge[], decisions: Admission['decisions']) =>
  new Reservation(engine, charges, decisions, ({ rule }, status) =>
    isUncounted(rule, status) ? 'uncounted' : isFree(rule, status) ? 'refunded' : undefined,
  );

type Origin = Partial<Pick<RequestFacts, 'signal' | 'address'>>;

/** Puts a request's charges through the engine, as their rules' actions ask. It answers at once when the engine does. */
export function enforce(rules: Enforcement, demand: Demand, request?: Origin): MaybePromise<Admission> {
  const admitting = demand.verdict ? admissionOn(demand.verdict) : admit(monitored(rules), demand.charges, request);
  if (!rules.onAdmission) return admitting;
  return andThen(admitting, (admission) => {
    rules.onAdmission!(demand, admission, request?.address);
    return admission;
  });
}

function monitored(rules: Enforcement): Enforcement {
  const { monitor } = monitoring;
  if (!monitor || !rules.store) return rules;
  monitor.using(backendOf(rules.store));
  return {
    engine: rules.engine,
    onOutcome(charge, outcome, decision) {
      rules.onOutcome?.(charge, outcome, decision);
      monitor.decided({ name: charge.rule.name, outcome, unit: unitOf(charge.rule), charge, decision });
    },
  };
}

function admissionOn(verdict: NonNullable<Demand['verdict']>): Admission {
  if (typeof verdict === 'object') return { ...UNLIMITED, allowed: false, problem: verdict };
  return verdict === 'blocked' ? BLOCKED : UNLIMITED;
}

function admit(rules: Enforcement, charges: readonly RuleCharge[], request?: Origin): MaybePromise<Admission> {
  if (charges.length === 0) return UNLIMITED;
  if (!charges.every(request?.signal ? refusesAtOnce : canRefuse)) return enforceInGroups(rules, charges, request);
  const decision = fitted(rules.engine, charges);
  if (decision instanceof Promise) return decision.then((known) => conclude(rules, charges, known));
  return conclude(rules, charges, decision);
}

/** What `enforce` would give, without charging, waiting or reporting. */
export async function peek(engine: Engine, demand: Demand): Promise<Admission> {
  const ask = (group: readonly Charge[]): Promise<Decision> => engine.peek(group);
  return enforce({ engine: { consume: ask, wait: ask, settle: async () => true, release: async () => {} } }, demand);
}

/** For charges that pass or fail together. */
function conclude(
  { engine, onOutcome }: Enforcement,
  charges: readonly RuleCharge[],
  decision: Decision,
  decisions = [decision],
): Admission {
  const over = decision.allowed ? NONE : chargesOverLimit(charges, decision);
  if (onOutcome) {
    const usual = decision.allowed ? 'allowed' : 'spared';
    for (const charge of charges) onOutcome(charge, over.includes(charge) ? 'refused' : usual, decision);
  }
  if (!decision.allowed)
    return admission(decision, decisions, over.reduce<RuleCharge | undefined>(stricter, undefined));
  const isOpen = charges.some(staysOpen) || mayHoldSlots(decision);
  return admission(decision, decisions, undefined, isOpen ? reserve(engine, charges, decisions) : undefined);
}

const stricter = (a: RuleCharge | undefined, b: RuleCharge): RuleCharge =>
  a && STRICTNESS[a.rule.action] >= STRICTNESS[b.rule.action] ? a : b;

function chargesOverLimit(charges: readonly RuleCharge[], refusal: Decision): readonly RuleCharge[] {
  if (charges.length === 1 || !(refusal instanceof EngineDecision)) return charges;
  const over = new Set(refusal.results.flatMap(({ charge, allowed }) => (allowed ? [] : charge)));
  return charges.filter((charge) => over.has(charge));
}

/** Shadow and flag rules are each decided on their own, so that they neither stop the others nor depend on them. */
function enforceInGroups(
  rules: Enforcement,
  charges: readonly RuleCharge[],
  request: Origin | undefined,
): MaybePromise<Admission> {
  const { engine, onOutcome } = rules;
  const alone = (charge: RuleCharge, whenOver: RuleOutcome, onHeld?: () => void): MaybePromise<Decision> =>
    andThen(fitted(engine, [charge], onHeld && rehearsedWait(engine, charge, onHeld)), (decision) => {
      onOutcome?.(charge, decision.allowed ? 'allowed' : whenOver, decision);
      return decision;
    });
  // Only a rule set has shadow rules, and it charges the engine itself.
  const shadow = (charge: RuleCharge): PendingDecision =>
    request?.signal && isDelayed(charge)
      ? new Rehearsal((engine as Engine).store, (onHeld) => alone(charge, 'shadowed', onHeld))
      : alone(charge, 'shadowed');
  const flagging = charges.filter(({ rule }) => rule.action === 'flag' && !rule.shadow);
  const shadows = charges.filter(({ rule }) => rule.shadow).map(shadow);
  const flagged = flagging.map((charge) => alone(charge, 'flagged'));
  const binding = charges.filter(canRefuse);
  const main =
    request?.signal && binding.some(isDelayed) ? delay(rules, binding, request.signal()) : admit(rules, binding);

  const join = ([main, ...flagged]: [Admission, ...Decision[]]): Admission => {
    const others = [...flagged, ...shadows];
    const decisions = [...main.decisions, ...others];
    if (!main.allowed) {
      const admitted = reserve(engine, charges, others);
      return { ...main, decisions, givingBack: main.abandoned ? admitted.cancel() : admitted.end(429) };
    }
    const isOpen = main.reservation || charges.some(staysOpen) || flagged.some(mayHoldSlots);
    return {
      ...main,
      decision: combined(main.decision ? [main.decision, ...flagged] : flagged),
      decisions,
      flags: flagging.filter((_, i) => !flagged[i]!.allowed).map(({ rule }) => rule.name),
      reservation: isOpen ? reserve(engine, charges, decisions) : undefined,
    };
  };
  const all = [main, ...flagged] as const;
  return all.some((each) => each instanceof Promise) ? Promise.all(all).then(join) : join(all as never);
}

function rehearsedWait(
  engine: Charger,
  charge: RuleCharge,
  onHeld: () => void,
): (tried: readonly Charge[]) => Promise<Decision> {
  const optionsFor = waitOptionsFor([charge], undefined);
  return (tried) => engine.wait(tried, { ...optionsFor([charge]), onHeld });
}

/** A request that is refused at one stage gets back what the earlier ones took. */
async function delay(rules: Enforcement, charges: readonly RuleCharge[], signal?: AbortSignal): Promise<Admission> {
  const { engine } = rules;
  const optionsFor = waitOptionsFor(charges, signal);
  const unlessAborted = (error: unknown): undefined => {
    if (!signal?.aborted) throw error;
  };
  const passed: Decision[] = [];
  for (const stage of stagesOf(charges)) {
    const decision = await (isDelayed(stage[0]!)
      ? Promise.resolve(fitted(engine, stage, (each) => engine.wait(each, optionsFor(stage)))).catch(unlessAborted)
      : fitted(engine, stage));
    if (!decision?.allowed) {
      await reserve(engine, charges, passed).cancel();
      return decision ? conclude(rules, charges, decision) : ABANDONED;
    }
    passed.push(decision);
  }
  return conclude(rules, charges, combined(passed)!, passed);
}

/** Several decisions as one, to be shown and never settled. */
function combined(decisions: readonly Decision[]): Decision | undefined {
  if (decisions.length <= 1) return decisions[0];
  const { reason, source } = decisions.find((decision) => !decision.allowed) ?? decisions[0]!;
  const parts = decisions as readonly EngineDecision[];
  const limits = parts.flatMap((decision) => decision.limits);
  return new EngineDecision(
    parts.flatMap((decision) => decision.charges),
    limits,
    reason,
    source,
  );
}
