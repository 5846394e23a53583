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
const trailsBeside = new WeakMap<object, Trail>();

/** The same for a request of Node's and for a proxy or an heir of it, as the trail's own property would be. */
const identityOf = (request: object): object => (request as { rawHeaders?: object }).rawHeaders ?? request;

export const trailOn = (request: object): Trail | undefined =>
  (request as Trailed)[TRAIL] ?? trailsBeside.get(identityOf(request));

/** `request` must live exactly as long as the request does. */
export function attachTrail(request: object, given?: Trail): Trail {
  const known = trailOn(request);
  const trail = given ?? known ?? new Trail();
  if (trail !== known) (request as Trailed)[TRAIL] = trail;
  return trail;
}

/** `attachTrail` for a request of Express, whose whole shape V8 copies for each property that it is given. */
export function keepTrailBeside(request: object): Trail {
  const trail = trailOn(request) ?? new Trail();
  trailsBeside.set(identityOf(request), trail);
  return trail;
}
