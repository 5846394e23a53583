import { tokensIn } from '../text.js';
import { type AnswerProgress, type Format, type Json, readAnswer, usageWithDetails } from './format.js';

/** The last chunk, which a stream has only if `stream_options.include_usage` asks for it. */
export const isUsageChunk = (event: Json): boolean =>
  Boolean(event?.usage) && !event.choices?.length && !event.type && !event.error;

function readChoice(choice: Json, progress: AnswerProgress): void {
  const delta = choice?.delta;
  let tokens = tokensIn(choice?.text) + tokensIn(delta?.content) + tokensIn(delta?.refusal);
  tokens += tokensIn(delta?.reasoning_content ?? delta?.reasoning) + tokensIn(delta?.function_call?.arguments);
  if (Array.isArray(delta?.tool_calls))
    for (const call of delta.tool_calls) tokens += tokensIn(call?.function?.arguments);
  progress.output += tokens;
  progress.isAtRest = Boolean(choice?.finish_reason) || (progress.isAtRest && tokens === 0);
}

/** OpenAI's Chat Completions, and the older Completions. */
export const chatCompletions: Format = {
  endpoint: 'completions',
  outputFields: ['max_completion_tokens', 'max_tokens'],
  readUsage: (usage) =>
    usage.prompt_tokens === undefined ? undefined : usageWithDetails(usage, 'prompt_tokens', 'completion_tokens'),
  readEvent(event, progress) {
    if (event.type) return;
    readAnswer(event, progress);
    if (Array.isArray(event.choices)) for (const choice of event.choices) readChoice(choice, progress);
    // Some servers put a running total in every chunk, and some their only one beside the finish.
    progress.isFinal = isUsageChunk(event) || (progress.isAtRest && Boolean(progress.usage));
  },
};
