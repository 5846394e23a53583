import { formatDuration } from '../common/units.js';
import type { Match } from '../request/match.js';
import type { KeyPart, Override, Rule, Share } from '../rules/rule.js';
import { labelOf } from '../rules/rule.js';

type Quote = (text: string) => string;

/** Such as `the header x-mode set to live`, one for each header and query parameter. */
export function describeValues({ header = {}, query = {} }: Match, quote: Quote = String): string[] {
  const each = (kind: string, values: NonNullable<Match['header']>): string[] =>
    Object.entries(values).map(([name, wanted]) => {
      const value = wanted.includes('*') ? '' : ` set to ${wanted.map(quote).join(' or ')}`;
      return `the ${kind} ${quote(name)}${value}`;
    });
  return [...each('header', header), ...each('query parameter', query)];
}

/** Such as `POST /login on api.example.com`. */
export function describeMatch(match: Match): string {
  const { method, path, host } = match;
  const values = describeValues(match).join(' and ');
  const what = [method?.join(', '), path?.join(', ')].filter(Boolean).join(' ') || 'every request';
  return `${what}${host ? ` on ${host.join(', ')}` : ''}${values && ` with ${values}`}`;
}

/** As the file spells it, such as `client, param:id`. */
export function describeBy(by: readonly KeyPart[]): string {
  return by.map(labelOf).join(', ');
}

/** Whom it is for, such as `tier pro and region IN or BR`. */
export function describeOverride(override: Override): string {
  const conditions = (['client', 'tier', 'region'] as const).filter((kind) => override[kind]);
  return conditions.map((kind) => `${kind} ${override[kind]!.join(' or ')}`).join(' and ');
}

/** Such as `401, 5xx`. */
export function describeStatuses(statuses: ReadonlySet<number>): string {
  const all = [...statuses].sort((a, b) => a - b);
  const classOf = (status: number): string => `${Math.floor(status / 100)}xx`;
  const isWhole = (name: string): boolean => all.filter((status) => classOf(status) === name).length === 100;
  return [...new Set(all.map((status) => (isWhole(classOf(status)) ? classOf(status) : status)))].join(', ');
}

/** Such as `3`, or what is reserved and what is charged in the end. */
export function describeCost({ cost, metering }: Rule): string {
  if (!metering) return `${cost}`;
  if (metering.actual) {
    const { actual } = metering;
    const source = 'header' in actual ? `${actual.header} header` : `field ${actual.field.join('.')}`;
    return `what the response's ${source} says, with ${cost} reserved until then`;
  }
  const { tokens, reserve, maxReserve } = metering;
  const counted = tokens ? `${tokens === 'total' ? 'input and output' : tokens} tokens` : 'price of the tokens';
  const input = "a quarter of the text's characters";
  const output = `the most output asked for (${reserve} if none is${maxReserve < Infinity ? `, and ${maxReserve} at most` : ''})`;
  const reserved = tokens === 'input' ? input : tokens === 'output' ? output : `${input} and ${output}`;
  return `the ${counted} that the response reports, with ${reserved} reserved until then`;
}

/** Such as `by client; first tier internal; weight 4 for tier pro`. */
export function describeShare({ by, priority, weights }: Share): string {
  const first = priority.length > 0 ? [`first tier ${priority.join(', then ')}`] : [];
  const weighted = Array.from(weights, ([tier, weight]) => `weight ${weight} for tier ${tier}`);
  return [`by ${describeBy(by)}`, ...first, ...weighted].join('; ');
}

/** What becomes of a request that is over the limit. */
export function describeAction({ action, shadow, maxWaitMs, maxQueue }: Rule): string {
  if (shadow) return 'only reported (shadow)';
  if (action === 'delay') return `delayed for up to ${formatDuration(maxWaitMs)}, with at most ${maxQueue} waiting`;
  if (action === 'stale') return 'served a cached copy by the gateway, or else refused';
  return action === 'flag' ? 'let through with X-RateLimit-Exceeded' : 'refused';
}
