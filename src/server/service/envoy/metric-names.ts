import type { Terms } from '../../../rules/rule.js';
import { concealed, type DescriptorNode, type EnvoyLimit } from './matching.js';
import type { KeyValue } from './messages.js';

/** Callers choose the values, and each name becomes a series in Prometheus. */
const MAX_NAMES = 1000;
const MAX_NAME_LENGTH = 256;

/** As envoyproxy/ratelimit names its statistics: `domain.key_value.subkey`. */
export const metricName = (parent: string, key: string, value: string): string =>
  value === '' ? `${parent}.${key}` : `${parent}.${key}_${value}`;

export const termsOf = (name: string, shadow = false): Terms => ({
  name,
  shadow,
  action: 'reject',
  maxWaitMs: 0,
  maxQueue: 0,
});

/** The names that `detailed_metric` and `value_to_metric` ask for. Past its bound, it gives the file's own name. */
export class DetailedNames {
  readonly #known = new Map<string, Terms>();

  termsFor(domain: string, pairs: readonly KeyValue[], path: readonly DescriptorNode[], limit: EnvoyLimit): Terms {
    if (!limit.isDetailed && !path.some((node) => node.namesValue)) return limit.rule;
    const name = path.reduce((parent, node, i) => {
      const { key, value } = pairs[i]!;
      const isNamed = (limit.isDetailed || node.namesValue) && !node.poolsValues;
      const secret = isNamed ? concealed(key, value) : undefined;
      return secret ? `${parent}.${secret}` : metricName(parent, key, isNamed ? value : node.value);
    }, domain);
    const known = this.#known.get(name);
    if (known?.shadow === limit.rule.shadow) return known;
    if (!known && (this.#known.size >= MAX_NAMES || name.length > MAX_NAME_LENGTH)) return limit.rule;
    const terms = termsOf(name, limit.rule.shadow);
    this.#known.set(name, terms);
    return terms;
  }
}
