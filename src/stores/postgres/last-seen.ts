/** Each of two generations holds this much, so about 8 MB in all. */
const GENERATION_BYTES = 4_000_000;
const BYTES_PER_ENTRY = 300;
/** A guess sends a record twice, which for a long log costs more than reading it. */
const MAX_RECORD_BYTES = 2048;
/** How much the latest transaction counts in the share of right guesses. */
const WEIGHT = 1 / 16;

export interface Row {
  readonly record: Uint8Array;
  expiry: number;
}

const TOO_LONG: Row = { record: new Uint8Array(), expiry: Infinity };

function isSame(a: Row | undefined, b: Row | undefined): boolean {
  if (!a || !b) return a === b;
  return a.record.length === b.record.length && a.record.every((byte, i) => byte === b.record[i]);
}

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

  /**
   * A row for each key, where undefined means none. Gives nothing if a swap is unlikely to do: one statement cannot add
   * several rows all or nothing, other than by an error that the server would log. `set` may change the rows.
   */
  rowsToSwap(keys: readonly string[]): (Row | undefined)[] | undefined {
    const { now } = this;
    const rows = keys.map((key) => liveAt(now, this.#get(key)));
    return rows.includes(TOO_LONG) || (keys.length > 1 && rows.includes(undefined)) ? undefined : rows;
  }

  /** Whether a guess is worth a round trip. */
  get isReliable(): boolean {
    return this.#shareRight >= 0.5 && !Number.isNaN(this.#clockOffset);
  }

  /** Keeps score from rows that were read, too, so that guessing starts again when it would pay. */
  noteRead(keys: readonly string[], rows: readonly (Row | undefined)[]): void {
    const { now } = this;
    let isRight = true;
    for (const [i, key] of keys.entries()) {
      const row = liveAt(now, rows[i]);
      if (isSame(liveAt(now, this.#get(key)), row)) continue;
      isRight = false;
      this.set(key, row);
    }
    this.score(isRight);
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
    const { record, expiry } = row;
    const before = this.#young.get(key);
    // A row that is changed in place leaves the garbage collector nothing to move.
    if (before && before !== TOO_LONG && before.record.length === record.length) {
      before.record.set(record);
      before.expiry = expiry;
      return;
    }
    // A copy, since a record that was read shares its memory with others.
    const kept = record.length > MAX_RECORD_BYTES ? TOO_LONG : { record: new Uint8Array(record), expiry };
    this.#youngBytes += kept.record.length + (before ? -before.record.length : BYTES_PER_ENTRY + key.length);
    this.#young.set(key, kept);
    if (this.#youngBytes < GENERATION_BYTES) return;
    [this.#old, this.#young, this.#youngBytes] = [this.#young, new Map(), 0];
  }

  #get(key: string): Row | undefined {
    return this.#young.get(key) ?? this.#old.get(key);
  }
}
