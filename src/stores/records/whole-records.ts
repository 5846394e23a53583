// What the stores share that read records, decide in JavaScript, and write the records back.
import type { Meter, State } from '../../algorithms/limit.js';
import { ArgumentError } from '../../common/arguments.js';
import { apply, type Ledger } from '../../model/apply.js';
import type { Charge, Operation } from '../../model/charge.js';
import type { EngineDecision } from '../../model/decision.js';
import { StoredRecord } from '../../model/stored-record.js';
import type { Call } from '../remote/batch.js';
import type { Health } from '../remote/health.js';
import { INJECTED_CLOCK_TTL_MS } from '../remote/remote-backend.js';

const UNKNOWN_FORMAT = 'a key holds a value in an unknown format';

/** The state of a log of 30,000. In a record of 1 MB it leaves room for a ban and for other limits' counts. */
const MAX_STATE_LENGTH = 4 + 4 * 30_000;
const NUMBERS_PER_WORK = 1024;

export interface TimedCall {
  readonly operation: Operation;
  readonly charges: readonly Charge[];
  /** What the injected clock said, if there is one. */
  readonly time: number | undefined;
}

export interface KeyedCall extends TimedCall {
  /** The stored key of each charge. */
  readonly keys: readonly string[];
}

/** A record to write back. */
export interface Change {
  readonly key: string;
  readonly bytes: Uint8Array;
  /** When its last count ends, by the clock that decided. */
  readonly keepUntil: number;
  /** For how much real time it must be kept. */
  readonly keepMs: number;
}

/**
 * Decides the calls in order, on the value that was read for each key. A call that meets a record in an unknown format
 * changes nothing, and its decision is undefined.
 */
export function decideBatch(
  calls: readonly KeyedCall[],
  keys: readonly string[],
  values: readonly (Uint8Array | undefined)[],
  now: number,
): { decisions: (EngineDecision | undefined)[]; changes: Change[] } {
  const records = new Map<string, StoredRecord>();
  for (let i = 0; i < keys.length; i++) records.set(keys[i]!, new StoredRecord(values[i]));
  const decisions = calls.map(({ operation, charges, keys, time }) => {
    const own = keys.map((key) => records.get(key)!);
    const canDecide = operation === 'reset' || own.every(({ isReadable }) => isReadable);
    return canDecide ? apply(new CallLedger(charges, own), operation, charges, time ?? now) : undefined;
  });

  const time = calls.at(-1)?.time;
  const endedAt = time ?? now;
  const minKeepMs = time === undefined ? 0 : INJECTED_CLOCK_TTL_MS;
  const changes: Change[] = [];
  for (const [key, record] of records) {
    if (!record.isChanged) continue;
    const { bytes, keepUntil } = record.encode(endedAt);
    changes.push({ key, bytes, keepUntil, keepMs: Math.max(keepUntil - endedAt, minKeepMs) });
  }
  return { decisions, changes };
}

/** Gives each call what `decideBatch` decided for it, once the changes are stored. */
export function answerAll(
  decided: readonly { readonly call: Call }[],
  decisions: readonly (EngineDecision | undefined)[],
  health: Health,
): void {
  for (const [i, { call }] of decided.entries()) call.answer(decisions[i] ?? health.callFailure(UNKNOWN_FORMAT));
}

/** Another program's keys may start with the same prefix. */
export const isRecord = (bytes: Uint8Array | undefined | null): boolean =>
  Boolean(bytes) && new StoredRecord(bytes!).isReadable;

/** A call's share of a batch. Long logs make for smaller batches. */
export function workOf({ charges }: { readonly charges: readonly Charge[] }): number {
  let work = 1;
  for (const { policy } of charges) {
    for (const limit of policy.limits) work += Math.floor(limit.maxStateLength / NUMBERS_PER_WORK);
  }
  return work;
}

/** Throws at a log that is too long to be read and written whole. `holder` is what it would not fit in. */
export function checkLogLength(limit: Meter, holder = 'a record of this store'): void {
  if (limit.maxStateLength <= MAX_STATE_LENGTH) return;
  const remedy = `Its log could outgrow ${holder}. Use at most 30,000, a sliding window, or Redis.`;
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

  write(id: number, state: State, keepUntil: number): void {
    this.#records[this.#at]!.write(id, state, keepUntil);
  }

  clear(): void {
    this.#records[this.#at]!.clear();
  }

  noteRefusal(): void {}
}
