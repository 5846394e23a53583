import type { UsageRow } from './usage.js';

export interface ListedUsage extends UsageRow {
  readonly limitId: number;
  /** The key's plan may come from outside the rules file, so `limit` may not be its own. */
  readonly isPlanAssumed: boolean;
}

/** Sorting is put off until this many rows more than are wanted have come. */
const SLACK = 10_000;

const compareText = (a: string, b: string): number => (a < b ? -1 : a > b ? 1 : 0);

const heaviestFirst = (a: ListedUsage, b: ListedUsage): number =>
  b.used - a.used || compareText(a.rule, b.rule) || compareText(a.key, b.key) || compareText(a.name, b.name);

/** Keeps the heaviest rows. A store may name a key twice, and then the later reading stands. */
export class Ranking {
  readonly #top: number;
  /** By limit, and then by key. */
  readonly #rows = new Map<string, Map<string, ListedUsage>>();
  #added = 0;

  constructor(top: number) {
    this.#top = top;
  }

  add(rows: readonly ListedUsage[]): void {
    for (const row of rows) this.#keep(row);
    this.#added += rows.length;
    if (this.#added < this.#top + SLACK) return;
    const kept = this.rows();
    this.#rows.clear();
    this.#added = 0;
    for (const row of kept) this.#keep(row);
  }

  rows(): ListedUsage[] {
    const rows = [...this.#rows.values()].flatMap((byKey) => [...byKey.values()]);
    return rows.sort(heaviestFirst).slice(0, this.#top);
  }

  #keep(row: ListedUsage): void {
    const limit = `${row.limitId} ${row.rule}`;
    if (!this.#rows.has(limit)) this.#rows.set(limit, new Map());
    this.#rows.get(limit)!.set(row.key, row);
  }
}
