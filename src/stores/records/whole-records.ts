// For the stores that read records, decide in JavaScript, and write the records back.

import { FOREVER } from '../../algorithms/books.js';
import type { Meter, State } from '../../algorithms/limit.js';
import { ArgumentError } from '../../common/arguments.js';
import { apply } from '../../model/apply.js';
import type { Charge } from '../../model/charge.js';
import type { EngineDecision } from '../../model/decision.js';
import type { Ledger, StoredCount } from '../../model/ledger.js';
import type { Outcome } from '../../model/outcome.js';
import { StoredRecord } from '../../model/stored-record.js';
import type { Call } from '../remote/batch.js';
import type { Health } from '../remote/health.js';
import { INJECTED_CLOCK_TTL_MS } from '../remote/remote-backend.js';
import type { Decide, Write } from './definition.js';

/** The state of a log of 30,000. In a record of 1 MB it leaves room for a ban and for other limits' counts. */
const MAX_STATE_LENGTH = 4 + 4 * 30_000;
const NUMBERS_PER_WORK = 1024;

/** A call, and the stored key of each of its charges. */
export interface KeyedCall {
  readonly call: Pick<Call, 'operation' | 'charges' | 'time'>;
  readonly keys: readonly string[];
}

/**
 * The work of a `Decide`: decides the calls in order, on the value that was read for each key. The decisions hold once
 * the writes are made. A call that meets a record in an unknown format changes nothing, and its decision is undefined.
 */
export function decideWrites(
  calls: readonly KeyedCall[],
  keys: readonly string[],
  ...[values, storeTime]: Parameters<Decide>
): { decisions: (EngineDecision | undefined)[]; writes: Write[] } {
  if (!Array.isArray(values) || values.length !== keys.length) {
    throw new ArgumentError('records', values, `Give decide a list of ${keys.length}: one for each key, in order.`);
  }
  const now = storeTime === undefined ? Date.now() : Math.floor(Number(storeTime));
  if (!(now > 0 && now < FOREVER)) throw new ArgumentError('now', storeTime, 'Give decide epoch milliseconds.');
  const records = new Map<string, StoredRecord>();
  for (let i = 0; i < keys.length; i++) records.set(keys[i]!, new StoredRecord(checkedValue(values[i])));
  const decisions = calls.map(({ call: { operation, charges, time }, keys }) => {
    const own = keys.map((key) => records.get(key)!);
    const canDecide = operation === 'reset' || own.every(({ isReadable }) => isReadable);
    return canDecide ? apply(new CallLedger(charges, own), operation, charges, time ?? now) : undefined;
  });
  const injectedTime = calls.at(-1)?.call.time;
  const writes: Write[] = [];
  for (const [key, record] of records) if (record.isChanged) writes.push(writeOf(key, record, now, injectedTime));
  return { decisions, writes };
}

function checkedValue(value: unknown): Uint8Array | undefined {
  // Not instanceof, which fails between the realms of some test runners.
  if (value == null || ArrayBuffer.isView(value)) return (value ?? undefined) as Uint8Array | undefined;
  const remedy = 'Give decide the Uint8Array that was written, or undefined if there is none.';
  throw new ArgumentError('record', value, remedy);
}

function writeOf(key: string, record: StoredRecord, now: number, injectedTime: number | undefined): Write {
  const { bytes, keepUntil } = record.encode(injectedTime ?? now);
  const keepMs =
    injectedTime === undefined ? keepUntil - now : Math.max(keepUntil - injectedTime, INJECTED_CLOCK_TTL_MS);
  // The two times differ only under an injected clock, and a store may expire records by either.
  const expiresAt = Math.min(Math.max(keepUntil, now + keepMs), FOREVER);
  return { key, value: bytes.length > 1 && keepMs > 0 ? bytes : undefined, expiresAt };
}

/** What a call is told, once the writes of `decideWrites` are made. */
export const outcomeOf = (decision: EngineDecision | undefined, health: Health): Outcome =>
  decision ?? health.callFailure('a key holds a value in an unknown format');

/** Another program's keys may start with the same prefix. */
export const isRecord = (bytes: Uint8Array | undefined | null): boolean =>
  Boolean(bytes) && new StoredRecord(bytes!).isReadable;

/** How much of a batch a call fills. Long logs make for smaller batches. */
export function workOf({ charges }: Call): number {
  let work = 1;
  for (const { policy } of charges) {
    for (const limit of policy.limits) work += Math.floor(limit.maxStateLength / NUMBERS_PER_WORK);
  }
  return work;
}

/** Throws at a log that is too long to be read and written whole. `holder` is what it would not fit in. */
export function checkLogLength(limit: Meter, holder = 'a record of this store'): void {
  if (limit.maxStateLength <= MAX_STATE_LENGTH) return;
  const remedy = `Its log could outgrow ${holder}. Use at most 30,000, a rolling window, or Redis.`;
  throw new ArgumentError('limit', limit.quota, remedy);
}

/** One call's charges, and the record of each. */
class CallLedger implements Ledger {
  readonly #charges: readonly Charge[];
  readonly #records: readonly StoredRecord[];
  #at = 0;

  constructor(charges: readonly Charge[], records: readonly StoredRecord[]) {
    this.#charges = charges;
    this.#records = records;
  }

  // Charges are selected in order, so the search is short.
  select(charge: Charge): void {
    const ahead = this.#charges.indexOf(charge, this.#at);
    this.#at = ahead >= 0 ? ahead : this.#charges.indexOf(charge);
  }

  read(id: number): State {
    return this.#records[this.#at]!.read(id);
  }

  find(id: number): State | undefined {
    return this.#records[this.#at]!.find(id);
  }

  counts(): readonly StoredCount[] {
    return this.#records[this.#at]!.counts;
  }

  write(id: number, state: State, keepUntil: number): void {
    this.#records[this.#at]!.write(id, state, keepUntil);
  }

  clear(): void {
    this.#records[this.#at]!.clear();
  }

  noteRefusal(): void {}
}
