import type { Reservation } from '../engine/reservation.js';
import type { RuleCharge } from '../rules/demand.js';
import type { Terms } from '../rules/rule.js';

/** Gives a host such as a Cloudflare Worker the work that must outlive the response. */
export type KeepAlive = (work: Promise<unknown>) => void;

/** What the middleware that one request has passed has done to it. */
export class Trail {
  /** So that a limit which the request meets twice is charged once. */
  readonly charges: RuleCharge[];
  readonly reservations: Reservation<RuleCharge>[];
  /** The rules of each file that it has passed, whether or not they applied. */
  readonly files: (readonly Terms[])[];
  keepAlive: KeepAlive | undefined;

  constructor(earlier?: Trail) {
    this.charges = earlier?.charges.slice() ?? [];
    this.reservations = earlier?.reservations.slice() ?? [];
    this.files = earlier?.files.slice() ?? [];
  }
}

const TRAIL = Symbol('sluicegate.trail');
type Trailed = { [TRAIL]?: Trail };

export const trailOn = (request: object): Trail | undefined => (request as Trailed)[TRAIL];

/** `request` must live exactly as long as the request does. */
export function attachTrail(request: object, trail: Trail = trailOn(request) ?? new Trail()): Trail {
  (request as Trailed)[TRAIL] = trail;
  return trail;
}
