/** The most keys that one minute holds while it is being counted. */
const CAPACITY = 256;
/** The most keys that a finished minute keeps. */
const KEPT = 32;
/** The rules shorten their own keys, but an Envoy descriptor may be as long as its message. */
const MAX_KEY_LENGTH = 1024;

interface Hitter<Detail> {
  readonly key: string;
  detail: Detail | undefined;
  /** Sightings since the key was last taken in. */
  seen: number;
  /** `seen`, less what was taken off to make room for other keys. */
  weight: number;
}

/**
 * The keys seen most often in the last few minutes, in bounded memory (the Misra-Gries summary).
 * Counts are exact up to `CAPACITY` keys a minute. Past that they are never too high, and are
 * too low by at most 1/128 of the minute's total, so a flood of one-off keys hides no heavy one.
 */
export class HeavyHitters<Detail = undefined> {
  readonly #current = new Map<string, Hitter<Detail>>();
  readonly #finished: Hitter<Detail>[][] = [];
  readonly #minutes: number;

  /** @param minutes How many minutes count, with the current one. */
  constructor(minutes: number) {
    this.#minutes = minutes;
  }

  add(key: string, detail?: Detail): void {
    if (key.length > MAX_KEY_LENGTH) return;
    const hitter = this.#current.get(key);
    if (hitter) {
      hitter.detail = detail;
      hitter.seen++;
      hitter.weight++;
      return;
    }
    if (this.#current.size === CAPACITY) this.#makeRoom();
    this.#current.set(key, { key, detail, seen: 1, weight: 1 });
  }

  finishMinute(): void {
    this.#finished.push([...this.#current.values()].sort((a, b) => b.seen - a.seen).slice(0, KEPT));
    if (this.#finished.length >= this.#minutes) this.#finished.shift();
    this.#current.clear();
  }

  /** The heaviest keys, heaviest first. */
  top(howMany: number): { key: string; count: number }[] {
    const totals = new Map<string, number>();
    for (const { key, seen } of this.#hitters()) totals.set(key, (totals.get(key) ?? 0) + seen);
    return Array.from(totals, ([key, count]) => ({ key, count }))
      .sort((a, b) => b.count - a.count)
      .slice(0, howMany);
  }

  has(key: string): boolean {
    return this.#hitters().some((hitter) => hitter.key === key);
  }

  /** What came with the key when it was last seen, if it is still held. */
  detailOf(key: string): Detail | undefined {
    return (this.#current.get(key) ?? this.#finished.flat().findLast((hitter) => hitter.key === key))?.detail;
  }

  forgetDetails(): void {
    for (const hitter of this.#hitters()) hitter.detail = undefined;
  }

  /** Oldest minute first. */
  #hitters(): Hitter<Detail>[] {
    return [...this.#finished.flat(), ...this.#current.values()];
  }

  // Taking off the median frees half of the map, which keeps the cost of each new key constant.
  #makeRoom(): void {
    const weights = new Float64Array(CAPACITY);
    let next = 0;
    for (const { weight } of this.#current.values()) weights[next++] = weight;
    const median = weights.sort()[CAPACITY / 2]!;
    this.#current.forEach((hitter, key) => {
      hitter.weight -= median;
      if (hitter.weight <= 0) this.#current.delete(key);
    });
  }
}
