import { type Format, usageWithDetails } from './format.js';

/** OpenAI's Embeddings. */
export const embeddings: Format = {
  endpoint: 'embeddings',
  outputFields: [],

  readUsage: ({ prompt_tokens: input, completion_tokens: output, total_tokens: total }) =>
    input !== undefined && output === undefined && total === input ? usageWithDetails(input, 0, undefined) : undefined,
};
