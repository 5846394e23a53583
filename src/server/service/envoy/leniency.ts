import { isMapping } from '../../../common/arguments.js';
import type { Tidy } from '../../../config/check.js';
import { isUnit } from './limit.js';

// envoyproxy/ratelimit takes any key that it knows at any level, and reads only those that belong there.

const KEYS = {
  file: ['domain', 'descriptors'],
  descriptors: [
    ...['key', 'value', 'rate_limit', 'descriptors', 'metadata'],
    ...['shadow_mode', 'quota_mode', 'share_threshold', 'detailed_metric', 'value_to_metric'],
  ],
  rate_limit: ['unit', 'requests_per_unit', 'unlimited', 'name', 'replaces'],
  replaces: ['name'],
};
const HOMES = { file: 'at the top', descriptors: 'on a descriptor', rate_limit: 'in rate_limit', replaces: '' };
/** These keys apply to their own descriptor's limit, and not to those under it. */
const ABOUT_THE_LIMIT = ['shadow_mode', 'quota_mode', 'detailed_metric'];

type Level = keyof typeof KEYS;

const isLevel = (key: string): key is Level => key !== 'file' && Object.hasOwn(KEYS, key);
const isOn = (value: unknown): boolean => /^(?:true|y|yes|on)$/i.test(String(value));

/** Why a key has no effect. Nothing if it has, or if it is not one of Envoy's. */
function whyIdle(key: string, keys: Record<string, unknown>, level: Level): string | undefined {
  if (!KEYS[level].includes(key)) {
    const home = (Object.keys(KEYS) as Level[]).find((other) => KEYS[other].includes(key));
    return home && `It belongs ${HOMES[home]}. Move it, or remove it.`;
  }
  if (ABOUT_THE_LIMIT.includes(key) && !keys.rate_limit) return 'Put it on a descriptor that has a rate_limit.';
  const isBesideUnlimited = key === 'requests_per_unit' || (key === 'unit' && !isUnit(keys.unit));
  return isOn(keys.unlimited) && isBesideUnlimited ? 'Nothing is counted under unlimited: true. Remove it.' : undefined;
}

/** Leaves out the keys that are empty or have no effect, and warns of those that say something. */
export const withoutIdleKeys: Tidy = (root, warn) => {
  function tidy(value: unknown, level: Level, path: readonly PropertyKey[]): unknown {
    if (Array.isArray(value)) return value.map((item, i) => tidy(item, level, [...path, i]));
    if (!isMapping(value)) return value;
    const kept = Object.entries(value).flatMap(([key, inner]) => {
      const remedy = whyIdle(key, value, level);
      // A program that writes every field gives these for the ones that are not set.
      if (remedy && inner && inner !== 'UNKNOWN') warn([...path, key], 'has no effect', remedy);
      if (remedy || (inner === null && KEYS[level].includes(key))) return [];
      return [[key, isLevel(key) ? tidy(inner, key, [...path, key]) : inner]];
    });
    return Object.fromEntries(kept);
  }
  return tidy(root, 'file', []);
};
