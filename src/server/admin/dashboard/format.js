const whole = new Intl.NumberFormat('en');
const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumFractionDigits: 1 });
const percent = new Intl.NumberFormat('en', { style: 'percent', maximumSignificantDigits: 3 });
const inUtc = /** @type {const} */ ({ month: 'short', day: 'numeric', timeZone: 'UTC' });
const day = new Intl.DateTimeFormat('en', inUtc);
const date = new Intl.DateTimeFormat('en', { ...inUtc, year: 'numeric' });
const moment = new Intl.DateTimeFormat('en', { ...inUtc, hour: '2-digit', minute: '2-digit', hourCycle: 'h23' });
const clock = new Intl.DateTimeFormat('en', { timeStyle: 'medium', hourCycle: 'h23' });

export const formatCount = (count) => (count < 1e6 ? whole : compact).format(count);
export const formatCompact = compact.format;
export const formatPercent = percent.format;
export const formatTime = clock.format;

export const plural = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? '' : 's'}`;

/** Such as `Jan 2, 15:04 UTC`, as the server and the command give times. */
export const formatMoment = (time) => `${moment.format(time)} UTC`;

/** The date of a period's start, which is a midnight in a time zone from UTC-10 to UTC+13. */
export const formatDay = (start, hasYear = true) => (hasYear ? date : day).format(start + 13 * 3_600_000);

const NAMES_SHOWN = 4;

/** Each name once, and only the first few. */
export function formatList(all) {
  const names = [...new Set(all)];
  const rest = names.length - NAMES_SHOWN;
  return names.slice(0, NAMES_SHOWN).join(', ') + (rest > 0 ? ` and ${formatCount(rest)} more` : '');
}

/** @type {[ms: number, name: string][]} */
const UNITS = [
  [86_400_000, 'd'],
  [3_600_000, 'h'],
  [60_000, 'min'],
];

/** A rough length of time, in the largest unit of which there are at least two. */
export function formatSpan(ms) {
  const [unitMs, unit] = UNITS.find(([unitMs]) => ms >= 2 * unitMs) ?? [1000, 's'];
  return `${Math.max(1, Math.round(ms / unitMs))} ${unit}`;
}
