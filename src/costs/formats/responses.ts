import { type Format, lengthOf, usageWithDetails } from './format.js';

const CLOSING_EVENTS = new Set(['response.completed', 'response.incomplete', 'response.failed']);

/** OpenAI's Responses. */
export const responses: Format = {
  endpoint: 'responses',
  outputFields: ['max_output_tokens'],

  readUsage: (usage) =>
    usage.input_tokens_details
      ? usageWithDetails(usage.input_tokens, usage.output_tokens, usage.input_tokens_details)
      : undefined,

  readEvent({ type, delta, response }, progress) {
    if (CLOSING_EVENTS.has(type)) Object.assign(progress, { usage: response?.usage, isFinal: true });
    // Its deltas are text, except those of sound.
    else if (type !== 'response.audio.delta') progress.characters += lengthOf(delta);
  },
};
