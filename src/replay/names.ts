import { sha256 } from '../common/digest.js';
import type { RequestFacts } from '../request/facts.js';
import { queryValues } from '../request/parameters.js';
import { readingsOf } from '../request/target.js';
import { digestKey, isSecretName } from '../rules/keys.js';
import { type KeyPart, labelOf } from '../rules/rule.js';
import { detached } from './callers.js';

const MAX_SHOWN = 300;

/** Who sent a request, and the header that holds API keys. */
export interface Naming {
  readonly request: RequestFacts;
  readonly id: string | undefined;
  readonly apiKeyHeader: string;
}

/** A key holds only the digest of a long value. This puts the value back, unless it is a secret. */
export function readableKey(key: string, by: readonly KeyPart[], naming: Naming): string {
  const words = key.split(' ').map((word, i) => {
    const [part, label] = [by[i]!, labelOf(by[i]!)];
    const value = valuesOf(part, naming).find((each) => each && digestKey(label, sha256(each)) === word);
    if (!value) return word;
    // Values that begin alike are still told apart.
    const shown = value.length > MAX_SHOWN ? `${value.slice(0, MAX_SHOWN)}…${word.slice(label.length)}` : value;
    return `${label}${'name' in part ? '=' : ':'}${shown}`;
  });
  return detached(words.join(' '));
}

function valuesOf(part: KeyPart, { request, id, apiKeyHeader }: Naming): readonly (string | undefined)[] {
  if (!('name' in part)) return part.kind === 'client' ? [id] : [request.address];
  const { kind, name } = part;
  if (isSecretName(name) || name === apiKeyHeader) return [];
  if (kind === 'header') return [request.header(name)];
  if (kind === 'query') return queryValues(request.target, name);
  return kind === 'param' ? readingsOf(request.target).flat() : [];
}
