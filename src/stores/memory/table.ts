import { emptyState, type State } from '../../algorithms/limit.js';
import { isEntitlementId } from '../../model/books/format.js';
import type { Charge } from '../../model/charge.js';
import type { EngineDecision } from '../../model/decision.js';
import { boundedKey } from '../../model/keys.js';
import { GUARD_ID, type Ledger, type StoredCount } from '../../model/ledger.js';
import { MAX_LOG_LENGTH, WIDTH } from './column.js';
import { Eviction } from './eviction.js';
import { type IndexMaker, KeyIndex, type SlotIndex } from './key-index.js';
import { PAGE_BITS, PAGE_SIZE, Page, Rank } from './page.js';

const FIRST_PAGE_SIZE = 16;
const MAX_PAGES_PER_SWEEP = 16;
/** The rows that are never evicted must leave room for the others. */
const MAX_ENTITLED_FRACTION = 0.9;

const fitsCells = (id: number, { length }: State): boolean =>
  length === WIDTH || (length === WIDTH + 1 && id !== GUARD_ID);

/** The keys of one limiter or rule. */
interface Scope {
  readonly name: string;
  readonly index: SlotIndex;
  /** Its pages that have a free row. */
  readonly openPages: Set<ScopedPage>;
  pageCount: number;
}

class ScopedPage extends Page {
  constructor(
    number: number,
    readonly scope: Scope,
    storeTally: number[],
  ) {
    // Pages grow with their scope, so that a thousand quiet rules take little room.
    super(number, Math.min(PAGE_SIZE, FIRST_PAGE_SIZE * 2 ** scope.pageCount), storeTally);
  }
}

/** At most `maxKeys` records. A slot is a page's number and a row in it. */
export class MemoryTable implements Ledger {
  size = 0;
  /** The time of the operation under way. */
  now = 0;

  readonly #maxKeys: number;
  readonly #newIndex: IndexMaker;
  readonly #scopes = new Map<string, Scope>();
  readonly #pages: (ScopedPage | undefined)[] = [];
  readonly #tally = [0, 0, 0, 0, 0];
  readonly #eviction: Eviction;
  /** No record expires, and no block ends, before this. */
  #earliest = Infinity;
  #sweepHand = 0;

  #charge: Charge | undefined;
  #scope: Scope | undefined;
  #page: ScopedPage | undefined;
  #row = 0;
  #scratch = emptyState();

  constructor(maxKeys: number, newIndex: IndexMaker = () => new KeyIndex()) {
    this.#newIndex = newIndex;
    this.#maxKeys = maxKeys;
    this.#eviction = new Eviction(this.#pages, this.#tally, maxKeys);
  }

  /** A shortcut to `apply` for the usual call: one charge, on a known key, that is admitted. Else nothing changes. */
  admit(charge: Charge, now: number): EngineDecision | undefined {
    const slot = this.#slotOf(charge.policy.scope, charge.key);
    return slot === undefined ? undefined : this.#pages[slot >> PAGE_BITS]!.admit(slot & (PAGE_SIZE - 1), charge, now);
  }

  /** Comes after `apply` has admitted a single charge. */
  noteAdmission(decision: EngineDecision): void {
    this.#page?.noteAdmission(this.#row, decision, this.now);
  }

  /** Whether the charge's record has an entitlement, or may get one. */
  canEntitle(charge: Charge): boolean {
    this.select(charge);
    const isEntitled = this.#page?.ranks[this.#row] === Rank.entitled;
    return isEntitled || this.#tally[Rank.entitled]! + 1 <= this.#maxKeys * MAX_ENTITLED_FRACTION;
  }

