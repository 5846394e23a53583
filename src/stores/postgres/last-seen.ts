/** Each of two generations holds this much, so about 8 MB in all. */
const GENERATION_BYTES = 4_000_000;
const BYTES_PER_ENTRY = 150;
/** A guess sends a record twice, which for a long log costs more than reading it. */
const MAX_HEX_LENGTH = 4096;
/** How much the latest transaction counts in the share of right guesses. */
const WEIGHT = 1 / 16;

export interface Row {
  /** The record. As text it takes less memory, and statements need it so. */
  readonly hex: string;
  readonly expiry: number;
}

const TOO_LONG: Row = { hex: '', expiry: Infinity };

/** A row that has expired counts as none, since it may have been swept. */
const liveAt = (now: number, row: Row | undefined): Row | undefined => (row && row.expiry > now ? row : undefined);

/** The rows and the time as this process last saw them. While few others write the same keys, they can spare a read. */
export class LastSeen {
  #young = new Map<string, Row>();
  #old = new Map<string, Row>();
  #youngBytes = 0;
  #shareRight = 1;
  /** The database's time, less this process's monotonic time. */
  #clockOffset = Number.NaN;

  /** Behind the database's clock by as long as its last reply took to come, so a guess never frees quota early. */
  get now(): number {
    return Math.floor(performance.now() + this.#clockOffset);
  }

  noteTime(now: number): void {
    this.#clockOffset = now - performance.now();
  }

  /** A row for each key, where undefined means none. Gives nothing if a guess is not worth a round trip. */
  guess(keys: readonly string[]): (Row | undefined)[] | undefined {
    if (this.#shareRight < 0.5 || Number.isNaN(this.#clockOffset)) return undefined;
    const { now } = this;
    const rows = keys.map((key) => liveAt(now, this.#get(key)));
    return rows.includes(TOO_LONG) ? undefined : rows;
  }

  /** Keeps score from rows that were read, too, so that guessing starts again when it would pay. */
  noteRead(keys: readonly string[], rows: readonly (Row | undefined)[]): void {
    const { now } = this;
    let isRight = true;
    for (const [i, key] of keys.entries()) {
      const row = liveAt(now, rows[i]);
      if (liveAt(now, this.#get(key))?.hex === row?.hex) continue;
      isRight = false;
      // The text is made anew, since a part of a reply would keep all of it in memory.
      this.set(
        key,
        row && (row.hex.length > MAX_HEX_LENGTH ? TOO_LONG : { ...row, hex: Buffer.from(row.hex).toString() }),
      );
    }
    this.score(isRight);
  }

  isLong(key: string): boolean {
    return this.#get(key) === TOO_LONG;
  }

  score(isRight: boolean): void {
    this.#shareRight += WEIGHT * (Number(isRight) - this.#shareRight);
  }

  set(key: string, row: Row | undefined): void {
    if (!row) {
      this.#young.delete(key);
      this.#old.delete(key);
      return;
    }
    const kept = row.hex.length > MAX_HEX_LENGTH ? TOO_LONG : row;
    const before = this.#young.get(key);
    this.#youngBytes += kept.hex.length + (before ? -before.hex.length : BYTES_PER_ENTRY + key.length);
    this.#young.set(key, kept);
    if (this.#youngBytes < GENERATION_BYTES) return;
    [this.#old, this.#young, this.#youngBytes] = [this.#young, new Map(), 0];
  }

  #get(key: string): Row | undefined {
    return this.#young.get(key) ?? this.#old.get(key);
  }
}
