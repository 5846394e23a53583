import { type Format, type Json, lengthOf, usageWithDetails } from './format.js';

/** The last chunk, which a stream has only if `stream_options.include_usage` asks for it. */
export const isUsageChunk = (event: Json): boolean => Boolean(event?.usage) && !event.choices?.length && !event.type;

function charactersIn(choice: Json): number {
  const delta = choice?.delta;
  let characters = lengthOf(choice?.text) + lengthOf(delta?.content) + lengthOf(delta?.refusal);
  characters += lengthOf(delta?.reasoning_content ?? delta?.reasoning) + lengthOf(delta?.function_call?.arguments);
  if (Array.isArray(delta?.tool_calls)) {
    for (const call of delta.tool_calls) characters += lengthOf(call?.function?.arguments);
  }
  return characters;
}

/** OpenAI's Chat Completions, and the older Completions. */
export const chatCompletions: Format = {
  endpoint: 'completions',
  outputFields: ['max_completion_tokens', 'max_tokens'],

  readUsage: (usage) =>
    usage.prompt_tokens === undefined
      ? undefined
      : usageWithDetails(usage.prompt_tokens, usage.completion_tokens, usage.prompt_tokens_details),

  readEvent(event, progress) {
    if (event.type) return;
    // Some servers put a running total in every chunk.
    if (event.usage) progress.usage = event.usage;
    progress.isFinal = isUsageChunk(event);
    if (Array.isArray(event.choices)) for (const choice of event.choices) progress.characters += charactersIn(choice);
  },
};
