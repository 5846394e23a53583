import type { JWTPayload } from 'jose';
import { isMapping } from '../common/arguments.js';
import { parseJson } from '../common/json-scanner.js';
import type { Owner } from './cache.js';
import { isName } from './endpoint.js';
import type { JwtSettings } from './settings.js';

const MAX_NAMES_SHOWN = 30;

/** The tiers and regions that overrides and shares name, in lower case and in the file's order. */
export type NamedPlans = Readonly<Record<'tier' | 'region', readonly string[]>>;

/** A name on the way may have dots of its own, as a URL does. A list on the way stands for each of its items. */
function valuesAt(at: unknown, path: string): unknown[] {
  // Cognito's custom claims can only be text, so they hold JSON.
  const value = typeof at === 'string' && /^[[{]/.test(at) ? (parseJson(at) ?? at) : at;
  if (Array.isArray(value)) {
    const [, index, rest = ''] = /^(\d+)(?:\.(.*))?$/.exec(path) ?? [];
    return index ? valuesAt(value[Number(index)], rest) : value.flatMap((item) => valuesAt(item, path));
  }
  if (!isMapping(value)) return path === '' ? [value] : [];
  // Keycloak's organizations and Zitadel's roles are the names in an object.
  if (path === '') return Object.keys(value);
  const names = Object.keys(value).filter((name) => `${path}.`.startsWith(`${name}.`));
  return names.flatMap((name) => valuesAt(value[name], path.slice(name.length + 1)));
}

/** Of several groups, roles or scopes, the one that the rules name first. */
function planAmong(values: readonly string[], named: readonly string[]): string | undefined {
  const words = [...values, ...values.flatMap((value) => value.split(' '))];
  const spellings = new Map(words.map((word) => [word.toLowerCase(), word]));
  return spellings.get(named.find((name) => spellings.has(name)) ?? '') ?? values[0];
}

/** Gives the function that finds a verified token's owner, or says why it has none. */
export function claimsReader(
  claims: JwtSettings['claims'],
  plans: NamedPlans,
  warn: (message: string) => void,
): (payload: JWTPayload) => Owner | string {
  const met = new Set<string>();

  function read(payload: JWTPayload, path: string | undefined): string[] {
    if (path === undefined) return [];
    const found = valuesAt(payload, path).filter((value) => isName(value) || typeof value === 'boolean');
    if (found.length === 0 && !met.has(path)) {
      const names = Object.keys(payload).slice(0, MAX_NAMES_SHOWN).join(', ');
      warn(`No token so far has the claim ${path}, which clients.jwt.claims names. The first has: ${names}.`);
    }
    met.add(path);
    return found.map(String);
  }

  return (payload) => {
    const [id, ...others] = read(payload, claims.id);
    if (id === undefined) return `it has no ${claims.id} claim to give its id`;
    if (others.length > 0)
      return `its ${claims.id} claim has several values. Name one for the id, as in ${claims.id}.0`;
    const attrs = claims.attrs && Object.entries(claims.attrs).map(([name, path]) => [name, read(payload, path)[0]]);
    return {
      id,
      tier: planAmong(read(payload, claims.tier), plans.tier),
      region: planAmong(read(payload, claims.region), plans.region),
      attrs: attrs && Object.fromEntries(attrs),
      expiresAt: payload.exp! * 1000,
    };
  };
}
