import type { Meter } from '../algorithms/limit.js';
import type { LimitStatus } from '../algorithms/status.js';
import type { Unit } from '../common/amounts.js';
import { chargesOf, type Decision } from '../model/decision.js';
import type { Policy } from '../model/policy.js';
import { seconds } from './seconds.js';

/** How one limit is written in headers and refusals. */
export interface Label {
  /** A quoted string, valid in Structured Fields and in JSON alike. */
  readonly name: string;
  readonly quota: number;
  /** Such as `;w=60`. For a concurrency limit it is how long a slot can last. */
  readonly window: string;
  readonly isHeld: boolean;
  /** Undefined for a concurrency limit. */
  readonly unit?: Unit | undefined;
  /** Its item in `RateLimit-Policy`. */
  readonly policy: string;
  /** In plain words. */
  readonly description: string;
}

export interface Labels {
  /** One for each of a decision's limits. */
  readonly each: readonly Label[];
  /** The whole of `RateLimit-Policy`. */
  readonly policy: string;
}

/** A name as printable ASCII that cannot end a string or a list item. */
export function safeName(name: string): string {
  return name.toWellFormed().replace(/[^ -~]+|["\\%,;]/g, encodeURIComponent);
}

/** JSON with nothing in it but ASCII. */
export function asciiJson(text: string): string {
  return JSON.stringify(text).replace(/[^ -~]/g, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** A limit that was given a name goes by it. Another goes by its rule's or limiter's. */
function nameOf({ scope, limits }: Policy, { name, hasDefaultName }: Meter): string {
  if (scope[0] === '\0' || !hasDefaultName) return name;
  return limits.length === 1 ? scope : `${scope}.${name}`;
}

/** A limiter's name, or that of its first limit if it has none. */
export function limiterNameOf(decision: Decision): string {
  const scope = chargesOf(decision)?.[0]?.policy.scope;
  return scope && scope[0] !== '\0' ? scope : (decision.limits[0]?.name ?? 'limit');
}

function labelOf(limit: Meter, plainName: string): Label {
  const name = `"${safeName(plainName)}"`;
  const { quota, isHeld } = limit;
  const window = `;w=${seconds(limit.windowMs)}`;
  const policy = `${name};q=${quota}${isHeld ? ';qu="concurrent-requests"' : window}`;
  const unit = isHeld ? undefined : limit.unit;
  return { name, quota, window, isHeld, unit, policy, description: limit.describe() };
}

/** All that a decision of a wrapper's own making says about a limit. */
function labelOfStatus({ name: plainName, limit: quota }: LimitStatus): Label {
  const name = `"${safeName(plainName)}"`;
  return { name, quota, window: '', isHeld: false, policy: `${name};q=${quota}`, description: `${quota}` };
}

const joined = (each: readonly Label[]): Labels => ({ each, policy: each.map((label) => label.policy).join(', ') });

function labelsOfAll(policies: readonly Policy[]): Labels {
  const taken = new Set<string>();
  const each = policies.flatMap((policy) =>
    policy.limits.map((limit) => {
      const name = nameOf(policy, limit);
      const distinct = taken.has(name) ? `${name}-${taken.size + 1}` : name;
      taken.add(distinct);
      return labelOf(limit, distinct);
    }),
  );
  return joined(each);
}

/** A path of policies leads to the labels of that very list. It lives no longer than they do. */
interface Known {
  labels?: Labels;
  next?: WeakMap<Policy, Known>;
}

const root: Known = {};
/** The decision service may be sent any list of rules, and there are too many such lists to keep. */
const MAX_REMEMBERED_LENGTH = 4;

export function labelsOf(decision: Decision): Labels {
  const charges = chargesOf(decision);
  if (!charges) return joined(decision.limits.map(labelOfStatus));
  let known: Known = charges.length <= MAX_REMEMBERED_LENGTH ? root : {};
  for (let i = 0; i < charges.length; i++) {
    known.next ??= new WeakMap();
    let next = known.next.get(charges[i]!.policy);
    if (!next) {
      next = {};
      known.next.set(charges[i]!.policy, next);
    }
    known = next;
  }
  known.labels ??= labelsOfAll(charges.map(({ policy }) => policy));
  return known.labels;
}
