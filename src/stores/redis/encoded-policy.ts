import type { Meter } from '../../algorithms/limit.js';
import { LUA_FORMS } from '../../algorithms/lua.js';
import { BoundedMap } from '../../common/bounded-map.js';
import type { Policy } from '../../model/policy.js';
import { formCode } from './forms.lua.js';
import { MAX_SETTINGS, MAX_SHORT_LIMITS } from './input.js';

/** A calendar's settings depend on the time, but hold for a period on either side of it. */
const VALID_FOR_MS = 60_000;

/** A policy as the script's input has it. */
export interface EncodedPolicy {
  /** Its limits' indexes, in order of id. */
  readonly order: readonly number[];
  /** `LIMIT_FIELDS` for each limit, in that order. */
  readonly numbers: readonly number[];
  /** Whether a short call can charge it. */
  readonly isShort: boolean;
  readonly hasLogs: boolean;
  readonly encodedAt: number;
}

const cache = new BoundedMap<string, EncodedPolicy>(4096);

export const hasEntries = (limit: Meter): boolean => LUA_FORMS[limit.luaForm]!.hasEntries === true;

export const hasShortForm = (limit: Meter): boolean =>
  limit.maxStateLength === 4 || LUA_FORMS[limit.luaForm]!.short?.takesTail !== undefined;

/** @param now About what the script's clock will say. */
export function encodePolicy({ signature, limits, ban }: Policy, now: number): EncodedPolicy {
  const known = cache.get(signature);
  if (known && Math.abs(now - known.encodedAt) < VALID_FOR_MS) return known;

  const order = [...limits.keys()].sort((a, b) => limits[a]!.id - limits[b]!.id);
  const numbers = order.flatMap((index) => {
    const limit = limits[index]!;
    const given = limit.luaArguments(now);
    const settings = Array.from({ length: MAX_SETTINGS }, (_, i) => given[i] ?? 0);
    const banning = [ban?.after ?? 0, ban?.withinMs ?? 0, ban?.forMs ?? 0];
    return [
      formCode(limit.luaForm),
      limit.id,
      limit.allowance,
      ...settings,
      limit.quota,
      limit.keep ?? 0,
      limits.length,
      ...banning,
    ];
  });
  const hasLogs = limits.some(hasEntries);
  const isShort = !hasLogs && limits.length <= MAX_SHORT_LIMITS && limits.every(hasShortForm);
  const encoded = { order, numbers, isShort, hasLogs, encodedAt: now };
  cache.set(signature, encoded);
  return encoded;
}
