import { ArgumentError, checkOptions, oneOf, wholeNumber } from '../common/arguments.js';
import { DAY_MS } from '../common/units.js';
import { Calendar, type CalendarUnit } from './calendar.js';
import { CEILING } from './exact.js';
import { END, ResettingCounter, TIME } from './fixed-window.js';
import type { Limit, Meter, State } from './limit.js';
import type { StampedStatus } from './status.js';

export interface CalendarQuotaOptions {
  limit: number;
  /** Weeks start on Monday. */
  per: CalendarUnit;
  /** An IANA name, such as `'Europe/Paris'`. Default: UTC. */
  timeZone?: string;
  /** The day on which a month begins, from 1 to 31. A shorter month begins on its last day. Default: 1. */
  startDay?: number;
  /** Units that are admitted and counted beyond the limit, with `remaining` at 0. Default: 0. */
  overage?: number | 'unlimited';
  name?: string;
}

const NOMINAL_DAYS: Record<CalendarUnit, number> = { day: 1, week: 7, month: 30 };

/** A change of calendar may cut a period short by this part of it, as a nearby time zone does. */
export const LEEWAY_PARTS = 20;

/** A quota that starts again with each calendar day, week or month. */
export function calendarQuota(options: CalendarQuotaOptions): Limit {
  checkOptions('calendarQuota', options, ['limit', 'per', 'timeZone', 'startDay', 'overage', 'name']);
  const quota = wholeNumber('limit', options.limit, 0);
  const per = oneOf('per', options.per, ['day', 'week', 'month']);
  if (options.startDay !== undefined && per !== 'month') {
    throw new ArgumentError('startDay', options.startDay, 'It is a day of the month. Count per month, or remove it.');
  }
  const calendar = Calendar.of(per, options.timeZone ?? 'UTC', wholeNumber('startDay', options.startDay ?? 1, 1, 31));
  return new CalendarQuota(options.name, quota, checkedOverage(options.overage ?? 0), calendar);
}

function checkedOverage(value: unknown): number | 'unlimited' {
  if (value === 'unlimited') return value;
  if (typeof value === 'number') return wholeNumber('overage', value, 0);
  throw new ArgumentError('overage', value, 'Use a whole number of units beyond the limit, or unlimited.');
}

class CalendarQuota extends ResettingCounter {
  readonly #calendar: Calendar;
  readonly #overage: number | 'unlimited';

  constructor(name: string | undefined, quota: number, overage: number | 'unlimited', calendar: Calendar) {
    const { unit, timeZone, startDay } = calendar;
    super({
      algorithm: 'calendar-quota',
      name,
      period: unit,
      quota,
      allowance: overage === 'unlimited' ? CEILING : quota + overage,
      windowMs: NOMINAL_DAYS[unit] * DAY_MS,
      settings: startDay === 1 && overage === 0 ? timeZone : `${timeZone} ${startDay} ${overage}`,
    });
    this.#calendar = calendar;
    this.#overage = overage;
  }

  endOfPeriod(time: number): number {
    return this.#calendar.boundariesAround(time)[2]!;
  }

  override startOfPeriod(time: number): number {
    return this.#calendar.boundariesAround(time)[1]!;
  }

  // Another calendar may have begun the count. It lasts until this one's first boundary after both its end and its
  // last charge, or else the days up to that boundary would bring a second quota.
  override endOfCount(state: State): number {
    if (state[END] === 0) return 0;
    return this.#calendar.boundaryAfter(Math.max(state[END] - this.windowMs / LEEWAY_PARTS, state[TIME]));
  }

  // The stored end is for readers who do not know the key's calendar. It moves only to the end of the period under way,
  // so that two calendars in turn cannot push it on for ever.
  override charge(state: State, now: number, units: number): number {
    const mark = super.charge(state, now, units);
    state[END] = Math.max(state[END], this.endOfPeriod(now));
    return mark;
  }

  // Until the count has ended in every calendar.
  override keepUntil(_state: State, emptyAt: number): number {
    return emptyAt > 0 ? emptyAt + this.windowMs + this.windowMs / LEEWAY_PARTS : 0;
  }

  override admitInPlace(cells: Float64Array, offset: number, now: number, units: number): StampedStatus | undefined {
    return cells[offset + END] === this.endOfPeriod(now) ? super.admitInPlace(cells, offset, now, units) : undefined;
  }

  get underAnyCalendar(): Meter {
    return Object.assign(new StoredQuota(this.name, this.quota, this.#overage, this.#calendar), { unit: this.unit });
  }

  override get luaForm(): string {
    return 'calendar';
  }

  luaArguments(now: number): number[] {
    return [...this.#calendar.boundariesAround(now)];
  }

  get options(): object {
    const { unit: per, timeZone, startDay } = this.#calendar;
    return {
      limit: this.quota,
      per,
      timeZone,
      startDay: per === 'month' ? startDay : undefined,
      overage: this.#overage,
    };
  }

  describe(): string {
    const { unit, timeZone, startDay } = this.#calendar;
    const period = startDay === 1 ? `calendar ${unit}` : `month from day ${startDay}`;
    const extra = this.#overage === 'unlimited' ? this.#overage : this.amount(this.#overage);
    const overage = this.#overage === 0 ? '' : `, then ${extra} more as overage`;
    return `${this.amount(this.quota)} per ${period} (${timeZone})${overage}`;
  }
}

class StoredQuota extends CalendarQuota {
  override endOfCount(state: State): number {
    return state[END];
  }
}

/** For reading a key whose own calendar may be another: a quota's count then ends when its last charge said. */
export const underAnyCalendar = (limit: Meter): Meter =>
  limit instanceof CalendarQuota ? limit.underAnyCalendar : limit;
