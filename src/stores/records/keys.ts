import { ArgumentError } from '../../common/arguments.js';
import type { Charge } from '../../model/charge.js';
import { digestOf, wireKey, wireScope } from '../../model/keys.js';
import { DEFAULT_PREFIX } from '../remote/options.js';

const MAX_PREFIX_LENGTH = 128;

export function checkedPrefix(prefix: unknown = DEFAULT_PREFIX): string {
  if (typeof prefix === 'string' && prefix.length <= MAX_PREFIX_LENGTH && !/[\p{Cc}\p{Cs}]/u.test(prefix))
    return prefix;
  throw new ArgumentError('prefix', prefix, `Use text of at most ${MAX_PREFIX_LENGTH} printable characters.`);
}

/** Gives a function that names a charge's record. */
export function keysUnder(prefix: string): (charge: Charge) => string {
  let scope: string | undefined;
  let stem = '';
  return ({ policy, key }) => {
    if (policy.scope !== scope) {
      scope = policy.scope;
      stem = `${prefix}${wireScope(scope)}:`;
    }
    // Many databases refuse a NUL in text, or end the text there.
    return stem + (key.includes('\0') ? digestOf(key) : wireKey(key));
  };
}
