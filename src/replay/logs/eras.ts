import { DAY_MS } from '../../common/units.js';
import { EXAMPLES_PER_REASON, type LineExample } from './skipped.js';

const GAP_MS = 5 * 365 * DAY_MS;
/** More lines than this are a log in their own right. */
const MOST_STRAYS = 1000;

/** Lines with no gap of years between them. */
export interface Era {
  from: number;
  to: number;
  lines: number;
  readonly examples: LineExample[];
}

const reaches = ({ from, to }: Era, time: number): boolean => time > from - GAP_MS && time < to + GAP_MS;

/** Finds the few lines that a wrong clock has dated years from the rest. They would stretch the report over the gap. */
export class Eras {
  readonly #eras: Era[] = [];
  #most = 0;

  get hasSeveral(): boolean {
    return this.#eras.length > 1;
  }

  /** Gives the era's examples while they have room for this line. */
  add(time: number): LineExample[] | undefined {
    const era = this.#eraOf(time);
    if (time < era.from) era.from = time;
    if (time > era.to) era.to = time;
    if (++era.lines > this.#most) this.#most = era.lines;
    return era.lines <= EXAMPLES_PER_REASON ? era.examples : undefined;
  }

  /** The era of a line that was added, if it is a stray one by what has been read so far. */
  strayAt(time: number): Era | undefined {
    const era = this.#eraOf(time);
    return era.lines <= MOST_STRAYS && era.lines < this.#most ? era : undefined;
  }

  #eraOf(time: number): Era {
    for (const era of this.#eras) if (reaches(era, time)) return era;
    this.#eras.push({ from: time, to: time, lines: 0, examples: [] });
    return this.#eras.at(-1)!;
  }
}
