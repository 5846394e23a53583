import type { Meter } from '../../algorithms/limit.js';
import { BoundedMap } from '../../common/bounded-map.js';
import { encodeEntitlement, encodePeriods } from '../../model/books/format.js';
import { type Amendment, type Charge, NO_AMENDMENT, type Operation } from '../../model/charge.js';
import { wireKey, wireScope } from '../../model/keys.js';
import type { Policy } from '../../model/policy.js';
import type { Call } from '../remote/batch.js';
import { allocate, viewOf } from './bytes.js';
import { type EncodedPolicy, encodePolicy, hasEntries } from './encoded-policy.js';
import { CALL_FIELDS, FIRST_LIMIT, LIMIT_FIELDS, OPERATION_CODES, PLAIN_CALL_LENGTH } from './input.js';

const OPERATION = CALL_FIELDS.indexOf('operation');
const COPIES = CALL_FIELDS.indexOf('copies');
const ITEMS = CALL_FIELDS.indexOf('items');

/** Each scope as it stands in a key. */
const scopeNames = new BoundedMap<string, string>(1024);

/** The keys and the input of one script call. The input starts with the number of records, as a double. */
export class Request {
  /** Set by a link that can cancel what it sends. */
  onWithdrawn: (() => void) | undefined;

  constructor(
    readonly keys: string[],
    readonly input: Uint8Array,
  ) {}

  get isWithdrawn(): boolean {
    return viewOf(this.input).getFloat64(0, true) === 0;
  }

  /**
   * A client may hold a command back, or send it again after a lost reply, and offers no way to cancel it. But it
   * keeps our buffer and not a copy, and the script does nothing with an input that names no records.
   */
  withdraw(): void {
    this.input.fill(0, 0, 8);
    this.onWithdrawn?.();
  }
}

/** What a batch does with one record. */
export interface RecordUse {
  readonly index: number;
  /** The list of each of its logs, by the limit's id. */
  lists: Map<number, number> | undefined;
  /** The charge of the last call on this record, if that can take copies. */
  lastCharge: Charge | undefined;
  /** Where that call starts. */
  lastStart: number;
}

interface ScopeRecords {
  readonly scope: string;
  readonly stem: string;
  readonly records: Map<string, RecordUse>;
  readonly next: ScopeRecords | undefined;
}

interface PlacedPolicy {
  readonly encoded: EncodedPolicy;
  /** Where its limits start in the input. */
  readonly place: number;
  readonly next: PlacedPolicy | undefined;
}

/** Builds a batch's request, and notes what is needed to read its reply. */
export class RequestWriter {
  /** Where each call starts in `numbers`. Copies have the same start. */
  readonly starts: number[];
  /** The record of each charge of each call. */
  readonly uses: RecordUse[] = [];
  readonly numbers: number[] = [];
  readonly recordKeys: string[] = [];
  /** The journal's key takes the first place. */
  readonly listKeys: string[] = [''];

  readonly #prefix: string;
  readonly #serverNow: number;
  // Linked lists, which take less to make than an array or a Map. Most batches have one of each.
  #scopes: ScopeRecords | undefined;
  #policies: PlacedPolicy | undefined;
  #callsStart = FIRST_LIMIT;
  #hasBan = false;
  // The latest charge's policy, and what was looked up for it. Most batches have only one policy.
  #policy: Policy | undefined;
  #scope!: ScopeRecords;
  #encoded!: EncodedPolicy;
  #place = 0;

  /** @param serverNow About what the script's clock will say. */
  constructor(
    readonly calls: readonly Call[],
    prefix: string,
    serverNow: number,
  ) {
    this.#prefix = prefix;
    this.#serverNow = serverNow;
    this.starts = new Array(calls.length);
    for (let i = 0; i < calls.length; i++) this.starts[i] = this.#add(calls[i]!);
  }

