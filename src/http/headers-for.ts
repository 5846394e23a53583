import { ArgumentError, checkOptions } from '../common/arguments.js';
import type { Decision } from '../model/decision.js';
import { type HeaderDialect, parseDialects } from '../rules/settings.js';
import { headerWriter, waitMsOf } from './headers.js';
import { labelsOf } from './labels.js';
import { seconds } from './seconds.js';

export interface HeaderOptions {
  /** The rate limit headers to give, or `false` for none. Default: `['x-ratelimit', 'draft-8']`. */
  headers?: HeaderDialect | readonly HeaderDialect[] | 'none' | boolean;
}

/** The rate limit headers that middleware sends for a decision, with `retry-after` if it is a refusal. */
export function headersFor(decision: Decision, options: HeaderOptions = {}): Record<string, string> {
  if (!Array.isArray(decision?.limits)) {
    throw new ArgumentError('decision', decision, 'Pass what a limiter decided, as in await limiter.consume(key).');
  }
  checkOptions('headersFor', options, ['headers']);
  const list = headerWriter(parseDialects(options.headers))(decision);
  const headers: Record<string, string> = {};
  for (let i = 0; i < list.length; i += 2) headers[list[i]!] = list[i + 1]!;
  const wait = decision.allowed ? Infinity : seconds(waitMsOf(decision, labelsOf(decision).each));
  if (wait < Infinity) headers['retry-after'] = `${wait}`;
  return headers;
}
