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
  /** How many closed periods stay for `history` and `report`, from 0 to 400. Default: 1. */
  keep?: number;
  name?: string;
}

const NOMINAL_DAYS: Record<CalendarUnit, number> = { day: 1, week: 7, month: 30 };

/** A change of calendar may cut a period short by this part of it, as a nearby time zone does. */
export const LEEWAY_PARTS = 20;

export const MAX_KEEP = 400;

// A count's fifth number holds the terms of its last charge: the limit × TERMS_BASE, plus the period's length in
// quarter hours, or 0 if that is not known. So any instance can bill it, for eight bytes.
export const TERMS = 4;
export const TERMS_BASE = 8192;
export const QUARTER_HOUR_MS = 900_000;

export const termsOf = (limit: number, start: number, end: number): number =>
  limit * TERMS_BASE + (start > 0 ? Math.min(TERMS_BASE - 1, Math.round((end - start) / QUARTER_HOUR_MS)) : 0);

/** -1 for a count that has no terms. */
export const limitIn = (state: State): number => (state[TERMS] ? Math.floor(state[TERMS] / TERMS_BASE) : -1);

/** 0 if it is not known. */
export function startIn(state: State): number {
  const quarters = (state[TERMS] ?? 0) % TERMS_BASE;
  return quarters > 0 ? state[END] - quarters * QUARTER_HOUR_MS : 0;
}

/** A quota that starts again with each calendar day, week or month. */
export function calendarQuota(options: CalendarQuotaOptions): Limit {
  checkOptions('calendarQuota', options, ['limit', 'per', 'timeZone', 'startDay', 'overage', 'keep', 'name']);
  const quota = wholeNumber('limit', options.limit, 0);
  const per = oneOf('per', options.per, ['day', 'week', 'month']);
  if (options.startDay !== undefined && per !== 'month') {
    throw new ArgumentError('startDay', options.startDay, 'It is a day of the month. Count per month, or remove it.');
  }
  const calendar = Calendar.of(per, options.timeZone ?? 'UTC', wholeNumber('startDay', options.startDay ?? 1, 1, 31));
  const keep = wholeNumber('keep', options.keep ?? 1, 0, MAX_KEEP);
  return new CalendarQuota(options.name, quota, { overage: checkedOverage(options.overage ?? 0), keep, calendar });
}

function checkedOverage(value: unknown): number | 'unlimited' {
  if (value === 'unlimited') return value;
  if (typeof value === 'number') return wholeNumber('overage', value, 0);
  throw new ArgumentError('overage', value, 'Use a whole number of units beyond the limit, or unlimited.');
}

interface QuotaSettings {
  readonly overage: number | 'unlimited';
  readonly keep: number;
  readonly calendar: Calendar;
}

class CalendarQuota extends ResettingCounter {
  readonly #calendar: Calendar;
  readonly #overage: number | 'unlimited';
  readonly #settings: QuotaSettings;
  /** Those of the period in which `admitInPlace` last ran. */
  #end = 0;
  #terms = 0;

  constructor(name: string | undefined, quota: number, settings: QuotaSettings) {
    const { overage, keep, calendar } = settings;
    const { unit, timeZone, startDay } = calendar;
    super({
      algorithm: 'calendar-quota',
      name,
      period: unit,
      quota,
      allowance: overage === 'unlimited' ? CEILING : quota + overage,
      windowMs: NOMINAL_DAYS[unit] * DAY_MS,
      settings:
        (startDay === 1 && overage === 0 ? timeZone : `${timeZone} ${startDay} ${overage}`) +
        (keep === 1 ? '' : ` keep ${keep}`),
    });
    this.#calendar = calendar;
    this.#overage = overage;
    this.#settings = settings;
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

  // Until the count has ended in every calendar, and is no longer among the closed periods that stay.
  override keepUntil(_state: State, emptyAt: number): number {
    return emptyAt > 0 ? emptyAt + Math.max(1, this.keep) * (this.windowMs + this.windowMs / LEEWAY_PARTS) : 0;
  }

  override admitInPlace(
    cells: Float64Array,
    offset: number,
    now: number,
    units: number,
    terms?: number,
  ): StampedStatus | undefined {
    const end = this.endOfPeriod(now);
    if (end !== this.#end) [this.#end, this.#terms] = [end, termsOf(this.quota, this.startOfPeriod(now), end)];
    return cells[offset + END] === end && terms === this.#terms
      ? super.admitInPlace(cells, offset, now, units)
      : undefined;
  }

  override get keep(): number {
    return this.#settings.keep;
  }

  protected resize(quota: number): Meter {
    return new (this.constructor as typeof CalendarQuota)(this.name, quota, this.#settings);
  }

  get underAnyCalendar(): Meter {
    return Object.assign(new StoredQuota(this.name, this.quota, this.#settings), { unit: this.unit });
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
      // Receipts carry these, and an earlier release would refuse the option.
      ...(this.keep !== 1 && { keep: this.keep }),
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
