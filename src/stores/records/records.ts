import { ArgumentError } from '../../common/arguments.js';
import type { Charge } from '../../model/charge.js';
import type { EngineDecision } from '../../model/decision.js';
import { digestOf, wireKey, wireScope } from '../../model/keys.js';
import { DEFAULT_PREFIX } from '../remote/options.js';
import type { Decide, Write } from './definition.js';
import { type Change, decideBatch, type KeyedCall } from './whole-records.js';

const MAX_PREFIX_LENGTH = 128;
/** A bucket deep in debt outlasts the dates that databases can hold. */
const LAST_DATE = Date.UTC(9999, 0);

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

/** The work of a `Decide`, with the decisions that hold once its writes are made. */
export function decideWrites(
  calls: readonly KeyedCall[],
  keys: readonly string[],
  ...[records, time]: Parameters<Decide>
): { decisions: (EngineDecision | undefined)[]; writes: Write[] } {
  if (!Array.isArray(records) || records.length !== keys.length) {
    throw new ArgumentError('records', records, `Give decide a list of ${keys.length}: one for each key, in order.`);
  }
  const now = time === undefined ? Date.now() : Math.floor(Number(time));
  if (!(now > 0 && now < LAST_DATE)) throw new ArgumentError('now', time, 'Give decide epoch milliseconds.');
  const { decisions, changes } = decideBatch(calls, keys, Array.from(records, checkedRecord), now);
  return { decisions, writes: changes.map((change) => writeOf(change, now)) };
}

function checkedRecord(record: unknown): Uint8Array | undefined {
  if (record === undefined || record === null) return undefined;
  // Not instanceof, which fails between the realms of some test runners.
  if (ArrayBuffer.isView(record)) return record as Uint8Array;
  throw new ArgumentError(
    'record',
    record,
    'Give decide the Uint8Array that was written, or undefined if there is none.',
  );
}

function writeOf({ key, bytes, keepUntil, keepMs }: Change, now: number): Write {
  const holdsCounts = bytes.length > 1 && keepMs > 0;
  // The two differ only under an injected clock, and a store may expire records by either.
  const expiresAt = Math.min(Math.max(keepUntil, now + keepMs), LAST_DATE);
  return { key, value: holdsCounts ? bytes : undefined, expiresAt };
}
