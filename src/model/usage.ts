import type { StampedStatus } from '../algorithms/status.js';

/** What a key has used of one limit. */
export interface Usage {
  /** The limit's name. */
  readonly name: string;
  readonly limit: number;
  /** Can pass `limit` through overage, a settlement or a smaller plan. */
  readonly used: number;
  /** What is left of `limit`, never below 0. A block does not change it. */
  readonly remaining: number;
  /** When the whole quota is available again, or a quota's period ends, in epoch milliseconds. */
  readonly resetAt: number;
}

export function usageOf({ name, limit, used, resetAt }: StampedStatus): Usage {
  return { name, limit, used, remaining: Math.max(0, limit - used), resetAt };
}
