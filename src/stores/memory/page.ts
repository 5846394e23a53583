import { emptyState, type Meter, type State } from '../../algorithms/limit.js';
import type { RollingWindow } from '../../algorithms/rolling-window.js';
import type { StampedStatus } from '../../algorithms/status.js';
import { GUARD_ID } from '../../model/apply.js';
import type { Charge } from '../../model/charge.js';
import { EngineDecision } from '../../model/decision.js';
import type { StoredCount } from '../../model/stored-record.js';
import { Column, WIDTH } from './column.js';

export const PAGE_BITS = 10;
export const PAGE_SIZE = 1 << PAGE_BITS;

/** How much a row is worth keeping. Eviction takes the lowest first. */
export const Rank = { free: 0, neverRefused: 1, refused: 2, blocked: 3 } as const;

const MAX_COLUMNS = 6;
const guardScratch = emptyState();
/** What `#admitAll` restores if a later limit has no room. */
const backups = new Float64Array(MAX_COLUMNS * WIDTH);
/** What `#admitAll` will leave of each limit whose column has a log. */
const leftovers = new Float64Array(MAX_COLUMNS);

/** A state that no column holds. A row has one or two, so they are a linked list. */
interface LooseState {
  readonly id: number;
  state: State;
  keepUntil: number;
  next: LooseState | undefined;
}

/**
 * The records of up to `PAGE_SIZE` keys, as rows of typed arrays: no object per key, and nothing for the
 * garbage collector to trace. A state of four numbers, or a rolling window's, is in its limit's column. Others are loose.
 */
export class Page {
  readonly keys: (string | undefined)[];
  readonly ranks: Uint8Array;
  /** The number of rows of each rank. */
  readonly tally: number[];
  /** No row expires, and no block ends, before this. */
  earliest = Infinity;

  /** When each row's counts expire. Its guard says for itself how long it matters. */
  readonly #countsEnd: Float64Array;
  readonly #storeTally: number[];
  readonly #columns: Column[] = [];
  #loose: (LooseState | undefined)[] | undefined;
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
    this.tally = [rows, 0, 0, 0];
    this.#storeTally = storeTally;
  }

  /** A packed state is copied into `scratch`, which is then returned. */
  read(row: number, id: number, scratch: State): State | undefined {
    return this.#looseOf(row, id)?.state ?? this.#columnOf(id)?.read(row, scratch);
  }

  /** Every state of the row that is not empty. Those in columns are kept for as long as the longest of them. */
  countsOf(row: number): StoredCount[] {
    const counts: StoredCount[] = [];
    for (let loose = this.#loose?.[row]; loose; loose = loose.next) counts.push(loose);
    for (const column of this.#columns) {
      if (this.#looseOf(row, column.id)) continue;
      const state = column.read(row, emptyState());
      const keepUntil = column.id === GUARD_ID ? Math.max(state[0], state[3]) : this.#countsEnd[row]!;
      if (state.some((number) => number !== 0)) counts.push({ id: column.id, state, keepUntil });
    }
    return counts;
  }

  /** Returns whether it kept the array itself, and not a copy. `isPacked` is whether a column can hold the state. */
  write(row: number, id: number, state: State, keepUntil: number, now: number, isPacked: boolean): boolean {
    if (id !== GUARD_ID) this.#keep(row, keepUntil);
    const column = isPacked && (this.#columnOf(id) ?? this.#addColumn(id));
    if (!column) {
      this.#writeLoose(row, id, state, keepUntil, now);
      return true;
    }
    column.write(row, state);
    if (this.#looseOf(row, id)) this.#loose![row] = filter(this.#loose![row], (other) => other.id !== id);
    return false;
  }

  /** Admits the charge by `Column.admit`. If that gives nothing, nothing has changed. */
  admit(row: number, charge: Charge, now: number): EngineDecision | undefined {
    const { limits } = charge.policy;
    if (this.ranks[row] === Rank.blocked || charge.cost === 0) return undefined;
    if (limits.length !== 1) return this.#admitAll(row, charge, now);
    const status = this.#columnFor(row, limits[0]!)?.admit(row, limits[0]!, now, charge.cost);
    if (!status) return undefined;
    this.#keep(row, now + status.resetAfterMs);
    return new EngineDecision(charge, [status], undefined, 'store', status);
  }

  /** When the row's block ends, if it has one, and else when the row expires. A block that is over loses its rank. */
  review(row: number, now: number): number {
    const countsEnd = this.#countsEnd[row]!;
    if (this.ranks[row] === Rank.neverRefused) return countsEnd;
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
    if (this.#loose) this.#loose[row] = undefined;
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
  #admitAll(row: number, charge: Charge, now: number): EngineDecision | undefined {
    const { limits } = charge.policy;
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
        statuses[i] = limit.admitInPlace(column.cells, row * WIDTH, now, charge.cost)!;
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
  #columnFor(row: number, { id }: Meter): Column | undefined {
    return this.#loose && this.#looseOf(row, id) ? undefined : this.#columnOf(id);
  }

  #looseOf(row: number, id: number): LooseState | undefined {
    let loose = this.#loose?.[row];
    while (loose && loose.id !== id) loose = loose.next;
    return loose;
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

  #writeLoose(row: number, id: number, state: State, keepUntil: number, now: number): void {
    const known = this.#looseOf(row, id);
    if (known) {
      known.state = state;
      known.keepUntil = keepUntil;
      return;
    }
    this.#loose ??= new Array(this.rows);
    this.#loose[row] = { id, state, keepUntil, next: filter(this.#loose[row], (other) => other.keepUntil > now) };
    // The column's copy is out of date from here on, and must not show again when the loose one goes.
    this.#columnOf(id)?.clear(row);
  }
}

function filter(first: LooseState | undefined, isKept: (loose: LooseState) => boolean): LooseState | undefined {
  if (!first) return undefined;
  first.next = filter(first.next, isKept);
  return isKept(first) ? first : first.next;
}

function copyState(from: Float64Array, fromRow: number, to: Float64Array, toRow: number): void {
  for (let i = 0; i < WIDTH; i++) to[toRow * WIDTH + i] = from[fromRow * WIDTH + i]!;
}
