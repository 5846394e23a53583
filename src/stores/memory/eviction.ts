import { PAGE_BITS, PAGE_SIZE, type Page, Rank } from './page.js';

/** Each of the lower ranks may keep this fraction of a full store. */
const RESERVED_FRACTION = 0.1;

/**
 * Chooses the row that a full store gives up: the oldest of the lowest rank. A rank that is down to its
 * reserve is passed over, or new clients would only ever evict each other, and never reach their limits.
 */
export class Eviction {
  readonly #pages: readonly (Page | undefined)[];
  readonly #tally: readonly number[];
  readonly #reserve: number;
  /** For each rank, the slot after the last one given up. */
  readonly #hands = [0, 0, 0, 0];

  /** @param tally The number of rows of each rank, in all pages. */
  constructor(pages: readonly (Page | undefined)[], tally: readonly number[], maxKeys: number) {
    this.#pages = pages;
    this.#tally = tally;
    this.#reserve = Math.max(2, maxKeys * RESERVED_FRACTION);
  }

  nextSlot(): number {
    const rank = this.#lowestRank();
    const hand = this.#hands[rank]!;
    for (let step = 0; ; step++) {
      const page = this.#pages[((hand >> PAGE_BITS) + step) % this.#pages.length];
      const row = page?.tally[rank] ? page.ranks.indexOf(rank, step === 0 ? hand % PAGE_SIZE : 0) : -1;
      if (row < 0) continue;
      const slot = page!.number * PAGE_SIZE + row;
      this.#hands[rank] = slot + 1;
      return slot;
    }
  }

  #lowestRank(): number {
    const tally = this.#tally;
    if (tally[Rank.neverRefused]! >= this.#reserve) return Rank.neverRefused;
    if (tally[Rank.refused]! > this.#reserve) return Rank.refused;
    if (tally[Rank.blocked]! > this.#reserve) return Rank.blocked;
    return [Rank.neverRefused, Rank.refused, Rank.blocked].find((rank) => tally[rank]! > 0)!;
  }
}
