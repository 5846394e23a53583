// What Envoy's protocol adds to enforcing a rule: probes, refunds, quota mode, and refusals that are charged.

import type { Stamp, StampedStatus } from '../../../algorithms/status.js';
import { andThen, type MaybePromise } from '../../../common/promises.js';
import type { Engine } from '../../../engine/engine.js';
import { Reservation } from '../../../engine/reservation.js';
import { EngineDecision } from '../../../model/decision.js';
import type { RuleCharge } from '../../../rules/demand.js';
import { enforce, peek } from '../../../rules/enforce.js';
import type { EnvoyLimit } from './matching.js';

/** A descriptor that met a limit. A cost of 0 is a probe, which charges nothing. */
export interface Hit extends RuleCharge {
  readonly limit: EnvoyLimit;
  readonly isRefund: boolean;
  /** Filled in as the store answers. A refund that it could not make has neither. */
  decision: EngineDecision | undefined;
  status: StampedStatus | undefined;
}

/** A refund does not say which charge it is for, so it goes to the latest. */
const LATEST_CHARGE: Stamp = { at: Number.MAX_SAFE_INTEGER, mark: Number.MAX_SAFE_INTEGER };

export const isOver = (hit: Hit): boolean => hit.status?.allowed === false;
const isOwed = ({ limit, cost, status, decision }: Hit): boolean =>
  limit.chargesRefusals && cost > 0 && !status!.stamp && decision!.source !== 'fallback';

const isPlain = ({ limit, cost, rule, isRefund }: Hit): boolean =>
  cost > 0 && !(isRefund || rule.shadow || limit.isQuota || limit.chargesRefusals);

/** Says whether a call passes. The usual call needs nothing that the protocol adds, and is one charge of the engine. */
export function decideHits(engine: Engine, hits: readonly Hit[]): MaybePromise<boolean> {
  if (hits.length === 0 || !hits.every(isPlain)) return decideInSteps(engine, hits);
  return andThen(engine.consume(hits), (decision) => {
    if (hits.length > 1) noteResults(decision);
    else note(hits[0]!, decision, decision.limits);
    return decision.allowed;
  });
}

/** A refused call charges only shadows and `charge_refusals`. */
export async function decideInSteps(engine: Engine, hits: readonly Hit[]): Promise<boolean> {
  const asking = hits.filter((hit) => !hit.isRefund);
  const refunds = hits.filter((hit) => hit.isRefund).map((hit) => adjust(engine, hit, hit.cost, 0));
  const [allowed] = await Promise.all([admit(engine, asking), ...refunds]);
  await Promise.all(asking.filter(isOwed).map((hit) => adjust(engine, hit, 0, hit.cost)));
  return allowed;
}

/** Every ordinary limit must have room, and at least one of those in quota mode. */
async function admit(engine: Engine, hits: readonly Hit[]): Promise<boolean> {
  const quotas = hits.filter(({ limit }) => limit.isQuota);
  const probes = hits.filter(({ limit, cost }) => !limit.isQuota && cost === 0);
  const charges = hits.filter(({ limit, cost }) => !limit.isQuota && cost > 0);
  const probesPass = probes.length === 0 || (await ask(engine, probes, false));
  const allowed = (await ask(engine, charges, probesPass)) && probesPass;
  if (quotas.length === 0) return allowed;

  const hadRoom = await Promise.all(quotas.map((hit) => ask(engine, [hit], allowed)));
  if (!allowed || hadRoom.includes(true)) return allowed;
  const taken = charges.filter(({ rule }) => !rule.shadow);
  if (taken.length > 0) await Reservation.of(engine, taken[0]!.decision!).cancel();
  await ask(engine, taken, false);
  return false;
}

/** A shadow is charged whatever becomes of the call. */
async function ask(engine: Engine, hits: readonly Hit[], mayCharge: boolean): Promise<boolean> {
  const isCharged = ({ cost, rule }: Hit): boolean => cost > 0 && (mayCharge || rule.shadow);
  const unpaid = hits.filter((hit) => !isCharged(hit));
  const admissions = await Promise.all([
    enforce({ engine }, { charges: hits.filter(isCharged) }),
    peek(engine, { charges: unpaid }),
  ]);
  for (const decision of await Promise.all(admissions.flatMap(({ decisions }) => decisions))) {
    if (decision instanceof EngineDecision) noteResults(decision);
  }
  return admissions.every(({ allowed }) => allowed);
}

async function adjust(engine: Engine, hit: Hit, giveBack: number, take: number): Promise<void> {
  const outcome = await engine.adjust([{ ...hit, adjustments: [{ giveBack, take, stamp: LATEST_CHARGE }] }]);
  if (hit.isRefund && !(outcome instanceof Error)) note(hit, outcome, outcome.limits);
}

function noteResults(decision: EngineDecision): void {
  for (const { charge, limits } of decision.results) note(charge as Hit, decision, limits);
}

function note(hit: Hit, decision: EngineDecision, limits: readonly StampedStatus[]): void {
  hit.decision = decision;
  hit.status = limits[0];
}
