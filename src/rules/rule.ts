import type { Meter } from '../algorithms/limit.js';
import type { Unit } from '../common/amounts.js';
import type { Metering } from '../costs/metering.js';
import type { Ban, StoreFailurePolicy } from '../model/policy.js';
import type { Notify } from '../notify/webhook.js';
import type { Match } from '../request/match.js';

/** From the strictest to the gentlest. */
export type Action = 'reject' | 'stale' | 'delay' | 'flag';

/** One part of a rule's `by`. A header's name is in lower case. */
export type KeyPart =
  | { readonly kind: 'client' | 'ip' | 'global' | 'tool' }
  | { readonly kind: 'header' | 'param' | 'attr' | 'body' | 'query' | 'cookie'; readonly name: string };

/** As the file spells it. */
export const labelOf = (part: KeyPart): string => ('name' in part ? `${part.kind}:${part.name}` : part.kind);

export function unitOf({ metering }: Terms): Unit {
  return !metering || metering.actual ? 'requests' : metering.prices ? 'money' : 'tokens';
}

/** What happens around a charge. A rule has these terms, and so has middleware on a bare limiter. */
export interface Terms {
  readonly name: string;
  readonly action: Action;
  readonly shadow: boolean;
  readonly message?: string | undefined;
  /** Whether it counts only MCP's tool calls, and refuses as MCP does. */
  readonly isForTools?: boolean;
  readonly countStatuses?: ReadonlySet<number> | undefined;
  readonly metering?: Metering | undefined;
  readonly maxWaitMs: number;
  readonly maxQueue: number;
}

export const isUncounted = ({ countStatuses }: Terms, status: number | undefined): boolean =>
  status !== undefined && countStatuses?.has(status) === false;

export const isFailure = (status: number | undefined): boolean => status !== undefined && status >= 400;

/** For a request that has reported no cost. What it reserved is given back if it failed. */
export const isFree = (rule: Terms, status: number | undefined): boolean =>
  isUncounted(rule, status) || (rule.metering !== undefined && isFailure(status));

/** It fits a caller who is on each of its lists. No limits means unlimited. */
export interface Override {
  readonly tier?: readonly string[] | undefined;
  readonly region?: readonly string[] | undefined;
  readonly client?: readonly string[] | undefined;
  readonly limits: readonly Meter[];
}

/** How a rule's waiting requests are ordered. Tiers are in lower case. */
export interface Share {
  readonly by: readonly KeyPart[];
  readonly weights: ReadonlyMap<string, number>;
  /** From the highest. Every other tier comes after them. */
  readonly priority: readonly string[];
}

/** A rule of the file, with its defaults filled in. Its name is the scope of its counts. */
export interface Rule extends Terms {
  readonly description?: string | undefined;
  readonly match: Match;
  /** A request that fits any of these is spared. */
  readonly except?: readonly Match[] | undefined;
  readonly by: readonly KeyPart[];
  /** The most bytes of a body that it reads. Undefined means the default. */
  readonly maxBodyBytes?: number | undefined;
  /** With `metering`, it is what a request reserves if its body cannot be seen. */
  readonly cost: number;
  readonly limits: readonly Meter[];
  readonly overrides: readonly Override[];
  readonly share?: Share | undefined;
  readonly lease: number;
  readonly ban?: Ban | undefined;
  readonly notify?: Notify | undefined;
  /** Undefined means the file's. */
  readonly onStoreFailure?: StoreFailurePolicy | undefined;
}

/** Money is not spent on an estimate, unless the rule or its file says so. */
export function failurePolicyOf(rule: Rule, inFile: StoreFailurePolicy | undefined): StoreFailurePolicy {
  return rule.onStoreFailure ?? inFile ?? (unitOf(rule) === 'money' ? 'deny' : 'local');
}
