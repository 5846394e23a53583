/** Control characters, and those that are invisible or turn the direction of text. */
const UNPRINTABLE = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

const escaped = (char: string): string =>
  char.replace(/[\s\S]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);

/** Text from a log or a key, with nothing left in it that a terminal would obey. */
export const printable = (text: string): string => text.replace(UNPRINTABLE, escaped);

/** JSON leaves some of those characters bare. Its own line ends are the only ones to keep. */
export const toJson = (value: unknown): string => JSON.stringify(value, null, 2).split('\n').map(printable).join('\n');

export const count = (value: number): string => value.toLocaleString('en-US');

/** Puts thousands separators in the whole part of each number. */
export const withSeparators = (text: string): string =>
  text.replace(/(?<![\d.])\d{4,}/g, (digits) => count(Number(digits)));

export const counted = (value: number, noun: string): string => `${count(value)} ${noun}${value === 1 ? '' : 's'}`;

/** A percentage that never rounds some to none, or nearly all to all. */
export function percentage(part: number, whole: number): string {
  if (part === 0) return '0%';
  if (part === whole) return '100%';
  const percent = (100 * part) / whole;
  return percent < 0.1 ? '<0.1%' : percent > 99.9 ? '>99.9%' : `${percent.toFixed(1)}%`;
}

const UNITS = Object.entries({ d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000 });

/** For a duration that nobody chose: 42858 is `about 42.9s`. */
export function roughDuration(ms: number): string {
  const [unit, unitMs] = UNITS.find(([, unitMs]) => ms >= unitMs) ?? ['ms', 1];
  return `${(10 * ms) % unitMs === 0 ? '' : 'about '}${Number((ms / unitMs).toFixed(1))}${unit}`;
}

/** `2025-01-29 03:28:46`. */
export const moment = (iso: string): string => iso.slice(0, 19).replace('T', ' ');

/** Applications return null, and empty text, for what they do not know. */
export const textOf = (value: unknown): string | undefined =>
  value === undefined || value === null || value === '' ? undefined : String(value);
