import { countIn, type Format } from './format.js';

/** OpenAI's Embeddings, and those of servers that give only a total. */
export const embeddings: Format = {
  endpoint: 'embeddings',
  outputFields: [],
  readUsage: (usage) =>
    Object.keys(usage).join() === 'total_tokens' ? { input: countIn(usage.total_tokens), output: 0 } : undefined,
};
