import { MAX_COUNT } from '../../common/arguments.js';

/** What a provider sent. Any part of it may be missing, or of another type than its documentation says. */
// biome-ignore lint/suspicious/noExplicitAny: each value is checked where it is used.
export type Json = any;

/** In tokens. A count is undefined if it was missing or made no sense. */
export interface TokenUsage {
  /** With `cachedInput` and `cacheWrite` in it. */
  readonly input: number | undefined;
  readonly cachedInput: number;
  readonly cacheWrite: number;
  readonly output: number | undefined;
}

/** What a response has shown so far. */
export interface Progress {
  /** As the provider words it. */
  usage: Json;
  /** Whether no more will be added to `usage`. */
  isFinal: boolean;
  /** Of the model's text. */
  characters: number;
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
  readEvent?(event: Json, progress: Progress): void;
}

export const countIn = (value: unknown): number | undefined =>
  typeof value === 'number' && value >= 0 && value < Infinity ? Math.min(Math.ceil(value), MAX_COUNT) : undefined;

/** A number, or the digits of one. */
export const amountIn = (value: unknown): number | undefined =>
  countIn(typeof value === 'string' && /^\d+(?:\.\d+)?$/.test(value) ? Number(value) : value);

export const lengthOf = (text: unknown): number => (typeof text === 'string' ? text.length : 0);

/** For OpenAI's formats, in which cached tokens are a part of the input. Parts that exceed it earn no discount. */
export function usageWithDetails(input: unknown, output: unknown, details: Json): TokenUsage {
  const all = countIn(input);
  const read = countIn(details?.cached_tokens) ?? 0;
  const written = countIn(details?.cache_write_tokens) ?? 0;
  const fits = read + written <= (all ?? 0);
  return { input: all, cachedInput: fits ? read : 0, cacheWrite: fits ? written : 0, output: countIn(output) };
}