  finish(time: number | undefined, entry: { key: string; number: number }): Request {
    const { numbers, recordKeys, listKeys } = this;
    listKeys[0] = entry.key;
    const input = allocate(this.#callsStart - 1 + 8 * numbers.length);
    const view = viewOf(input);
    writeDoubles(view, 0, [
      recordKeys.length,
      time ?? -1,
      this.#callsStart,
      this.#hasBan ? 1 : 0,
      entry.number,
      this.calls.length,
      this.#plainUnits(),
    ]);
    for (let each = this.#policies; each; each = each.next) writeDoubles(view, each.place - 1, each.encoded.numbers);
    writeDoubles(view, this.#callsStart - 1, numbers);
    return new Request(recordKeys.concat(listKeys), input);
  }

  /** What each call takes, if the batch is plain. Otherwise 0. */
  #plainUnits(): number {
    const { numbers, recordKeys } = this;
    if (this.#policies!.next || this.#policy!.limits.length > 1) return 0;
    if (numbers.length !== PLAIN_CALL_LENGTH * recordKeys.length) return 0;
    const units = numbers[PLAIN_CALL_LENGTH - 1]!;
    for (let start = 0; start < numbers.length; start += PLAIN_CALL_LENGTH) {
      const isShort = numbers[start + OPERATION] === OPERATION_CODES.shortConsume && numbers[start + ITEMS] === 1;
      if (!isShort || numbers[start + PLAIN_CALL_LENGTH - 1] !== units) return 0;
    }
    return units;
  }

  /** Returns where the call starts. */
  #add({ operation, charges }: Call): number {
    const { numbers } = this;
    const first = charges[0]!;
    const use = this.#select(first);
    // Each refusal under a ban is a strike of its own.
    const takesCopies = operation === 'consume' && charges.length === 1 && !first.policy.ban;
    // However hot a key is, Redis decides it once a batch.
    if (takesCopies && use.lastCharge && areAlike(use.lastCharge, first)) {
      numbers[use.lastStart + COPIES]!++;
      return use.lastStart;
    }
    const start = numbers.length;
    let isShort = operation === 'consume';
    numbers.push(0, 0, 1, 0);
    for (let i = 0; i < charges.length; i++) {
      const own = i === 0 ? use : this.#select(charges[i]!);
      own.lastCharge = takesCopies ? first : undefined;
      own.lastStart = start;
      isShort &&= this.#encoded.isShort;
      numbers[start + ITEMS]! += this.#addItems(operation, charges[i]!, own);
    }
    if (operation === 'adjust' || operation === 'restore') numbers.push(...closingNumbers(first));
    numbers[start] = 8 * (numbers.length - start);
    numbers[start + OPERATION] = isShort ? OPERATION_CODES.shortConsume : OPERATION_CODES[operation];
    return start;
  }

  #addItems(operation: Operation, charge: Charge, use: RecordUse): number {
    const { numbers } = this;
    const { policy, cost } = charge;
    if (operation === 'block' || operation === 'reset') {
      const logs = operation === 'reset' ? policy.limits.filter(hasEntries) : [];
      for (const list of [0, ...logs.map((log) => this.#listOf(use, log))]) numbers.push(use.index, list, cost);
      return 1 + logs.length;
    }
    const { order, hasLogs } = this.#encoded;
    for (let i = 0; i < order.length; i++) {
      const limit = policy.limits[order[i]!]!;
      numbers.push(use.index, this.#place + 8 * LIMIT_FIELDS.length * i, limit.unitsFor(cost));
      if (hasLogs && hasEntries(limit)) numbers.push(this.#listOf(use, limit));
      if (operation === 'adjust' || operation === 'restore') numbers.push(...changeNumbers(charge, order[i]!));
      if (operation === 'amend' || operation === 'restore')
        numbers.push(...amendmentNumbers(charge.amendments?.[order[i]!] ?? NO_AMENDMENT));
    }
    return order.length;
  }

  /** Makes the charge the latest, and gives its record. */
  #select({ policy, key }: Charge): RecordUse {
    if (policy !== this.#policy) this.#selectPolicy(policy);
    const { stem, records } = this.#scope;
    let use = records.get(key);
    if (!use) {
      use = { index: this.recordKeys.push(stem + wireKey(key)), lists: undefined, lastCharge: undefined, lastStart: 0 };
      records.set(key, use);
    }
    this.uses.push(use);
    return use;
  }

  #selectPolicy(policy: Policy): void {
    this.#policy = policy;
    this.#scope = this.#recordsOf(policy.scope);
    this.#encoded = encodePolicy(policy, this.#serverNow);
    this.#place = this.#placeOf(this.#encoded);
    this.#hasBan ||= policy.ban !== undefined;
  }

  #recordsOf(scope: string): ScopeRecords {
    for (let each = this.#scopes; each; each = each.next) if (each.scope === scope) return each;
    const stem = `${this.#prefix}${scopeNames.getOrMake(scope, wireScope)}:`;
    this.#scopes = { scope, stem, records: new Map(), next: this.#scopes };
    return this.#scopes;
  }

  #placeOf(encoded: EncodedPolicy): number {
    for (let each = this.#policies; each; each = each.next) if (each.encoded === encoded) return each.place;
    this.#policies = { encoded, place: this.#callsStart, next: this.#policies };
    this.#callsStart += 8 * encoded.numbers.length;
    return this.#policies.place;
  }

  #listOf(use: RecordUse, { id }: Meter): number {
    use.lists ??= new Map();
    if (!use.lists.has(id)) {
      // No scope holds an @, so no record's key can look like this.
      const name = this.recordKeys[use.index - 1]!.slice(this.#prefix.length);
      use.lists.set(id, this.listKeys.push(`${this.#prefix}@${id.toString(36)}:${name}`));
    }
    return use.lists.get(id)!;
  }
}

/** What is to become of one limit's count. */
function changeNumbers({ adjustments, recollection }: Charge, index: number): number[] {
  if (recollection) {
    const { used, seenAt, since, until, lineage } = recollection.counts[index]!;
    const states = [lineage?.history ?? [], lineage?.writers ?? []];
    return [used, seenAt, since, until, ...states.flatMap((state) => [state.length, ...state])];
  }
  const { giveBack, take, stamp, late } = adjustments![index]!;
  return [giveBack, take, stamp.at, stamp.mark, late?.since ?? Infinity, late?.until ?? Infinity];
}

function amendmentNumbers({ entitlement, periods, seenAt }: Amendment): number[] {
  const [given, closed] = [entitlement ? encodeEntitlement(entitlement) : [], encodePeriods(periods)];
  return [seenAt, given.length, closed.length, ...given, ...closed];
}

function closingNumbers({ serial, recollection }: Charge): number[] {
  if (!recollection) return serial ? [serial.writer, serial.number, serial.after, serial.keepMs] : [0, 0, 0, 0];
  const { soundAt, isEmptied, block } = recollection;
  return [soundAt, Number(isEmptied), block.until, Number(block.isBan), block.seenAt];
}

const areAlike = (a: Charge, b: Charge): boolean =>
  a.cost === b.cost && (a.policy === b.policy || a.policy.signature === b.policy.signature);

function writeDoubles(view: DataView, at: number, numbers: readonly number[]): void {
  for (let i = 0; i < numbers.length; i++) view.setFloat64(at + 8 * i, numbers[i]!, true);
}
