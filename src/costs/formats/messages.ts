import { tokensIn } from '../text.js';
import { isWhole, type Pass, sumOf } from '../usage.js';
import { countIn, type Format, type Json, nameIn, outputIn } from './format.js';

const MAX_PASSES = 1000;

function passIn(usage: Json): Pass {
  const fresh = countIn(usage.input_tokens);
  const cachedInput = countIn(usage.cache_read_input_tokens ?? 0);
  const cacheWrite = countIn(usage.cache_creation_input_tokens ?? 0);
  if (fresh === undefined || cachedInput === undefined || cacheWrite === undefined)
    return { input: undefined, output: countIn(usage.output_tokens) };
  const input = fresh + cachedInput + cacheWrite;
  const cacheWrite1h = Math.min(countIn(usage.cache_creation?.ephemeral_1h_input_tokens) ?? 0, cacheWrite) || undefined;
  const output = outputIn(usage, input, usage.output_tokens);
  return { input, cachedInput, cacheWrite, cacheWrite1h, output, model: nameIn(usage.model) };
}

/**
 * The top level sums the turns of the model that answered, which `iterations` repeats, beside those of any model that
 * declined and is not billed. Compactions and advisors are only there.
 */
function passesIn(top: Pass, iterations: readonly Json[]): Pass[] {
  const isTurn = ({ type }: Json): boolean => type === 'message' || type === 'fallback_message';
  const turns = iterations.filter(isTurn).map(passIn);
  const others = iterations.filter((each) => !isTurn(each)).map(passIn);
  const { input, output } = sumOf(turns);
  // Each turn is priced by its own length.
  return [...(input === top.input && output === top.output ? turns : [top]), ...others.filter(isWhole)];
}

/** Anthropic's Messages, whose two cache counts come on top of `input_tokens`. */
export const messages: Format = {
  endpoint: 'messages',
  outputFields: ['max_tokens'],
  readUsage(usage) {
    const top = passIn(usage);
    const iterations = Array.isArray(usage.iterations) ? usage.iterations.slice(0, MAX_PASSES).filter(Boolean) : [];
    const passes = iterations.length > 0 && isWhole(top) ? passesIn(top, iterations) : [];
    return {
      ...(passes.length > 1 ? { ...sumOf(passes), passes } : top),
      model: nameIn(iterations.findLast(({ type }: Json) => type === 'fallback_message')?.model),
      tier: nameIn(usage.service_tier)?.toLowerCase(),
      speed: nameIn(usage.speed)?.toLowerCase(),
      searches: countIn(usage.server_tool_use?.web_search_requests) || undefined,
    };
  },
  readEvent({ type, message, delta, usage }, progress) {
    if (type === 'message_start') {
      progress.model = nameIn(message?.model);
      // The output that it reports at the start says nothing of what will come.
      progress.usage = { ...message?.usage, output_tokens: undefined, total_tokens: undefined };
    } else if (type === 'content_block_delta')
      progress.output += tokensIn(delta?.text ?? delta?.thinking ?? delta?.partial_json);
    else if (type === 'content_block_start' || type === 'content_block_stop')
      progress.isAtRest = type === 'content_block_stop';
    else if (type === 'message_stop') progress.isFinal = true;
    else if (type === 'message_delta') {
      // Each figure is a total so far, or null.
      const totals = Object.entries(usage ?? {}).filter(([, total]) => total !== null);
      progress.usage = { ...progress.usage, ...Object.fromEntries(totals) };
      progress.isFinal = Boolean(delta?.stop_reason);
    }
  },
};
