import { emptyState, type State } from '../../algorithms/limit.js';
import type { RollingWindow } from '../../algorithms/rolling-window.js';
import type { StampedStatus } from '../../algorithms/status.js';
import { isBooksId, isEntitlementId } from '../../model/books/format.js';
import type { Charge } from '../../model/charge.js';
import { EngineDecision } from '../../model/decision.js';
import { GUARD_ID, type StoredCount } from '../../model/ledger.js';
import { Column, type InPlaceLimit, WIDTH } from './column.js';
import { LimitsInForce } from './in-force.js';
import { LooseStates } from './loose.js';

export const PAGE_BITS = 10;
export const PAGE_SIZE = 1 << PAGE_BITS;

/** How much a row is worth keeping. Eviction takes the lowest first, and never a row with grants or an override. */
export const Rank = { free: 0, neverRefused: 1, refused: 2, blocked: 3, entitled: 4 } as const;

const MAX_COLUMNS = 6;
const guardScratch = emptyState();
/** What `#admitAll` restores if a later limit has no room. */
const backups = new Float64Array(MAX_COLUMNS * WIDTH);
/** What `#admitAll` will leave of each limit whose column has a log. */
const leftovers = new Float64Array(MAX_COLUMNS);

/**
 * The records of up to `PAGE_SIZE` keys, as rows of typed arrays: no object per key, and nothing for the
 * garbage collector to trace. A state of four or five numbers, or a rolling window's, is in its limit's column. Others are loose.
 */
export class Page {
  readonly keys: (string | undefined)[];
  readonly ranks: Uint8Array;
  /** The number of rows of each rank. */
  readonly tally: number[];
  /** No row expires, and no block ends, before this. */
  earliest = Infinity;

  /** When each row's counts expire. Its guard and its entitlements say for themselves how long they matter. */
  readonly #countsEnd: Float64Array;
  readonly #storeTally: number[];
  readonly #columns: Column[] = [];
  #loose: LooseStates | undefined;
  /** Apart, so that the shortcut does not search them. */
  #books: LooseStates | undefined;
  /** Any write to a row drops its entry. */
  #inForce: LimitsInForce | undefined;
  /** No row before this one is free. */
  #firstFree = 0;

  /** @param storeTally The number of rows of each rank in all pages, which this one keeps up for its own. */
  constructor(
    readonly number: number,
    readonly rows: number,
    storeTally: number[],
  ) {
    this.keys = new Array(rows);
    this.#countsEnd = new Float64Array(rows);
    this.ranks = new Uint8Array(rows);
    this.tally = [rows, 0, 0, 0, 0];
    this.#storeTally = storeTally;
  }

  /** A packed state is copied into `scratch`, which is then returned. */
  read(row: number, id: number, scratch: State): State | undefined {
    return this.#loose?.get(row, id)?.state ?? this.#columnOf(id)?.read(row, scratch);
  }

  findBooks(row: number, id: number): State | undefined {
    return this.#books?.get(row, id)?.state;
  }

