import { andThen } from '../common/promises.js';
import { stopwatchOf } from '../engine/adaptive/stopwatch.js';
import type { Charge } from '../model/charge.js';
import { chargesOf, type Decision } from '../model/decision.js';
import type { Terms } from './rule.js';
import { Timing } from './timing.js';
import type { Admission, Charger, Finish, RuleCharge } from './types.js';

// What an admitted request gives back when it ends.

export const needsFinish = ({ rule, policy }: RuleCharge): boolean =>
  policy.holdsSlots || rule.countStatuses !== undefined || rule.metering !== undefined;

/** With no status the charge stands, or a client could try passwords for free by hanging up. */
export const isUncounted = ({ countStatuses }: Terms, status: number | undefined): boolean =>
  status !== undefined && countStatuses?.has(status) === false;

export const isFailure = (status: number | undefined): boolean => status !== undefined && status >= 400;

/** For a request that has reported no cost. A reservation is given back if the request failed. */
export const isFree = (rule: Terms, status: number | undefined): boolean =>
  isUncounted(rule, status) || (rule.metering !== undefined && isFailure(status));

export const mayHoldSlots = (decision: Decision): boolean =>
  chargesOf(decision)?.some(({ policy }) => policy.holdsSlots) ?? true;

export function undo(engine: Charger, decision: Decision): Promise<unknown> {
  stopwatchOf(decision)?.stop('unused');
  return Promise.all([engine.settle(decision, () => 0), engine.release(decision)]);
}

export function finisher(engine: Charger, charges: readonly RuleCharge[], decisions: Admission['decisions']): Finish {
  const timing = Timing.start(charges, decisions);
  const finish: Finish = (status) => {
    timing?.stop(status);
    const free = charges.filter(({ rule }) => isFree(rule, status));
    const costOf = ({ policy }: Charge): number | undefined =>
      free.some((charge) => charge.policy.scope === policy.scope) ? 0 : undefined;
    const close = (decision: Decision): Promise<unknown> =>
      free.length > 0
        ? Promise.all([engine.settle(decision, costOf), engine.release(decision)])
        : engine.release(decision);
    return Promise.all(decisions.map((pending) => andThen(pending, close)));
  };
  finish.timing = timing;
  return finish;
}
