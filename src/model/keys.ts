import { sha256 } from '@noble/hashes/sha2.js';
import { bytesToHex, randomBytes, utf8ToBytes } from '@noble/hashes/utils.js';

const MAX_KEY_LENGTH = 128;
const DIGEST_MARK = '#';
const DIGEST_CODE = DIGEST_MARK.charCodeAt(0);

/** Stands for a key of any length. JSON keeps apart the lone surrogates that UTF-8 would merge. */
export function digestOf(key: string): string {
  return DIGEST_MARK + bytesToHex(sha256(utf8ToBytes(JSON.stringify(key))));
}

/** Random, so that no client can send a key that starts with it. A Worker may draw none until it has a request. */
let aliasMark: string | undefined;

/** A key for the record that is stored under this digest. Each `salt` gives another. */
export function aliasOf(digest: string, salt: number): string {
  aliasMark ??= DIGEST_MARK + bytesToHex(randomBytes(16));
  return `${aliasMark}${salt}${digest}`;
}

const storedAs = (key: string): string =>
  aliasMark !== undefined && key.startsWith(aliasMark) ? key.slice(key.lastIndexOf(DIGEST_MARK)) : digestOf(key);

/** The key itself, or its digest if it is long or could be mistaken for a digest. */
export function boundedKey(key: string): string {
  return key.length > MAX_KEY_LENGTH || key.charCodeAt(0) === DIGEST_CODE ? storedAs(key) : key;
}

/** A bounded key that also survives being sent as UTF-8. */
export function wireKey(key: string): string {
  return key.isWellFormed() ? boundedKey(key) : digestOf(key);
}

/** A scope with nothing in it that could be taken for the end of the scope, or for a Cluster hash tag. */
export function wireScope(scope: string): string {
  return scope.replace(/[^\w./-]/g, (char) => `%${char.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** Reads `wireScope(scope):key`. Undefined for any other text. */
export function parseRecordName(name: string): [scope: string, key: string] | undefined {
  const [, scope, key] = /^((?:[\w./-]|%[\da-f]{4})+):(.*)$/s.exec(name) ?? [];
  if (scope === undefined) return undefined;
  return [scope.replace(/%(.{4})/g, (_, code) => String.fromCharCode(Number.parseInt(code, 16))), key!];
}
