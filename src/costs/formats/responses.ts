import { tokensIn } from '../text.js';
import { type Format, type Json, readAnswer, usageWithDetails } from './format.js';

const CLOSING_EVENTS = new Set(['response.completed', 'response.incomplete', 'response.failed']);

/** The type of the item that stands in the output for each search. */
export const SEARCH_ITEM = 'web_search_call';

/** OpenAI's Responses. */
export const responses: Format = {
  endpoint: 'responses',
  outputFields: ['max_output_tokens'],
  readUsage: (usage) =>
    usage.input_tokens_details ? usageWithDetails(usage, 'input_tokens', 'output_tokens') : undefined,
  readEvent({ type, delta, item, response }, progress) {
    if (typeof type !== 'string' || !type.startsWith('response.')) return;
    if (response) readAnswer(response, progress);
    // Its deltas are text, except those of sound.
    if (type !== 'response.audio.delta') progress.output += tokensIn(delta);
    progress.isAtRest = type.endsWith('.done');
    progress.isFinal ||= CLOSING_EVENTS.has(type);
    progress.hasFailed ||= type === 'response.failed';
    if (type === 'response.output_item.done' && item?.type === SEARCH_ITEM) progress.searches++;
    if (Array.isArray(response?.output)) {
      const listed = response.output.filter((each: Json) => each?.type === SEARCH_ITEM).length;
      progress.searches = Math.max(progress.searches, listed);
    }
  },
};
