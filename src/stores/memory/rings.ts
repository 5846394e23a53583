/** With the newest, which is kept apart, these are the 21 entries of a client at its limit. */
export const RING_ENTRIES = 20;
const RING_NUMBERS = 2 * RING_ENTRIES;

/**
 * For each row that needs one, a queue of (time, units), oldest first. They share one typed array, so adding an entry
 * writes one line of the CPU's cache and reads none.
 */
export class Rings {
  /** The entries of each row. A row with none has no ring. */
  readonly sizes: Uint8Array;
  readonly #starts: Uint8Array;
  readonly #ringOf: Uint16Array;
  readonly #spare: number[] = [];
  #made = 0;
  #numbers = new Float64Array(0);

  constructor(rows: number) {
    this.sizes = new Uint8Array(rows);
    this.#starts = new Uint8Array(rows);
    this.#ringOf = new Uint16Array(rows);
  }

  timeOf(row: number, entry: number): number {
    return this.#numbers[this.#placeOf(row, entry)]!;
  }

  unitsOf(row: number, entry: number): number {
    return this.#numbers[this.#placeOf(row, entry) + 1]!;
  }

  /** The ring must not be full. */
  push(row: number, time: number, units: number): void {
    if (this.sizes[row] === 0) this.#ringOf[row] = this.#spare.pop() ?? this.#makeRing();
    const place = this.#placeOf(row, this.sizes[row]!++);
    this.#numbers[place] = time;
    this.#numbers[place + 1] = units;
  }

  /** Drops the oldest `count` entries. */
  shift(row: number, count: number): void {
    if (count === 0) return;
    this.#starts[row] = (this.#starts[row]! + count) % RING_ENTRIES;
    this.sizes[row]! -= count;
    if (this.sizes[row] === 0) this.#spare.push(this.#ringOf[row]!);
  }

  clear(row: number): void {
    this.shift(row, this.sizes[row]!);
  }

  #placeOf(row: number, entry: number): number {
    return this.#ringOf[row]! * RING_NUMBERS + 2 * ((this.#starts[row]! + entry) % RING_ENTRIES);
  }

  // The array grows by an eighth, since a client's room matters more than a rare copy.
  #makeRing(): number {
    if (this.#made * RING_NUMBERS === this.#numbers.length) {
      const numbers = new Float64Array(Math.min(this.sizes.length, this.#made + 1 + (this.#made >> 3)) * RING_NUMBERS);
      numbers.set(this.#numbers);
      this.#numbers = numbers;
    }
    return this.#made++;
  }
}
