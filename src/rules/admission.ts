import { type Decision, EngineDecision } from '../model/decision.js';
import type { RuleCharge } from './demand.js';
import type { Admission } from './types.js';

export const NONE: readonly never[] = [];

export function admission(
  decision: Decision | undefined,
  decisions: Admission['decisions'],
  refusedBy?: RuleCharge,
  reservation?: Admission['reservation'],
): Admission {
  const allowed = decision?.allowed ?? true;
  return { allowed, decision, decisions, refusedBy, flags: NONE, abandoned: false, reservation };
}

/** For a request that meets no rule. */
export const UNLIMITED: Admission = admission(undefined, NONE);

/** For a request whose client has left. Nobody will read the refusal, which keeps it from the handler. */
export const ABANDONED: Admission = {
  ...admission(EngineDecision.unanswered([], 'overloaded'), NONE),
  abandoned: true,
};

export const BLOCKED: Admission = admission(
  Object.assign(new EngineDecision([], [], 'blocked'), { retryAfterMs: Infinity }),
  NONE,
);
