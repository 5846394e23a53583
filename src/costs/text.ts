import type { Json } from './formats/format.js';

export const CHARACTERS_PER_TOKEN = 4;

/** The fields of a request that the model reads. */
const PROMPT_FIELDS = ['messages', 'system', 'input', 'instructions', 'prompt', 'tools', 'functions'];

/** Labels, and what holds an image, a sound or a file. */
const NOT_TEXT = new Set([
  ...['role', 'type', 'id', 'call_id', 'tool_call_id', 'tool_use_id', 'status', 'detail', 'cache_control'],
  ...['image_url', 'video_url', 'input_audio', 'source', 'data', 'signature', 'encrypted_content'],
  ...['file', 'file_data', 'file_id', 'file_url', 'filename'],
]);

/** A guess at a request's input, in tokens. */
export function estimateInput(body: Json): number {
  let characters = 0;
  // A stack, since JSON may nest deeper than calls can.
  const pending: Json[] = PROMPT_FIELDS.map((name) => body[name]);
  while (pending.length > 0) {
    const value = pending.pop();
    if (typeof value === 'string') characters += value.length;
    else if (Array.isArray(value)) {
      // A list of numbers is text that has been made into tokens already.
      if (typeof value[0] === 'number') characters += value.length * CHARACTERS_PER_TOKEN;
      else for (const item of value) pending.push(item);
    } else if (typeof value === 'object') for (const name in value) if (!NOT_TEXT.has(name)) pending.push(value[name]);
  }
  return Math.ceil(characters / CHARACTERS_PER_TOKEN);
}
