import { z } from 'zod';
import { warnIfAmbiguous } from '../common/ambiguity.js';
import { MILLION, type Unit } from '../common/amounts.js';
import { isMapping, MAX_COUNT } from '../common/arguments.js';
import { type CostSource, type Metering, type Price, type TokenPrices, USUAL_OUTPUT } from '../costs/metering.js';
import {
  choice,
  either,
  field,
  readHeaderName,
  readText,
  readTextWithColon,
  refuse,
  reporting,
  wholeNumber,
} from './fields.js';

const MAX_PRICES = 1000;
const MONEY = /^(\d[\d_]*|[1-9]\d{0,2}(?:,\d{3})+|(?=\.))(?:\.(\d{1,6})0*)?$/;

/** Gives millionths, worked out from the digits so that 0.07 is exact. */
export function readMoney(value: unknown): number {
  const [, whole, decimals = ''] = MONEY.exec(readText(value)) ?? [];
  if (whole === undefined) refuse('Write money as a number with no currency and up to six decimals, such as 12.50.');
  warnIfAmbiguous(readText(value));
  const millionths = Number(whole.replace(/[_,]/g, '') + decimals.padEnd(6, '0'));
  return millionths <= MAX_COUNT ? millionths : refuse('Use at most 1,000,000. For more, count in thousands.');
}

export const money: z.ZodType<number> = field({ type: ['number', 'string'], minimum: 0 }, readMoney);

const tokenPrices = z.strictObject({
  input: money,
  cachedInput: money.optional().describe('For input that was read from a cache. Default: the price of input.'),
  cacheWrite: money.optional().describe('For input that was written to a cache. Default: the price of input.'),
  cacheWrite1h: money.optional().describe('For input that was cached for an hour. Default: twice the price of input.'),
  output: money,
});

const price = tokenPrices.extend({
  above: tokenPrices
    .extend({ tokens: wholeNumber() })
    .optional()
    .describe(
      "For the whole call, once its input is over so many tokens. The cache's prices rise as that of input does.",
    ),
  tiers: z.record(z.string(), money).optional().describe('Factors by service_tier or speed, such as priority: 2.'),
  audioInput: money.optional().describe('Without it, a request that has audio is refused.'),
  audioOutput: money.optional().describe('Without it, a request for audio is refused.'),
  webSearch: money.optional().describe('For each search. Default: 0.'),
});

/** Those that are left out keep the proportion to input that they have in `usual`. */
function completed(given: z.output<typeof tokenPrices>, usual?: TokenPrices): TokenPrices {
  const { input, output } = given;
  const priceOf = (name: keyof TokenPrices, times = 1): number =>
    given[name] ?? (usual?.input ? Math.round((usual[name] / usual.input) * input) : times * input);
  const cacheWrite1h = priceOf('cacheWrite1h', 2);
  return { input, cachedInput: priceOf('cachedInput'), cacheWrite: priceOf('cacheWrite'), cacheWrite1h, output };
}

function priceFor([pattern, given]: [string, z.output<typeof price>]): Price {
  const { above, tiers = {}, audioInput, audioOutput, webSearch = 0 } = given;
  const usual = completed(given);
  return {
    pattern: pattern.toLowerCase().split('*'),
    ...usual,
    above: above && { ...completed(above, usual), tokens: above.tokens },
    tiers: new Map(Object.entries(tiers).map(([name, factor]) => [name.toLowerCase(), factor])),
    audioInput,
    audioOutput,
    webSearch,
  };
}

const prices = z.record(z.string(), price).transform(
  reporting((byPattern): Price[] => {
    const models = Object.entries(byPattern);
    if (models.length === 0 || models.length > MAX_PRICES)
      refuse(`List from 1 to ${MAX_PRICES} models, as in "small-*": { input: 0.15, output: 0.6 }.`);
    return models.map(priceFor);
  }),
);

const actual = field({ type: ['string', 'object'], examples: ['header:X-Query-Cost', 'body:cost'] }, (value) => {
  const [, place, name] = /^(header|body) *: *([^\s.]+(?:\.[^\s.]+)*)$/i.exec(readTextWithColon(value)) ?? [];
  if (!place) refuse('Write header:NAME, or body:FIELD with dots for depth.');
  const source: CostSource =
    place.toLowerCase() === 'body' ? { field: name!.split('.') } : { header: readHeaderName(name) };
  return source;
});

const meteringKeys = z.strictObject({
  tokens: choice(['total', 'input', 'output']).optional().describe("Counts a language model's tokens."),
  prices: prices.optional().describe('Counts money. For a million tokens, by the first pattern that fits the model.'),
  actual: actual.optional().describe('Where the response gives its cost.'),
  reserve: wholeNumber(1)
    .optional()
    .describe(
      'With actual, the units to reserve (default 1). Else the output if a request names no most, in place of a guess.',
    ),
  maxReserve: wholeNumber().optional().describe('The most output to reserve. It allows an overshoot. Default: no cap.'),
});

function meteringOf({ tokens, prices, actual, reserve, maxReserve }: z.output<typeof meteringKeys>): Metering {
  if ([tokens, prices, actual].filter(Boolean).length !== 1)
    refuse('Give one of tokens, prices and actual. To limit by two, write two rules.');
  if (actual && maxReserve !== undefined) refuse('It goes with tokens or prices. Use reserve here.', 'maxReserve');
  if (actual) return { actual, reserve: reserve ?? 1 };
  return { tokens, prices, reserve, maxReserve: maxReserve ?? Infinity };
}

export const costSchema: z.ZodType<number | Metering> = either(
  isMapping,
  meteringKeys.transform(reporting(meteringOf)),
  wholeNumber(1),
);

/** What a rule counts, from its `cost` as it was typed or as it was read. */
export function unitIn(cost: unknown): Unit {
  if (!isMapping(cost)) return 'requests';
  return cost.prices ? 'money' : cost.tokens ? 'tokens' : 'requests';
}

/** What is reserved where a request's body cannot be seen: the default output, at the highest price. */
export function flatCostOf(metering: Metering): number {
  if (metering.actual) return metering.reserve;
  const output = Math.min(metering.reserve ?? USUAL_OUTPUT, metering.maxReserve);
  const highest = Math.max(...(metering.prices?.map((each) => each.output) ?? [MILLION]));
  return Math.min(Math.max(1, Math.ceil((output * highest) / MILLION)), MAX_COUNT);
}
