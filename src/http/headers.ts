import type { LimitStatus, StampedStatus } from '../algorithms/status.js';
import { chargesOf, type Decision } from '../model/decision.js';
import type { HeaderDialect } from '../rules/settings.js';
import { type Label, type Labels, labelsOf } from './labels.js';
import { seconds } from './seconds.js';

const NAMES: Record<HeaderDialect, readonly string[]> = {
  'x-ratelimit': ['X-RateLimit-Limit', 'X-RateLimit-Remaining', 'X-RateLimit-Reset'],
  'draft-6': ['RateLimit-Limit', 'RateLimit-Remaining', 'RateLimit-Reset', 'RateLimit-Policy'],
  'draft-7': ['RateLimit', 'RateLimit-Policy'],
  'draft-8': ['RateLimit', 'RateLimit-Policy'],
  'draft-12': ['RateLimit', 'RateLimit-Policy'],
};

export const headerNamesOf = (dialects: readonly HeaderDialect[]): string[] =>
  dialects.flatMap((dialect) => NAMES[dialect]);

/** The drafts' reset must not be later than `Retry-After`, so for a limit that refused it is the wait. */
function resetOf({ retryAfterMs, resetAfterMs }: Omit<LimitStatus, 'name'>): number {
  return seconds(retryAfterMs > 0 && retryAfterMs < Infinity ? retryAfterMs : resetAfterMs);
}

/** A slot is nearly always released long before it expires, which is all that the store can promise. */
export function waitMsOf({ limits, reason, retryAfterMs }: Decision, labels: readonly Label[]): number {
  if (reason !== 'limit' || retryAfterMs === Infinity || !labels.some(({ isHeld }) => isHeld)) return retryAfterMs;
  return Math.max(...limits.map((limit, i) => Math.min(limit.retryAfterMs, labels[i]!.isHeld ? 1000 : Infinity)));
}

function itemsOf({ limits }: Decision, { each }: Labels, remaining: string, reset: string): string {
  let items = '';
  for (let i = 0; i < limits.length; i++) {
    const { name, isHeld } = each[i]!;
    // Nobody can tell when a slot will be released.
    items += `${i > 0 ? ', ' : ''}${name}${remaining}${limits[i]!.remaining}${isHeld ? '' : reset + resetOf(limits[i]!)}`;
  }
  return items;
}

/** Drafts 6 and 7 tell policies apart by their quota alone. */
function unnamedPolicies({ each }: Labels): string {
  const distinct = each.filter(({ quota }, i) => each.findIndex((other) => other.quota === quota) === i);
  return distinct.map(({ quota, window }) => quota + window).join(', ');
}

/** By the store's clock, if a store gave the figures. */
function resetTimeOf(decision: Decision): number {
  const { limits, resetAfterMs } = decision;
  const binding = limits.find((status) => status.resetAfterMs === resetAfterMs) as StampedStatus | undefined;
  return binding?.wholeAt ?? Math.floor((chargesOf(decision)?.[0]?.policy.clock ?? Date.now)()) + resetAfterMs;
}

/** Gives the function that writes a decision as headers, in a new list. */
export function headerWriter(dialects: readonly HeaderDialect[]): (decision: Decision) => string[] {
  const hasLegacy = dialects.includes('x-ratelimit');
  const draft = dialects.find((dialect) => dialect !== 'x-ratelimit');
  return (decision) => {
    const { limit, remaining, limits, reason } = decision;
    // No count stands behind these, so any figure would be made up.
    if (limits.length === 0 || reason === 'unavailable' || reason === 'overloaded') return [];
    const headers = hasLegacy
      ? [
          'x-ratelimit-limit',
          `${limit}`,
          'x-ratelimit-remaining',
          `${remaining}`,
          'x-ratelimit-reset',
          `${seconds(resetTimeOf(decision))}`,
        ]
      : [];
    if (draft === undefined) return headers;
    const labels = labelsOf(decision);
    if (draft === 'draft-8') headers.push('ratelimit', itemsOf(decision, labels, ';r=', ';t='));
    else if (draft === 'draft-12') headers.push('ratelimit', itemsOf(decision, labels, ';a=', ';w='));
    else if (draft === 'draft-7')
      headers.push('ratelimit', `limit=${limit}, remaining=${remaining}, reset=${resetOf(decision)}`);
    else
      headers.push(
        'ratelimit-limit',
        `${limit}`,
        'ratelimit-remaining',
        `${remaining}`,
        'ratelimit-reset',
        `${resetOf(decision)}`,
      );
    headers.push(
      'ratelimit-policy',
      draft === 'draft-6' || draft === 'draft-7' ? unnamedPolicies(labels) : labels.policy,
    );
    return headers;
  };
}
