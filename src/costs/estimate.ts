import { MAX_COUNT } from '../common/arguments.js';
import type { Guess, Guesses } from './guesses.js';
import type { ModelMetering } from './metering.js';
import type { ModelCall } from './model-call.js';
import { costAt } from './pricing.js';
import type { TokenUsage } from './usage.js';

/** For each choice of a call that names no maximum, from a client with no record. */
export const GENEROUS_OUTPUT = 32_000;

/** What a call is expected to cost under one rule, in that rule's unit. */
export interface Estimate {
  /** The most that it is expected to use. */
  readonly usage: TokenUsage;
  /** For `usage`, at the dearest price that the call can lead to. It is reserved if there is room. */
  readonly most: number;
  /** For its text and its own maximum, with nothing guessed. */
  readonly stated: number;
  /** For its text alone. */
  readonly least: number;
  /** The part of `usage` that is not text. */
  readonly unseen: Guess | undefined;
  /** The output of one choice, if nothing bounds it. */
  readonly output: Guess | undefined;
}

export const generousInputOf = ({ unseen = {} }: ModelCall): number =>
  Object.values(unseen).reduce((sum, tokens) => sum + tokens, 0);

/** The call must have a price. `client` names the caller and the rule, whose record the guesses follow. */
export function estimateOf(metering: ModelMetering, call: ModelCall, guesses: Guesses, client: string): Estimate {
  const { choices, isBackground } = call;
  const guess = (kind: string, generous: number): Guess =>
    // No usage will come to correct a background call, so no record may lower what it pays.
    isBackground
      ? { tokens: generous, learn() {} }
      : guesses.for(JSON.stringify([client, call.deployment ?? call.model, kind]), generous);
  const unseen = call.unseen && guess(Object.keys(call.unseen).sort().join(), Math.max(1, generousInputOf(call)));
  const isOpenEnded = !call.isBounded && metering.reserve === undefined && choices > 0;
  const output = isOpenEnded ? guess('output', GENEROUS_OUTPUT) : undefined;

  const inAll = (each: number): number =>
    Math.min(each * choices, isBackground ? Infinity : metering.maxReserve, MAX_COUNT);
  const stated = call.isBounded ? call.namedOutput : Math.max(call.namedOutput, metering.reserve ?? 0);
  const usage = dearestUsage(call, unseen?.tokens ?? 0, inAll(Math.max(stated, output?.tokens ?? 0)));
  // Only a charge that took something can be settled.
  const cheapest = (tokens: number): number =>
    Math.max(1, costAt(Math.min, metering, call, { input: call.input, output: tokens }));
  const most = Math.max(1, costAt(Math.max, metering, call, usage));
  return {
    usage,
    most,
    stated: Math.min(cheapest(inAll(stated)), most),
    least: Math.min(cheapest(0), most),
    unseen,
    output,
  };
}

function dearestUsage(call: ModelCall, unseen: number, output: number): TokenUsage {
  const input = Math.min(call.input + unseen, MAX_COUNT);
  const audioInput = Math.min(call.unseen?.audio ?? 0, unseen);
  const written = call.caching ? input - audioInput : 0;
  return {
    input,
    cacheWrite: written,
    cacheWrite1h: call.caching === '1h' ? written : 0,
    audioInput,
    output,
    audioOutput: call.wantsAudio ? output : 0,
    searches: call.searches,
  };
}
