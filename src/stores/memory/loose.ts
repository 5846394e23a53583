import type { State } from '../../algorithms/limit.js';
import type { StoredCount } from '../../model/ledger.js';

interface ChainedCount extends StoredCount {
  next: ChainedCount | undefined;
}

/** The states of a page's rows that no column holds. A row has one or two, so they are a linked list. */
export class LooseStates {
  readonly #rows: (ChainedCount | undefined)[];

  constructor(rows: number) {
    this.#rows = new Array(rows);
  }

  get(row: number, id: number): StoredCount | undefined {
    let link = this.#rows[row];
    while (link && link.id !== id) link = link.next;
    return link;
  }

  allOf(row: number): StoredCount[] {
    const counts: StoredCount[] = [];
    for (let link = this.#rows[row]; link; link = link.next) counts.push(link);
    return counts;
  }

  /** A new state takes the place of any that have expired. */
  set(row: number, id: number, state: State, keepUntil: number, now: number): void {
    const known = this.get(row, id);
    if (known) {
      known.state = state;
      known.keepUntil = keepUntil;
    } else {
      this.#rows[row] = { id, state, keepUntil, next: filter(this.#rows[row], (other) => other.keepUntil > now) };
    }
  }

  keepOnly(row: number, isKept: (count: StoredCount) => boolean): void {
    this.#rows[row] = filter(this.#rows[row], isKept);
  }

  clear(row: number): void {
    this.#rows[row] = undefined;
  }
}

function filter(first: ChainedCount | undefined, isKept: (count: StoredCount) => boolean): ChainedCount | undefined {
  if (!first) return undefined;
  first.next = filter(first.next, isKept);
  return isKept(first) ? first : first.next;
}
