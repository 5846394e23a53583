import { MAX_COUNT } from '../../common/arguments.js';
import type { TokenUsage } from '../usage.js';

/** What a provider sent. Any part of it may be missing, or of another type than its documentation says. */
// biome-ignore lint/suspicious/noExplicitAny: each value is checked where it is used.
export type Json = any;

/** What a response has shown so far. */
export interface AnswerProgress {
  /** As the provider words it. */
  usage: Json;
  /** Whether no more will be added to `usage`. */
  isFinal: boolean;
  hasFailed: boolean;
  /** Whether the model has finished a part of its answer, and begun no other. */
  isAtRest: boolean;
  /** An estimate of the model's text, in tokens. */
  output: number;
  searches: number;
  /** The model and the `service_tier` that answered. */
  model: string | undefined;
  tier: string | undefined;
}

/** One API for language models. */
export interface Format {
  /** The last segment of its path. */
  readonly endpoint: string;
  /** The fields of a request that bound its output. There are none if it gives no output. */
  readonly outputFields: readonly string[];
  /** Undefined if the usage is in another format's words. */
  readUsage(usage: Json): TokenUsage | undefined;
  /** Takes any event of any stream, and ignores those of other formats. */
  readEvent?(event: Json, progress: AnswerProgress): void;
}

export const MAX_NAME_LENGTH = 256;

export const countIn = (value: unknown): number | undefined =>
  typeof value === 'number' && value >= 0 && value < Infinity ? Math.min(Math.ceil(value), MAX_COUNT) : undefined;

/** A number, or the digits of one. */
export const amountIn = (value: unknown): number | undefined =>
  countIn(typeof value === 'string' && /^\d+(?:\.\d+)?$/.test(value) ? Number(value) : value);

/** Of a model or a tier. */
export const nameIn = (value: unknown): string | undefined =>
  typeof value === 'string' && value !== '' && value.length <= MAX_NAME_LENGTH ? value : undefined;

/** Some providers leave hidden reasoning out of the output that they report. It is in the total, and is billed. */
export function outputIn(usage: Json, input: number | undefined, given: unknown): number | undefined {
  const rest = countIn((countIn(usage.total_tokens) ?? Number.NaN) - (input ?? Number.NaN));
  const output = countIn(given ?? rest);
  return output === undefined ? undefined : Math.max(output, rest ?? 0);
}

/** For OpenAI's formats, in which cached tokens are a part of the input. Parts that exceed it earn no discount. */
export function usageWithDetails(usage: Json, inputName: string, outputName: string): TokenUsage {
  const input = countIn(usage[inputName]);
  const details = usage[`${inputName}_details`];
  // The last two are DeepSeek's and Mistral's.
  const read = countIn(details?.cached_tokens || usage.prompt_cache_hit_tokens || usage.num_cached_tokens) ?? 0;
  const written = countIn(details?.cache_write_tokens) ?? 0;
  const fits = read + written <= (input ?? 0);
  return {
    input,
    cachedInput: fits ? read : 0,
    cacheWrite: fits ? written : 0,
    audioInput: countIn(details?.audio_tokens) || undefined,
    output: outputIn(usage, input, usage[outputName]),
    audioOutput: countIn(usage[`${outputName}_details`]?.audio_tokens) || undefined,
    searches: countIn((usage.server_tool_use_details ?? usage.server_tool_use)?.web_search_requests),
  };
}

/** Takes a whole answer, or a chunk of one: whatever has the fields that all of OpenAI's formats share. */
export function readAnswer(answer: Json, progress: AnswerProgress): void {
  progress.model = nameIn(answer?.model) ?? progress.model;
  // Until it has chosen one, a provider repeats the request's `auto`.
  if (answer?.service_tier !== 'auto') progress.tier = nameIn(answer?.service_tier) ?? progress.tier;
  progress.usage = answer?.usage ?? answer?.x_groq?.usage ?? progress.usage;
  progress.hasFailed ||= Boolean(answer?.error);
}