  /** Every state of the row that is not empty. Those in columns are kept for as long as anything that rests on them. */
  countsOf(row: number): StoredCount[] {
    const counts = [...(this.#loose?.allOf(row) ?? []), ...(this.#books?.allOf(row) ?? [])];
    const countsEnd = Math.max(this.#countsEnd[row]!, this.#entitledUntil(row));
    for (const column of this.#columns) {
      if (this.#loose?.get(row, column.id)) continue;
      const state = column.read(row, emptyState());
      const keepUntil = column.id === GUARD_ID ? Math.max(state[0], state[3]) : countsEnd;
      if (state.some((number) => number !== 0)) counts.push({ id: column.id, state, keepUntil });
    }
    return counts;
  }

  /** Returns whether it kept the array itself, and not a copy. `isPacked` is whether a column can hold the state. */
  write(row: number, id: number, state: State, keepUntil: number, now: number, isPacked: boolean): boolean {
    this.#inForce?.delete(row);
    if (isEntitlementId(id)) this.setRank(row, Rank.entitled);
    else if (id !== GUARD_ID) this.#keep(row, keepUntil);
    if (isBooksId(id)) {
      this.#books ??= new LooseStates(this.rows);
      this.#books.set(row, id, state, keepUntil, now);
      return true;
    }
    const column = isPacked && (this.#columnOf(id) ?? this.#addColumn(id));
    if (column) {
      column.write(row, state);
      if (this.#loose?.get(row, id)) this.#loose.keepOnly(row, (other) => other.id !== id);
      return false;
    }
    this.#loose ??= new LooseStates(this.rows);
    // The column's copy is out of date from here on, and must not show again when the loose one goes.
    if (!this.#loose.get(row, id)) this.#columnOf(id)?.clear(row);
    this.#loose.set(row, id, state, keepUntil, now);
    return true;
  }

  /** Admits the charge by `Column.admit`. If that gives nothing, nothing has changed. */
  admit(row: number, charge: Charge, now: number): EngineDecision | undefined {
    const { policy } = charge;
    const limits = this.ranks[row]! < Rank.blocked ? policy.limits : this.#inForce?.get(row, policy, now);
    if (limits === undefined || charge.cost === 0) return undefined;
    if (limits.length !== 1) return this.#admitAll(row, charge, limits, now);
    const status = this.#columnFor(row, limits[0]!)?.admit(row, limits[0]!, now, charge.cost);
    if (!status) return undefined;
    this.#keep(row, now + status.resetAfterMs);
    return new EngineDecision(charge, [status], undefined, 'store', status);
  }

  /** Lets the shortcut follow an admission by the general path, on a row that has grants or an override. */
  noteAdmission(row: number, decision: EngineDecision, now: number): void {
    if (this.ranks[row] !== Rank.entitled) return;
    this.#inForce ??= new LimitsInForce(this.rows);
    this.#inForce.set(row, decision, now);
  }

  /** When the row's rank ends, if it is blocked or entitled, and else when the row expires. */
  review(row: number, now: number): number {
    const countsEnd = this.#countsEnd[row]!;
    if (this.ranks[row] === Rank.neverRefused) return countsEnd;
    if (this.ranks[row] === Rank.entitled) {
      const until = this.#entitledUntil(row);
      if (until > now) return until;
      this.#books!.keepOnly(row, ({ id }) => !isEntitlementId(id));
    }
    const guard = this.read(row, GUARD_ID, guardScratch);
    const blockedUntil = guard?.[0] ?? 0;
    this.setRank(row, blockedUntil > now ? Rank.blocked : Rank.refused);
    return blockedUntil > now ? blockedUntil : Math.max(countsEnd, guard?.[3] ?? 0);
  }

  occupy(key: string): number {
    const row = this.ranks.indexOf(Rank.free, this.#firstFree);
    this.#firstFree = row + 1;
    this.keys[row] = key;
    this.setRank(row, Rank.neverRefused);
    return row;
  }

  vacate(row: number): void {
    this.#firstFree = Math.min(this.#firstFree, row);
    this.keys[row] = undefined;
    this.#countsEnd[row] = 0;
    this.setRank(row, Rank.free);
    for (const column of this.#columns) column.clear(row);
    this.#loose?.clear(row);
    this.#books?.clear(row);
    this.#inForce?.delete(row);
  }

  setRank(row: number, rank: number): void {
    this.tally[this.ranks[row]!]!--;
    this.#storeTally[this.ranks[row]!]!--;
    this.tally[rank]!++;
    this.#storeTally[rank]!++;
    this.ranks[row] = rank;
  }

  #keep(row: number, until: number): void {
    if (until > this.#countsEnd[row]!) this.#countsEnd[row] = until;
  }

  // A packed state is charged at once, and restored if need be. A log is charged once all have room.
  #admitAll(row: number, charge: Charge, limits: readonly InPlaceLimit[], now: number): EngineDecision | undefined {
    if (limits.length > MAX_COLUMNS) return undefined;
    const statuses = new Array<StampedStatus>(limits.length);
    for (let i = 0; i < limits.length; i++) {
      const limit = limits[i]!;
      const column = this.#columnFor(row, limit);
      if (column?.hasLog(row)) {
        leftovers[i] = column.remainingInLog(row, limit, now, charge.cost);
        if (leftovers[i]! >= 0) continue;
      } else if (column) {
        if (i + 1 < limits.length) copyState(column.cells, row, backups, i);
        statuses[i] = column.admit(row, limit, now, charge.cost)!;
        if (statuses[i]) continue;
      }
      while (i-- > 0) if (statuses[i]) copyState(backups, i, this.#columnOf(limits[i]!.id)!.cells, row);
      return undefined;
    }
    for (let i = 0; i < limits.length; i++) {
      statuses[i] ??= this.#columnOf(limits[i]!.id)!.chargeLog(
        row,
        limits[i]! as RollingWindow,
        now,
        charge.cost,
        leftovers[i]!,
      );
      this.#keep(row, now + statuses[i]!.resetAfterMs);
    }
    return new EngineDecision(charge, statuses, undefined);
  }

  /** The column that holds the row's state under this limit. */
  #columnFor(row: number, { id }: InPlaceLimit): Column | undefined {
    return this.#loose?.get(row, id) ? undefined : this.#columnOf(id);
  }

  #entitledUntil(row: number): number {
    const entitlements = this.#books?.allOf(row).filter(({ id }) => isEntitlementId(id)) ?? [];
    return Math.max(0, ...entitlements.map(({ keepUntil }) => keepUntil));
  }

  #columnOf(id: number): Column | undefined {
    for (let i = 0; i < this.#columns.length; i++) if (this.#columns[i]!.id === id) return this.#columns[i];
    return undefined;
  }

  #addColumn(id: number): Column | undefined {
    if (this.#columns.length === MAX_COLUMNS) return undefined;
    this.#columns.push(new Column(id, this.rows));
    return this.#columns.at(-1);
  }
}

function copyState(from: Float64Array, fromRow: number, to: Float64Array, toRow: number): void {
  for (let i = 0; i < WIDTH; i++) to[toRow * WIDTH + i] = from[fromRow * WIDTH + i]!;
}
