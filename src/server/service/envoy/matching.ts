import { sha256 } from '../../../common/digest.js';
import { fitsWildcard } from '../../../common/wildcard.js';
import type { Policy } from '../../../model/policy.js';
import { digestKey, isSecretName } from '../../../rules/keys.js';
import type { Terms } from '../../../rules/rule.js';
import type { RateLimit } from './limit.js';
import type { KeyValue } from './messages.js';

/** A rate limit with all that its descriptor says about it. */
export interface EnvoyLimit extends RateLimit {
  /** An unlimited descriptor has no policy. */
  readonly policy: Policy | undefined;
  /** The name and terms under which metrics know the limit. */
  readonly rule: Terms;
  readonly isQuota: boolean;
  readonly isDetailed: boolean;
  readonly metadata: Record<string, unknown> | undefined;
}

export interface Domain {
  readonly root: Siblings;
  /** The scope of the domain's counts, and what to do when the store fails. It has no limits. */
  readonly policy: Policy;
}

/** One descriptor of a file. */
export interface DescriptorNode {
  /** Empty for a descriptor that takes any value. */
  readonly value: string;
  readonly limit: EnvoyLimit | undefined;
  readonly poolsValues: boolean;
  /** Whether metrics name the value that a call brought, in place of `value`. */
  readonly namesValue: boolean;
  readonly children: Siblings;
}

interface Wildcard {
  /** The wildcard's place among its siblings. */
  readonly order: number;
  readonly pieces: readonly string[];
  readonly node: DescriptorNode;
}

interface Choices {
  readonly byValue: Map<string, DescriptorNode>;
  readonly wildcards: Wildcard[];
}

/** Sibling descriptors. envoyproxy/ratelimit joins a key and a value with `_`, so a key alone may hold both. */
export class Siblings {
  readonly #byKey = new Map<string, Choices>();
  readonly #joinedWildcards: Wildcard[] = [];
  #added = 0;

  /** False if a sibling has the same key and value. */
  add(key: string, node: DescriptorNode): boolean {
    const choices: Choices = this.#byKey.get(key) ?? { byValue: new Map(), wildcards: [] };
    if (choices.byValue.has(node.value)) return false;
    this.#byKey.set(key, choices);
    choices.byValue.set(node.value, node);
    const pieces = (node.value || key).split('*');
    const wildcards = node.value ? choices.wildcards : this.#joinedWildcards;
    if (pieces.length > 1) wildcards.push({ order: this.#added++, pieces, node });
    return true;
  }

  /** The node that each pair reaches, or nothing if one reaches none. A choice once made is never taken back. */
  follow(pairs: readonly KeyValue[]): DescriptorNode[] | undefined {
    const path: DescriptorNode[] = [];
    for (const pair of pairs) {
      const node = (path.at(-1)?.children ?? this).#choose(pair);
      if (!node) return undefined;
      path.push(node);
    }
    return path;
  }

  #choose({ key, value }: KeyValue): DescriptorNode | undefined {
    const choices = this.#byKey.get(key);
    const exact = value === '' ? undefined : choices?.byValue.get(value);
    if (exact) return exact;
    const joined = `${key}_${value}`;
    const whole = this.#byKey.get(joined)?.byValue.get('');
    if (whole) return { ...whole, value };
    const own = choices?.wildcards.find(({ pieces }) => fitsWildcard(pieces, value));
    const other = this.#joinedWildcards.find(({ pieces }) => fitsWildcard(pieces, joined));
    if (!other || (own && own.order < other.order)) return own?.node ?? choices?.byValue.get('');
    const pattern = other.pieces.join('*');
    return { ...other.node, value: pattern.startsWith(`${key}_`) ? pattern.slice(key.length + 1) : pattern };
  }
}

const SEPARATORS = /[\\,=]/g;
const escaped = (text: string): string => text.replace(SEPARATORS, '\\$&');

/** Gives `key#digest` if the value may be a secret. The value of `generic_key` is a constant in Envoy's own settings. */
export function concealed(key: string, value: string): string | undefined {
  return key !== 'generic_key' && isSecretName(key) ? digestKey(key, sha256(value)) : undefined;
}

/** The store key of a descriptor's pairs, such as `path=/login,user=ann`. Different lists never have the same. */
export function keyOf(pairs: readonly KeyValue[], path: readonly DescriptorNode[] = []): string {
  return pairs
    .map(({ key, value }, i) => {
      const [name, counted] = [escaped(key), path[i]?.poolsValues ? path[i].value : value];
      return concealed(name, counted) ?? `${name}=${escaped(counted)}`;
    })
    .join();
}
