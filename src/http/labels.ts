import { isAdaptive } from '../algorithms/adaptive/index.js';
import type { Meter } from '../algorithms/limit.js';
import type { LimitStatus } from '../algorithms/status.js';
import type { Unit } from '../common/amounts.js';
import { BoundedMap } from '../common/bounded-map.js';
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

const NEEDS_ESCAPE = /[^ !#-[\]-~]/;

/** JSON with nothing in it but ASCII. */
export function asciiJson(text: string): string {
  if (!NEEDS_ESCAPE.test(text)) return `"${text}"`;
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

/** An adaptive limit's status has what it has found for now. */
const isOverridden = (limit: Meter, status: LimitStatus): boolean => status.limit !== limit.quota && !isAdaptive(limit);

const joined = (each: readonly Label[]): Labels => ({ each, policy: each.map((label) => label.policy).join(', ') });

/** With `statuses`, each limit has the amount that its status gives. */
function labelsOfAll(policies: readonly Policy[], statuses?: readonly LimitStatus[]): Labels {
  const taken = new Set<string>();
  let next = 0;
  const each = policies.flatMap((policy) =>
    policy.limits.map((limit) => {
      const name = nameOf(policy, limit);
      const distinct = taken.has(name) ? `${name}-${taken.size + 1}` : name;
      taken.add(distinct);
      const status = statuses?.[next++];
      return labelOf(status && isOverridden(limit, status) ? limit.withQuota(status.limit) : limit, distinct);
    }),
  );
  return joined(each);
}

/** A path of policies leads to the labels of that very list. It lives no longer than they do. */
interface Known {
  labels?: Labels;
  /** By the amounts. */
  overridden?: BoundedMap<string, Labels>;
  next?: WeakMap<Policy, Known>;
}

const root: Known = {};
/** The decision service may be sent any list of rules, and there are too many such lists to keep. */
const MAX_REMEMBERED_LENGTH = 4;
const MAX_OVERRIDES_REMEMBERED = 256;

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
  const { limits } = decision;
  for (let i = 0, next = 0; i < charges.length; i++) {
    for (const limit of charges[i]!.policy.limits) {
      const status = limits[next++];
      if (status && isOverridden(limit, status))
        return overriddenLabels(
          known,
          charges.map(({ policy }) => policy),
          limits,
        );
    }
  }
  return known.labels;
}

function overriddenLabels(known: Known, policies: readonly Policy[], statuses: readonly LimitStatus[]): Labels {
  known.overridden ??= new BoundedMap(MAX_OVERRIDES_REMEMBERED);
  return known.overridden.getOrMake(statuses.map(({ limit }) => limit).join(), () => labelsOfAll(policies, statuses));
}
