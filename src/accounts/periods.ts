import { ArgumentError } from '../common/arguments.js';
import { DAY_MS } from '../common/units.js';
import type { Period } from '../model/books/statement.js';
import type { RuleSet } from '../rules/rule-set.js';

/** Which of a key's periods are wanted: that of a time, the one before its open one, or those of a month or a day. */
export type PeriodChoice = number | 'current' | 'previous' | { readonly month: number } | { readonly day: number };

/** Added to a midnight in any time zone from UTC-10 to UTC+13, this gives a time on the same date in UTC. */
const ZONE_SLACK_MS = 13 * 3_600_000;

const dateOf = (midnight: number): number => Math.floor((midnight + ZONE_SLACK_MS) / DAY_MS) * DAY_MS;
const monthOf = (date: number): number => new Date(date).setUTCDate(1);

/** The date on which a period begins, such as `2027-01-17`. */
export const firstDayOf = ({ start }: Pick<Period, 'start'>): string =>
  new Date(dateOf(start)).toISOString().slice(0, 10);

export function parsePeriod(text: unknown): PeriodChoice {
  if (text === 'current' || text === 'previous') return text;
  const isDated = typeof text === 'string' && /^\d{4}-\d\d(?:-\d\d)?$/.test(text);
  const time = isDated ? Date.parse(text) : Number.NaN;
  if (isDated && !Number.isNaN(time) && new Date(time).toISOString().startsWith(text))
    return text.length > 7 ? { day: time } : { month: time };
  throw new ArgumentError(
    'period',
    text,
    'Use current, previous, a month such as 2027-01, or a day such as 2027-01-17.',
  );
}

/** A month has each period that begins in it, so no period is billed in two. `history` starts with the open one. */
export function periodsIn(history: readonly Period[], choice: PeriodChoice): Period[] {
  const time = choice === 'current' ? history[0]!.end - 1 : choice === 'previous' ? history[0]!.start - 1 : choice;
  return history.filter(({ start, end, used }) => {
    if (used === 0) return false;
    if (typeof time === 'number') return start <= time && time < end;
    return 'month' in time
      ? monthOf(dateOf(start)) === time.month
      : dateOf(start) <= time.day && time.day < dateOf(end);
  });
}

/** Names each quota of the file that no longer keeps all of the periods, lest a bill come out short in silence. */
export function notesOnKeeping(
  { rules, engine }: RuleSet,
  ruleName: string | undefined,
  choice: PeriodChoice,
): string[] {
  const notes = rules
    .filter(({ name }) => (ruleName ?? name) === name)
    .flatMap((rule) =>
      [rule, ...rule.overrides]
        .flatMap(({ limits }) => limits)
        .flatMap((limit) => {
          if (limit.keep === undefined) return [];
          let start = limit.startOfPeriod(engine.store.now());
          for (let kept = 0; kept < limit.keep; kept++) start = limit.startOfPeriod(start - 1);
          const isShort =
            typeof choice !== 'object'
              ? choice === 'previous' && limit.keep === 0
              : 'month' in choice
                ? dateOf(limit.startOfPeriod(start - 1)) >= choice.month
                : choice.day < dateOf(start);
          const since = firstDayOf({ start });
          return isShort ? `${rule.name} (${limit.name}) keeps nothing from before ${since}. Raise its \`keep\`.` : [];
        }),
    );
  return [...new Set(notes)];
}
