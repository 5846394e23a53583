import { percentDecoded } from './target.js';

// Servers disagree about how a parameter may be spelt, as they do about paths. These give every value that one of
// them could take for it, so that no spelling is a way round a rule.

export type Pair = readonly [name: string, value: string];

const PUNCTUATION = /[[\]\s_]/;

/** ASP.NET and Go ignore case, `a[b]` is `a.b` and `a[]` is `a` to qs and Rails, and PHP reads `a.b` as `a_b`. */
export function plainName(name: string, maxLength = Infinity): string {
  if (!PUNCTUATION.test(name)) return name.slice(0, maxLength).toUpperCase();
  return name
    .replace(/\[\d*\]|\]/g, '')
    .replace(/^[\s[]+/, '')
    .slice(0, maxLength)
    .toUpperCase()
    .replace(/[[ _]/g, '.');
}

export function valuesNamed(pairs: Iterable<Pair>, name: string): string[] {
  const wanted = plainName(name);
  const values = new Set<string>();
  for (const [each, value] of pairs) if (plainName(each, wanted.length + 1) === wanted) values.add(value);
  return [...values];
}

/** The ways to read a query or a form. Some servers also split it at semicolons, and some end it at a `#`. */
export function formReadings(text: string): Pair[][] {
  const whole = [text, text.split('#', 1)[0]!];
  const spellings = new Set([...whole, ...whole.map((each) => each.replaceAll(';', '&'))]);
  return [...spellings].map((each) => [...new URLSearchParams(each)]);
}

let latest = { target: '', readings: formReadings('') };

export function queryReadings(target: string): Pair[][] {
  if (target === latest.target) return latest.readings;
  const start = target.indexOf('?');
  latest = { target, readings: formReadings(start < 0 ? '' : target.slice(start + 1)) };
  return latest.readings;
}

export const queryValues = (target: string, name: string): string[] => valuesNamed(queryReadings(target).flat(), name);

export function cookieValues(header: string | undefined, name: string): string[] {
  const pairs = (header?.split(';') ?? []).map((cookie): Pair => {
    const [each = '', ...rest] = cookie.split('=').map((piece) => piece.trim());
    return [percentDecoded(each), percentDecoded(rest.join('=').replace(/^"(.*)"$/, '$1'))];
  });
  return valuesNamed(pairs, name);
}
