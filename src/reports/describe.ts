import { withSeparators } from '../common/text.js';
import { formatDuration } from '../common/units.js';
import type { Match } from '../request/match.js';
import { type KeyPart, labelOf, type Override, type Rule } from '../rules/rule.js';

type Quote = (text: string) => string;

/** Such as `the header x-mode set to live`, one for each header and query parameter, and for the tools. */
export function describeValues({ header = {}, query = {}, tool }: Match, quote: Quote = String): string[] {
  const each = (kind: string, values: NonNullable<Match['header']>): string[] =>
    Object.entries(values).map(([name, wanted]) => {
      const value = wanted.includes('*') ? '' : ` set to ${wanted.map(quote).join(' or ')}`;
      return `the ${kind} ${quote(name)}${value}`;
    });
  const tools = tool ? [`a call of the tool ${tool.map(quote).join(' or ')}`] : [];
  return [...each('header', header), ...each('query parameter', query), ...tools];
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
  const { tokens, reserve = 'a guess', maxReserve } = metering;
  const counted = tokens ? `${tokens === 'total' ? 'input and output' : tokens} tokens` : 'price of the tokens';
  const input = 'an estimate of the input';
  const output = `the most output asked for (${reserve} if none is${maxReserve < Infinity ? `, and ${maxReserve} at most` : ''})`;
  const reserved = tokens === 'input' ? input : tokens === 'output' ? output : `${input} and ${output}`;
  return `the ${counted} that the response reports, with ${reserved} reserved until then`;
}

const UNITS: Record<string, string> = { ms: 'millisecond', s: 'second', m: 'minute', h: 'hour', d: 'day', w: 'week' };

/** `10000 per 1h` becomes `10,000 per hour`. */
export function spelledOut(text: string): string {
  const inWords = text.replace(/(per )?\b(\d+)(ms|[smhdw])\b/g, (_, per = '', count, unit) =>
    count === '1' ? `${per || '1 '}${UNITS[unit]}` : `${per}${count} ${UNITS[unit]}s`,
  );
  return withSeparators(inWords);
}

export const durationInWords = (ms: number): string => spelledOut(formatDuration(ms));
