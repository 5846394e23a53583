import { isWhole, type TokenUsage } from '../usage.js';
import { chatCompletions } from './chat-completions.js';
import { embeddings } from './embeddings.js';
import type { AnswerProgress, Format, Json } from './format.js';
import { messages } from './messages.js';
import { responses } from './responses.js';

/** A response is read by its shape, whatever its path. The first format that knows a usage's words takes it. */
export const FORMATS: readonly Format[] = [embeddings, chatCompletions, responses, messages];

export function readUsage(usage: Json): TokenUsage | undefined {
  for (const format of typeof usage === 'object' && usage !== null ? FORMATS : []) {
    const read = format.readUsage(usage);
    if (read) return read;
  }
  return undefined;
}

export function readEvent(event: Json, progress: AnswerProgress): void {
  if (typeof event !== 'object' || event === null) return;
  progress.hasFailed ||= event.type === 'error';
  for (const format of FORMATS) format.readEvent?.(event, progress);
}

/** Adds what an answer says beside its usage. It builds the usage anew, since spreading one is slow. */
export function servedBy(
  usage: TokenUsage,
  model: string | undefined,
  tier: string | undefined,
  searches = 0,
): TokenUsage {
  const { input, cachedInput, cacheWrite, cacheWrite1h, audioInput, output, audioOutput, passes, speed } = usage;
  return {
    input,
    cachedInput,
    cacheWrite,
    cacheWrite1h,
    audioInput,
    output,
    audioOutput,
    passes,
    model: usage.model ?? model,
    tier: usage.tier ?? tier?.toLowerCase(),
    speed,
    searches: usage.searches ?? (searches || undefined),
  };
}

/** For a usage that the application vouches for, so one with no word of output had none. Undefined if it is unsound. */
export function givenUsage(given: Json, model?: string, tier?: string): TokenUsage | undefined {
  const usage = readUsage(given?.prompt_tokens === undefined ? given : { completion_tokens: 0, ...given });
  return isWhole(usage) ? servedBy(usage!, model, tier) : undefined;
}
