const whole = new Intl.NumberFormat('en');
const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumFractionDigits: 1 });
const percent = new Intl.NumberFormat('en', { style: 'percent', maximumSignificantDigits: 3 });
const money = new Intl.NumberFormat('en', { minimumFractionDigits: 2, maximumFractionDigits: 6 });
const clock = new Intl.DateTimeFormat('en', { timeStyle: 'medium', hourCycle: 'h23' });

export const formatCount = (count) => (count < 1e6 ? whole : compact).format(count);
export const formatCompact = compact.format;
export const formatPercent = percent.format;
export const formatTime = clock.format;

export const plural = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? '' : 's'}`;

/** Exact, since a customer may be billed for it. Money comes in millionths. */
export const formatAmount = (amount, unit) => (unit === 'money' ? money.format(amount / 1e6) : whole.format(amount));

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
