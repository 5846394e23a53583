import { chatCompletions } from './chat-completions.js';
import { embeddings } from './embeddings.js';
import type { Format, Json, Progress, TokenUsage } from './format.js';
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

export function readEvent(event: Json, progress: Progress): void {
  if (typeof event === 'object' && event !== null) for (const format of FORMATS) format.readEvent?.(event, progress);
}

/** For a usage that the application vouches for, so one with no word of output had none. Undefined if it is unsound. */
export function givenUsage(given: Json): TokenUsage | undefined {
  const usage = readUsage(given?.prompt_tokens === undefined ? given : { completion_tokens: 0, ...given });
  return usage?.input === undefined || usage.output === undefined ? undefined : usage;
}
