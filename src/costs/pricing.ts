import { MILLION } from '../common/amounts.js';
import { MAX_COUNT } from '../common/arguments.js';
import { fitsWildcard } from '../common/wildcard.js';
import type { ModelMetering, Price } from './metering.js';
import { ANY_MODEL, type ModelCall } from './model-call.js';
import type { Pass, TokenUsage } from './usage.js';

/** The tiers that cost no more than the listed price, so that a rule need not name them. */
const PLAIN_TIERS = new Set([
  '',
  'auto',
  'default',
  'standard',
  'standard_only',
  'on_demand',
  'flex',
  'scale',
  'batch',
]);
/** Providers answer under the name of a snapshot, such as `large-1-2027-01-15` for `large-1` or `large-1-latest`. */
const SNAPSHOT = /[-@](?:\d{4}-\d\d-\d\d|\d{8}|\d{4}|latest)$/;
const BIG_MILLION = BigInt(MILLION);

const fitsAll = ({ pattern }: Price): boolean => pattern.every((piece) => piece === '');

function priceOf(prices: readonly Price[], model = ''): Price | undefined {
  const name = model.toLowerCase();
  return prices.find(({ pattern }) => fitsWildcard(pattern, name));
}

/** For a name that a provider gave. A snapshot with no pattern of its own has the price of the model that it is of. */
function priceOfAnswer(prices: readonly Price[], model: string, asked: string | undefined): Price | undefined {
  const own = priceOf(prices, model);
  if (own && !fitsAll(own)) return own;
  const stem = model.replace(SNAPSHOT, '');
  return priceOf(prices, stem === asked?.replace(SNAPSHOT, '') ? asked : stem) ?? own;
}

/** Those of the models that may answer a call. */
function pricesFor(prices: readonly Price[], { model, deployment, fallbacks = [] }: ModelCall): readonly Price[] {
  const own = priceOf(prices, deployment ?? model);
  // A deployment's name need say nothing of its model.
  if (fallbacks.includes(ANY_MODEL) || (deployment !== undefined && (!own || fitsAll(own)))) return prices;
  return [own, ...fallbacks.map((name) => priceOf(prices, name))].filter((price) => price !== undefined);
}

/** In millionths of a millionth. */
function priceOfPass(price: Price, pass: Pass): bigint {
  const { input = 0, cachedInput = 0, cacheWrite = 0, cacheWrite1h = 0, output = 0 } = pass;
  const each = price.above && input > price.above.tokens ? price.above : price;
  const fresh = Math.max(0, input - cachedInput - cacheWrite);
  const audioInput = Math.min(pass.audioInput ?? 0, fresh);
  const audioOutput = Math.min(pass.audioOutput ?? 0, output);
  const times = (tokens: number, amount: number): bigint => (tokens > 0 ? BigInt(tokens) * BigInt(amount) : 0n);
  return (
    times(fresh - audioInput, each.input) +
    times(audioInput, price.audioInput ?? each.input) +
    times(cachedInput, each.cachedInput) +
    times(cacheWrite - cacheWrite1h, each.cacheWrite) +
    times(cacheWrite1h, each.cacheWrite1h) +
    times(output - audioOutput, each.output) +
    times(audioOutput, price.audioOutput ?? each.output)
  );
}

/** In millionths, rounded up once. `otherPrice` is for a pass that names its own model. */
function moneyFor(price: Price, usage: TokenUsage, otherPrice: (pass: Pass) => Price = () => price): number {
  let sum = BigInt(usage.searches ?? 0) * BigInt(price.webSearch) * BIG_MILLION ** 3n;
  for (const pass of usage.passes ?? [usage]) {
    const own = pass.model === undefined || pass.model === usage.model ? price : otherPrice(pass);
    const factor = (tier = ''): bigint => BigInt(own.tiers.get(tier) ?? MILLION);
    sum += priceOfPass(own, pass) * factor(usage.tier) * factor(usage.speed);
  }
  return Math.min(Number((sum + BIG_MILLION ** 3n - 1n) / BIG_MILLION ** 3n), MAX_COUNT);
}

