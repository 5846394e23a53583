const whole = new Intl.NumberFormat('en');
const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumFractionDigits: 1 });
const percent = new Intl.NumberFormat('en', { style: 'percent', maximumSignificantDigits: 3 });
const clock = new Intl.DateTimeFormat('en', { timeStyle: 'medium', hourCycle: 'h23' });

export const formatCount = (count) => (count < 1e6 ? whole : compact).format(count);
export const formatCompact = compact.format;
export const formatPercent = percent.format;
export const formatTime = clock.format;

export const plural = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? '' : 's'}`;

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
