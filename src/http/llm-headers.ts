import type { LimitStatus } from '../algorithms/status.js';
import type { Decision } from '../model/decision.js';
import { labelsOf } from './labels.js';

// The rate limit headers that OpenAI's and Anthropic's SDKs read, for `errors: llm`.

const UNITS = ['requests', 'tokens'] as const;

export const LLM_HEADER_NAMES: readonly string[] = [
  ...UNITS.flatMap((unit) => ['limit', 'remaining', 'reset'].map((figure) => `x-ratelimit-${figure}-${unit}`)),
  ...['retry-after-ms', 'x-should-retry'],
];

/** For requests and for tokens, the limit that has least left. */
export function llmLimitHeaders(decision: Decision): string[] {
  const headers: string[] = [];
  if (decision.reason === 'unavailable' || decision.reason === 'overloaded') return headers;
  const labels = labelsOf(decision).each;
  for (const unit of UNITS) {
    let least: LimitStatus | undefined;
    for (const [i, status] of decision.limits.entries()) {
      if (labels[i]!.unit === unit && status.remaining < (least?.remaining ?? Infinity)) least = status;
    }
    if (!least) continue;
    headers.push(`x-ratelimit-limit-${unit}`, `${least.limit}`, `x-ratelimit-remaining-${unit}`, `${least.remaining}`);
    headers.push(`x-ratelimit-reset-${unit}`, `${least.resetAfterMs / 1000}s`);
  }
  return headers;
}