const dearestFor = (pass: Pass, prices: readonly Price[]): Price | undefined =>
  prices.length <= 1 ? prices[0] : prices.reduce((a, b) => (priceOfPass(b, pass) > priceOfPass(a, pass) ? b : a));

const tokensOf = ({ tokens }: ModelMetering, { input = 0, output = 0 }: Pass): number =>
  Math.min((tokens === 'output' ? 0 : input) + (tokens === 'input' ? 0 : output), MAX_COUNT);

/**
 * In the rule's unit, at the price of the model and the tier that answered. Where the usage does not say, the call
 * does. Undefined if neither leads to a price.
 */
export function costOfUsage(metering: ModelMetering, usage: TokenUsage, call?: ModelCall): number | undefined {
  const { prices } = metering;
  if (!prices) return tokensOf(metering, usage);
  const answering = usage.model === undefined ? undefined : priceOfAnswer(prices, usage.model, call?.model);
  const price = answering ?? (call ? dearestFor(usage, pricesFor(prices, call)) : priceOf(prices, usage.model));
  const served = { ...usage, tier: usage.tier ?? call?.tier, speed: usage.speed ?? call?.speed };
  const otherPrice = (pass: Pass): Price =>
    priceOfAnswer(prices, pass.model!, call?.model) ?? dearestFor(pass, prices)!;
  return price && moneyFor(price, served, otherPrice);
}

/**
 * What a call would cost if it used so much, at the dearest or at the cheapest price that it can lead to. The call
 * must have a price.
 */
export function costAt(
  choose: (...costs: number[]) => number,
  metering: ModelMetering,
  call: ModelCall,
  usage: TokenUsage,
): number {
  const { prices } = metering;
  if (!prices) return tokensOf(metering, usage);
  const advisors = (call.advisors ?? []).map((name) => priceOf(prices, name)!);
  // A provider may serve a call at the usual price, though it asked for a cheaper tier.
  const tiers = call.tier || call.speed ? [call.tier, undefined] : [undefined];
  const costs = [...pricesFor(prices, call), ...advisors].map((price) =>
    Math.max(...tiers.map((tier) => moneyFor(price, { ...usage, tier, speed: call.speed }))),
  );
  return choose(...costs);
}

/** `model` is the one that answered, and `asked` the one that the request named. */
export const hasPrice = ({ prices }: ModelMetering, model = '', asked?: string): boolean =>
  !prices || priceOfAnswer(prices, model, asked) !== undefined;

export const noPriceFor = (model: string | undefined): string =>
  model === undefined ? 'No model is named, so there is no price.' : `The model ${JSON.stringify(model)} has no price.`;

/** Says what the call asks for that has no price, if anything. */
export function whyUnpriced(prices: readonly Price[], call: ModelCall): string | undefined {
  const { model, deployment, fallbacks = [], advisors = [] } = call;
  // A list of models may stand in for the one.
  const named = deployment !== undefined || (model === undefined && fallbacks.length > 0) ? [] : [model];
  for (const name of [...named, ...fallbacks, ...advisors]) {
    if (name !== ANY_MODEL && !priceOf(prices, name)) return `${noPriceFor(name)} Choose a model that has one.`;
  }
  const possible = pricesFor(prices, call);
  if (possible.length === 0) return `${noPriceFor(model)} Choose a model that has one.`;
  const lack = (what: string, key: string): string =>
    `${what} has no price for this model. Do without it, or have ${key} added to the model's prices.`;
  for (const tier of [call.tier ?? '', call.speed ?? '']) {
    if (!PLAIN_TIERS.has(tier) && !possible.some(({ tiers }) => tiers.has(tier)))
      return lack(`The tier ${JSON.stringify(tier)}`, `tiers.${tier}`);
  }
  if (call.unseen?.audio && possible.every(({ audioInput }) => audioInput === undefined))
    return lack('Audio input', 'audioInput');
  if (call.wantsAudio && possible.every(({ audioOutput }) => audioOutput === undefined))
    return lack('Audio output', 'audioOutput');
  return undefined;
}
