import { MILLION } from '../common/amounts.js';
import { MAX_COUNT } from '../common/arguments.js';
import { fitsWildcard } from '../common/wildcard.js';
import type { TokenUsage } from './formats/format.js';
import type { ModelMetering, Price } from './metering.js';
import type { ModelCall } from './model-call.js';

function priceOf(prices: readonly Price[], model = ''): Price | undefined {
  const name = model.toLowerCase();
  return prices.find(({ pattern }) => fitsWildcard(pattern, name));
}

/** In the rule's unit, with money rounded up. Undefined if the model has no price. */
export function costOfUsage({ tokens, prices }: ModelMetering, usage: TokenUsage, model?: string): number | undefined {
  const { input = 0, cachedInput, cacheWrite, output = 0 } = usage;
  if (!prices) return Math.min((tokens === 'output' ? 0 : input) + (tokens === 'input' ? 0 : output), MAX_COUNT);
  const price = priceOf(prices, model);
  if (!price) return undefined;
  const sum =
    BigInt(input - cachedInput - cacheWrite) * BigInt(price.input) +
    BigInt(cachedInput) * BigInt(price.cachedInput) +
    BigInt(cacheWrite) * BigInt(price.cacheWrite) +
    BigInt(output) * BigInt(price.output);
  return Math.min(Number((sum + BigInt(MILLION - 1)) / BigInt(MILLION)), MAX_COUNT);
}

/** The most that a call is expected to use. */
export function reservedUsage({ reserve, maxReserve }: ModelMetering, call: ModelCall): TokenUsage {
  const eachChoice = call.isBounded ? call.namedOutput : Math.max(call.namedOutput, reserve);
  const output = Math.min(eachChoice * call.choices, call.isBackground ? Infinity : maxReserve, MAX_COUNT);
  return { input: call.input, cachedInput: 0, cacheWrite: 0, output };
}

export const noPriceFor = (model: string | undefined): string =>
  model === undefined ? 'No model is named, so there is no price.' : `The model ${JSON.stringify(model)} has no price.`;
