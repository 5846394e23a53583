import type { MaybePromise } from '../common/promises.js';
import type { PendingDecision, Reservation, Settler } from '../engine/reservation.js';
import type { WaitOptions } from '../engine/waiting/room.js';
import type { ClientPlan } from '../identity/identity.js';
import type { Charge } from '../model/charge.js';
import type { Decision } from '../model/decision.js';
import type { ThresholdEvent, WatchedCharge } from '../model/thresholds.js';
import type { Problem } from '../request/problem.js';
import type { Store } from '../stores/store.js';
import type { Demand, RuleCharge } from './demand.js';
import type { Rule, Terms } from './rule.js';

/** `shadowed` would have been refused. `spared` had room, but was not charged because another rule refused. */
export type RuleOutcome = 'allowed' | 'refused' | 'flagged' | 'shadowed' | 'spared';

/** The hooks of `Thresholds`, for every rule with `notify`. A refund lets a count cross again, so it drops repeats. */
export interface ThresholdListener {
  crossed(event: ThresholdEvent, rule: Rule): void;
  passed?(event: ThresholdEvent, rule: Rule): void;
  charging?(charge: WatchedCharge): void;
}

/** Hears each rule that a request met. The decision may cover other rules too. It must not throw. */
export type OutcomeHook = (charge: RuleCharge, outcome: RuleOutcome, decision: Decision) => void;

/** Hears what a request finally cost under a rule with `metering`, in the rule's unit. It must not throw. */
export type CostHook = (rule: Terms, cost: number) => void;

/** What became of a request's charges. */
export interface Admission {
  /** Whether the request goes on. A flagged one does. */
  readonly allowed: boolean;
  /** The figures to show, which leave out shadow rules. Undefined if there are none. */
  readonly decision: Decision | undefined;
  /** What the engine decided, group by group. */
  readonly decisions: readonly PendingDecision[];
  /** The strictest of the rules that refused. Undefined for a caller on the blocked list. */
  readonly refusedBy: RuleCharge | undefined;
  /** Set in place of a decision, if the request was turned away before anything was counted. */
  readonly problem?: Problem;
  /** The names of the `flag` rules that were exceeded. */
  readonly flags: readonly string[];
  /** The client left while it was delayed or before its address was read, and was charged nothing. */
  readonly abandoned: boolean;
  /** After a refusal, resolves once shadow and `flag` rules have given back their slots and refunds. */
  readonly givingBack?: Promise<void>;
  /** Undefined if nothing remains to be done. */
  readonly reservation: Reservation<RuleCharge> | undefined;
}

/** Hears each request once, whatever rules it met. It must not throw. */
export type AdmissionHook = (
  demand: Demand,
  admission: Omit<Admission, 'flags' | 'reservation'>,
  address?: string,
) => void;

/** What charges are sent to: the engine, or a limiter that stands in front of one and takes a single charge. */
export interface Charger extends Settler {
  consume(charges: readonly Charge[]): MaybePromise<Decision>;
  wait(charges: readonly Charge[], options: WaitOptions): Promise<Decision>;
}

export interface Enforcement {
  readonly engine: Charger;
  /** Given if the monitor is to hear of these rules. A bare limiter tells it by itself. */
  readonly store?: Store;
  readonly onOutcome?: OutcomeHook | undefined;
  readonly onAdmission?: AdmissionHook | undefined;
}

/** A call that names its rule, as the decision service takes it. */
export interface NamedCall extends ClientPlan {
  /** Read as the rule's `by` would read it, so that it shares its count with requests that match the rule. */
  readonly key: string;
  /** Default: the rule's. */
  readonly cost?: number | undefined;
  /** Whether the caller means to settle the cost. */
  readonly wantsReceipt?: boolean;
}

/** How the work that was admitted turned out. */
export interface WorkResult {
  /** Default: what was charged. */
  readonly cost?: number | undefined;
  readonly status?: number | undefined;
}
