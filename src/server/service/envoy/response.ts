import { isMapping } from '../../../common/arguments.js';
import { seconds } from '../../../http/seconds.js';
import { type Hit, isOver } from './hits.js';
import type { EnvoyLimit } from './matching.js';
import { type DescriptorStatus, MAX_UINT32, OK, OVER_LIMIT, type RateLimitResponse, structOf } from './messages.js';

/** What one descriptor came to. It has no limit if it matched none, and no hit if nothing is counted for it. */
export interface Matched {
  readonly limit?: EnvoyLimit | undefined;
  readonly hit?: Hit | undefined;
}

const UNMATCHED: DescriptorStatus = { code: OK };
const UNLIMITED: DescriptorStatus = { code: OK, limitRemaining: MAX_UINT32 };

export function responseOf(allowed: boolean, matches: readonly Matched[]): RateLimitResponse {
  const statuses = matches.map(statusOf);
  const response: RateLimitResponse = { overallCode: allowed ? OK : OVER_LIMIT, statuses };
  const waitMs = allowed ? Infinity : waitOf(matches.flatMap(({ hit }) => (hit && !hit.rule.shadow ? [hit] : [])));
  if (waitMs < Infinity) response.responseHeadersToAdd = [{ key: 'retry-after', value: String(seconds(waitMs)) }];

  let metadata: Record<string, unknown> | undefined;
  for (const [i, { limit }] of matches.entries()) {
    if (limit?.metadata && statuses[i]!.code === OK) metadata = merged(metadata ?? {}, limit.metadata);
  }
  if (metadata) response.dynamicMetadata = structOf({ metadata });
  return response;
}

function statusOf({ limit, hit }: Matched): DescriptorStatus {
  if (!hit) return limit ? UNLIMITED : UNMATCHED;
  return {
    code: isOver(hit) && !hit.rule.shadow ? OVER_LIMIT : OK,
    currentLimit: hit.limit.current,
    limitRemaining: hit.status?.allowed ? hit.status.remaining : 0,
    durationUntilReset: { seconds: seconds(hit.status?.resetAfterMs ?? 0) },
  };
}

/** The wait until every ordinary limit has room, and one of those in quota mode. */
function waitOf(hits: readonly Hit[]): number {
  const waits = (isQuota: boolean): number[] =>
    hits.filter((hit) => !hit.isRefund && hit.limit.isQuota === isQuota).map((hit) => hit.status!.retryAfterMs);
  const quotaWaits = waits(true);
  return Math.max(...waits(false), quotaWaits.length > 0 ? Math.min(...quotaWaits) : 0);
}

/** Merges metadata. Where both have a value, the earlier stays. */
function merged(earlier: Record<string, unknown>, later: Record<string, unknown>): Record<string, unknown> {
  const kept = Object.entries(earlier).map(([key, value]) => {
    const other = later[key];
    return [key, isMapping(value) && isMapping(other) ? merged(value, other) : value];
  });
  return { ...later, ...Object.fromEntries(kept) };
}
