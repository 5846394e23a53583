import { countIn, type Format, lengthOf } from './format.js';

/** Anthropic's Messages, whose two cache counts come on top of `input_tokens`. */
export const messages: Format = {
  endpoint: 'messages',
  outputFields: ['max_tokens'],

  readUsage(usage) {
    const fresh = countIn(usage.input_tokens);
    const cachedInput = countIn(usage.cache_read_input_tokens ?? 0);
    const cacheWrite = countIn(usage.cache_creation_input_tokens ?? 0);
    const output = countIn(usage.output_tokens);
    if (fresh === undefined || cachedInput === undefined || cacheWrite === undefined)
      return { input: undefined, cachedInput: 0, cacheWrite: 0, output };
    return { input: fresh + cachedInput + cacheWrite, cachedInput, cacheWrite, output };
  },

  readEvent({ type, message, delta, usage }, progress) {
    // The output that it reports at the start says nothing of what will come.
    if (type === 'message_start') progress.usage = { ...message?.usage, output_tokens: undefined };
    else if (type === 'content_block_delta')
      progress.characters += lengthOf(delta?.text ?? delta?.thinking ?? delta?.partial_json);
    else if (type === 'message_stop') progress.isFinal = true;
    else if (type === 'message_delta') {
      // Each figure is a total so far, or null.
      const totals = Object.entries(usage ?? {}).filter(([name, total]) => name.endsWith('_tokens') && total !== null);
      progress.usage = { ...progress.usage, ...Object.fromEntries(totals) };
      progress.isFinal = Boolean(delta?.stop_reason);
    }
  },
};
