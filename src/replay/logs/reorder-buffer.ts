/** The buffer moves on by a part of its length at a time, so that the rules can start early and are fed evenly. */
const STEPS = 16;

/** Puts the lines of a log in time order, as far as `bytes` of it reach. Those of one time keep their order. */
export class ReorderBuffer<Line extends { readonly time: number }> {
  readonly #stepBytes: number;
  readonly #sorted: Line[] = [];
  /** How many lines each of the latest steps brought. */
  readonly #counts: number[] = [];
  #fresh: Line[] = [];
  #freshBytes = 0;

  constructor(bytes: number) {
    this.#stepBytes = bytes / STEPS;
  }

  /** Says whether a step is complete, so that lines may be due. */
  add(lines: readonly Line[], bytes: number): boolean {
    for (const line of lines) this.#fresh.push(line);
    this.#freshBytes += bytes;
    return this.#freshBytes >= this.#stepBytes;
  }

  /** Takes the earliest lines. As many stay as the buffer's length of log brought, and `spare` more. */
  takeDue(spare: number): Line[] {
    for (; this.#freshBytes >= this.#stepBytes; this.#freshBytes -= this.#stepBytes) {
      if (this.#counts.push(this.#fresh.length) > STEPS + 1) this.#counts.shift();
      this.#merge();
    }
    const keep = this.#counts.reduce((a, b) => a + b, spare);
    return this.#sorted.splice(0, Math.max(0, this.#sorted.length - keep));
  }

  takeAll(): Line[] {
    this.#merge();
    return this.#sorted.splice(0);
  }

  /** Only the end that the fresh lines reach into is sorted again. */
  #merge(): void {
    const sorted = this.#sorted;
    const earliest = this.#fresh.reduce((least, { time }) => Math.min(least, time), Infinity);
    const overlap = sorted.splice(sorted.findLastIndex(({ time }) => time <= earliest) + 1);
    for (const line of overlap.concat(this.#fresh).sort((a, b) => a.time - b.time)) sorted.push(line);
    this.#fresh = [];
  }
}
