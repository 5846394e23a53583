import { sha256 } from '../common/digest.js';
import { percentDecoded } from '../request/target.js';
import { type KeyPart, labelOf } from './rule.js';

// A key says what kind it is, so an address, a client and a header's value never share a count:
//   ip:203.0.113.7   client:acme   global   param:id=42   header:authorization#9f86d0…   client:acme param:id=42

const MAX_VALUE_LENGTH = 100;
const DIGEST_LENGTH = 32;
const RESERVED = /[%\s\p{Cc}]/u;
const EVERY_RESERVED = new RegExp(RESERVED, 'gu');
const SECRET_NAME = /auth|cookie|credential|jwt|key|pass|secret|session|signature|token/i;

export const digestKey = (label: string, digest: string): string => `${label}#${digest.slice(0, DIGEST_LENGTH)}`;

/** Gives the key for a value. The value of a secret, or one that is long, is replaced by the start of its digest. */
export function keyMaker(label: string, separator: string, isSecret = false): (value: string) => string {
  const prefix = label + separator;
  return (value) => {
    if (isSecret || value.length > MAX_VALUE_LENGTH) return digestKey(label, sha256(value));
    return prefix + (RESERVED.test(value) ? value.replace(EVERY_RESERVED, encodeURIComponent) : value);
  };
}

export const addressKey = keyMaker('ip', ':');
export const clientKey = keyMaker('client', ':');
const namedToolKey = keyMaker('tool', ':');
export const toolKey = (name: string): string => namedToolKey(name.toLowerCase());
/** For a key that is given whole, and is none of the kinds that its rule counts by. */
export const otherKey = keyMaker('key', ':');

export const isSecretName = (name: string): boolean => SECRET_NAME.test(name);

/** Whether a rule that counts by these parts could have made the key. */
export function couldBeKeyOf(by: readonly KeyPart[], key: string): boolean {
  const words = key.split(' ');
  const fits = (part: KeyPart, word: string): boolean => {
    if (part.kind === 'global') return word === 'global';
    if (part.kind === 'attr' && /^client[:#]/.test(word)) return true;
    const label = labelOf(part);
    return (
      /^ip[:#]/.test(word) || word.startsWith(`${label}#`) || word.startsWith(label + ('name' in part ? '=' : ':'))
    );
  };
  if (/^key[:#]/.test(key)) return by.length > 1 || by[0]!.kind === 'ip';
  return words.length === by.length && by.every((part, i) => fits(part, words[i]!));
}

/** The client that a key names, if it does. */
export function clientIn(key: string): string | undefined {
  const id = /(?:^| )client:(\S+)/.exec(key)?.[1];
  return id && percentDecoded(id);
}

export const holdsAddress = (key: string): boolean => /(?:^| )ip[:#]/.test(key);

export const looksLikeKey = (text: string): boolean =>
  /^(?:global(?: |$)|(?:ip|client|key|tool|header|param|attr|body|query|cookie)[:#])/.test(text);
