import { ArgumentError } from '../common/arguments.js';
import { BoundedMap } from '../common/bounded-map.js';
import { DAY_MS } from '../common/units.js';

export type CalendarUnit = 'day' | 'week' | 'month';

/** Longer than any period, whatever the clocks do in it. */
const LONGEST_MS = 33 * DAY_MS;
const calendars = new BoundedMap<string, Calendar>(4096);

/** Where days, weeks or months begin in one time zone. */
export class Calendar {
  readonly timeZone: string;
  readonly unit: CalendarUnit;
  /** The day on which a month begins, or its last if it is shorter. */
  readonly startDay: number;
  readonly #dates: Intl.DateTimeFormat;
  readonly #pastEnds = new BoundedMap<number, number>(64);
  #boundaries: readonly number[] = [0, 0, 0, 0];

  /** Calendars are slow to build and limits may be made per call, so they are reused. */
  static of(unit: CalendarUnit, timeZone: string, startDay = 1): Calendar {
    return calendars.getOrMake(`${unit} ${startDay} ${timeZone}`, () => new Calendar(unit, timeZone, startDay));
  }

  private constructor(unit: CalendarUnit, timeZone: string, startDay: number) {
    try {
      this.#dates = new Intl.DateTimeFormat('en-US', { timeZone, year: 'numeric', month: 'numeric', day: 'numeric' });
    } catch {
      throw new ArgumentError('timeZone', timeZone, 'Use an IANA name, such as UTC or Europe/Paris.');
    }
    this.timeZone = this.#dates.resolvedOptions().timeZone;
    this.unit = unit;
    this.startDay = startDay;
  }

  /** Four boundaries: those of the period that holds `time`, and one more on each side. */
  boundariesAround(time: number): readonly number[] {
    if (time < this.#boundaries[1]! || time >= this.#boundaries[2]!) {
      const start = this.#startOf(time);
      const end = this.#endOf(time);
      this.#boundaries = [this.#startOf(start - 1), start, end, this.#endOf(end)];
    }
    return this.#boundaries;
  }

  /** The end of the period that holds `time`. A time long past does not displace the boundaries that are in use. */
  boundaryAfter(time: number): number {
    const boundaries = this.#boundaries;
    if (time < boundaries[0]!) return this.#pastEnds.getOrMake(time, () => this.#endOf(time));
    for (let i = 1; i < boundaries.length; i++) if (time < boundaries[i]!) return boundaries[i]!;
    return this.boundariesAround(time)[2]!;
  }

  #startOf(time: number): number {
    return this.#firstInstantOf(this.#periodAt(time), time - LONGEST_MS, time);
  }

  #endOf(time: number): number {
    return this.#firstInstantOf(this.#periodAt(time) + 1, time, time + LONGEST_MS);
  }

  // A search needs no rule for clock changes that skip or repeat midnight.
  #firstInstantOf(period: number, before: number, after: number): number {
    while (after - before > 1) {
      const middle = Math.floor((before + after) / 2);
      if (this.#periodAt(middle) >= period) after = middle;
      else before = middle;
    }
    return after;
  }

  /** Numbers the periods in order. */
  #periodAt(time: number): number {
    const parts = this.#dates.formatToParts(time);
    const part = (type: string): number => Number(parts.find((candidate) => candidate.type === type)!.value);
    if (this.unit === 'month') {
      const lastDay = new Date(Date.UTC(part('year'), part('month'), 0)).getUTCDate();
      return part('year') * 12 + part('month') - (part('day') < Math.min(this.startDay, lastDay) ? 1 : 0);
    }
    const day = Date.UTC(part('year'), part('month') - 1, part('day')) / DAY_MS;
    // Day 0 was a Thursday, three days into its week.
    return this.unit === 'day' ? day : Math.floor((day + 3) / 7);
  }
}
