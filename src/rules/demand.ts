import type { Estimate } from '../costs/estimate.js';
import type { ModelCall } from '../costs/model-call.js';
import type { Sharing } from '../engine/waiting/waiter.js';
import type { Caller } from '../identity/clients.js';
import type { Listing } from '../identity/identity.js';
import type { Charge } from '../model/charge.js';
import type { RequestBody } from '../request/facts.js';
import type { Problem } from '../request/problem.js';
import type { Terms } from './rule.js';

/** Its key is safe to show and to log: `client:acme`, `ip:203.0.113.7`, `global`, `param:id=42`. */
export interface RuleCharge extends Charge {
  readonly rule: Terms;
  /** With an `estimate`, deciding the charge lowers it to what there is room for. */
  cost: number;
  /** Its place among those who wait, if the rule shares. */
  readonly sharing?: Sharing;
  /** What `cost` was reserved for, if the rule counts a language model's usage and has seen the request. */
  readonly call?: ModelCall;
  readonly estimate?: Estimate;
}

/** What the rules ask of one request. */
export class Demand {
  constructor(
    readonly charges: readonly RuleCharge[],
    /** Undefined if nothing needed to know who is calling. */
    readonly caller?: Caller | undefined,
    /** What settles the request with no count: a list that its caller is on, or a fault of its own. */
    readonly verdict?: Listing | Problem | undefined,
    /** Undefined unless a rule has read it. */
    readonly body?: RequestBody | undefined,
    /** Undefined unless a rule has read the request as a call to a language model. */
    readonly call?: ModelCall | 'free' | undefined,
  ) {}
}