  select(charge: Charge): void {
    if (charge === this.#charge) return;
    this.#moveTo(this.#slotOf(charge.policy.scope, charge.key));
    this.#charge = charge;
  }

  read(id: number): State {
    return this.#page?.read(this.#row, id, this.#scratch) ?? this.#readNothing();
  }

  find(id: number): State | undefined {
    return this.#page?.findBooks(this.#row, id);
  }

  counts(): StoredCount[] {
    return this.#page?.countsOf(this.#row) ?? [];
  }

  write(id: number, state: State, keepUntil: number): void {
    if (!this.#page && keepUntil > this.now) {
      const charge = this.#charge!;
      this.#insert(charge.policy.scope, boundedKey(charge.key), keepUntil);
      this.#charge = charge;
    }
    const isPacked = fitsCells(id, state) || (state.length <= MAX_LOG_LENGTH && this.#isRolling(id));
    const isTaken = this.#page?.write(this.#row, id, state, keepUntil, this.now, isPacked);
    if (state === this.#scratch && (isTaken || state.length > WIDTH)) this.#scratch = emptyState();
    if (id === GUARD_ID && this.#page) this.#reviewGuard(this.#page);
    else if (isEntitlementId(id) && this.#page) this.#sweepBy(this.#page, keepUntil);
  }

  clear(): void {
    if (this.#page) this.#remove(this.#page, this.#row);
  }

  noteRefusal(): void {
    if (this.#page?.ranks[this.#row] === Rank.neverRefused) this.#page.setRank(this.#row, Rank.refused);
  }

  /** Frees expired records a page at a time, until about a page's worth. Returns false once there are no more. */
  sweep(): boolean {
    if (this.#earliest > this.now) return false;
    let earliest = Infinity;
    const enough = this.size - PAGE_SIZE;
    for (let seen = 0, swept = 0; seen < this.#pages.length; seen++) {
      this.#sweepHand = (this.#sweepHand + 1) % this.#pages.length;
      const page = this.#pages[this.#sweepHand];
      if (!page) continue;
      if (
        page.earliest <= this.now &&
        this.#sweepPage(page) &&
        (this.size <= enough || ++swept === MAX_PAGES_PER_SWEEP)
      )
        return true;
      earliest = Math.min(earliest, page.earliest);
    }
    this.#earliest = earliest;
    return false;
  }

  *records(): Generator<[scope: string, key: string]> {
    for (const [page, row] of this.#rowsInUse()) yield [page.scope.name, page.keys[row]!];
  }

  /** The whole of a record, by its key as `records` gives it. The states are valid until it next changes. */
  countsOf(scope: string, key: string): StoredCount[] {
    const slot = this.#scopes.get(scope)?.index.get(key);
    return slot === undefined ? [] : this.#pages[slot >> PAGE_BITS]!.countsOf(slot & (PAGE_SIZE - 1));
  }

  /** Makes a record what `countsOf` once gave, less what has expired. */
  replace(scope: string, key: string, counts: readonly StoredCount[]): void {
    this.#moveTo(this.#scopes.get(scope)?.index.get(key));
    this.clear();
    for (const { id, state, keepUntil } of counts) {
      if (keepUntil <= this.now) continue;
      if (!this.#page) this.#insert(scope, key, keepUntil);
      this.#page!.write(this.#row, id, state, keepUntil, this.now, fitsCells(id, state));
      if (id === GUARD_ID) this.#reviewGuard(this.#page!);
    }
    this.#charge = undefined;
  }

  removeAll(): void {
    for (const [page, row] of this.#rowsInUse()) this.#remove(page, row);
  }

  *#rowsInUse(): Generator<[ScopedPage, number]> {
    for (const page of this.#pages) {
      for (let row = 0; page && row < page.rows; row++) if (page.ranks[row] !== Rank.free) yield [page, row];
    }
  }

  #slotOf(scope: string, key: string): number | undefined {
    if (this.#scope?.name !== scope) this.#scope = this.#scopes.get(scope);
    return this.#scope?.index.get(boundedKey(key));
  }

  #moveTo(slot: number | undefined): void {
    this.#page = slot === undefined ? undefined : this.#pages[slot >> PAGE_BITS];
    this.#row = (slot ?? 0) & (PAGE_SIZE - 1);
  }

  #isRolling(id: number): boolean {
    return this.#charge!.policy.limits.some((limit) => limit.id === id && limit.algorithm === 'rolling-window');
  }

  #reviewGuard(page: ScopedPage): void {
    this.noteRefusal();
    this.#sweepBy(page, page.review(this.#row, this.now));
  }

  #sweepBy(page: ScopedPage, time: number): void {
    page.earliest = Math.min(page.earliest, time);
    this.#earliest = Math.min(this.#earliest, time);
  }

  #readNothing(): State {
    const state = this.#scratch;
    state[0] = state[1] = state[2] = state[3] = 0;
    return state;
  }

  /** Returns whether it freed anything. */
  #sweepPage(page: ScopedPage): boolean {
    const sizeBefore = this.size;
    let earliest = Infinity;
    for (let row = 0; row < page.rows; row++) {
      if (page.ranks[row] === Rank.free) continue;
      const dueAt = page.review(row, this.now);
      if (dueAt <= this.now) this.#remove(page, row);
      else if (dueAt < earliest) earliest = dueAt;
    }
    page.earliest = earliest;
    return this.size < sizeBefore;
  }

  #insert(name: string, key: string, keepUntil: number): void {
    // Reusing expired rows before growing keeps memory in step with the keys that are alive.
    const isFull = this.size >= this.#maxKeys;
    if (isFull || (this.size >= PAGE_SIZE && !this.#scopes.get(name)?.openPages.size)) this.sweep();
    if (this.size >= this.#maxKeys && this.size > this.#tally[Rank.entitled]!) this.#evict();

    const scope = this.#scopes.get(name) ?? { name, index: this.#newIndex(name), openPages: new Set(), pageCount: 0 };
    const page = scope.openPages.values().next().value ?? this.#addPage(scope);
    this.#row = page.occupy(key);
    if (page.tally[Rank.free] === 0) scope.openPages.delete(page);
    scope.index.add(key, page.number * PAGE_SIZE + this.#row);
    this.size++;
    this.#sweepBy(page, keepUntil);
    this.#scope = scope;
    this.#page = page;
  }

  #addPage(scope: Scope): ScopedPage {
    const gap = this.#pages.indexOf(undefined);
    const page = new ScopedPage(gap < 0 ? this.#pages.length : gap, scope, this.#tally);
    this.#pages[page.number] = page;
    this.#scopes.set(scope.name, scope);
    scope.openPages.add(page);
    scope.pageCount++;
    return page;
  }

  #remove(page: ScopedPage, row: number): void {
    const { scope } = page;
    scope.index.delete(page.keys[row]!);
    page.vacate(row);
    scope.openPages.add(page);
    this.size--;
    this.#charge = this.#scope = this.#page = undefined;
    if (page.tally[Rank.free]! < page.rows) return;
    this.#pages[page.number] = undefined;
    scope.openPages.delete(page);
    if (--scope.pageCount === 0) this.#scopes.delete(scope.name);
  }

  #evict(): void {
    const slot = this.#eviction.nextSlot();
    this.#remove(this.#pages[slot >> PAGE_BITS]!, slot % PAGE_SIZE);
  }
}
