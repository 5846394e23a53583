import type { UsageRow } from './usage.js';

export interface ListedUsage extends UsageRow {
  readonly limitId: number;
  /** The key's plan may come from outside the rules file, so `limit` may not be its own. */
  readonly isPlanAssumed: boolean;
}

/** Sorting is put off until this many rows more than are wanted have come. */
const SLACK = 10_000;

const idOf = ({ limitId, rule, key }: ListedUsage): string => `${limitId} ${rule.length} ${rule}${key}`;
const compareText = (a: string, b: string): number => (a < b ? -1 : a > b ? 1 : 0);

const heaviestFirst = (a: ListedUsage, b: ListedUsage): number =>
  b.used - a.used || compareText(a.rule, b.rule) || compareText(a.key, b.key) || compareText(a.name, b.name);

/** Keeps the heaviest rows. A store may name a key twice, and then the later reading stands. */
export class Ranking {
  readonly #top: number;
  #rows = new Map<string, ListedUsage>();

  constructor(top: number) {
    this.#top = top;
  }

  add(rows: readonly ListedUsage[]): void {
    for (const row of rows) this.#rows.set(idOf(row), row);
    if (this.#rows.size >= this.#top + SLACK) this.#rows = new Map(this.rows().map((row) => [idOf(row), row]));
  }

  rows(): ListedUsage[] {
    return [...this.#rows.values()].sort(heaviestFirst).slice(0, this.#top);
  }
}
