// Steps through JSON as bytes. No byte of a longer UTF-8 character can be taken for one of these.

export const QUOTE = 0x22;
export const BACKSLASH = 0x5c;
export const COLON = 0x3a;
export const COMMA = 0x2c;
export const OPEN_OBJECT = 0x7b;
export const CLOSE_OBJECT = 0x7d;
export const OPEN_LIST = 0x5b;
export const CLOSE_LIST = 0x5d;

/** A call to `indexOf` costs more than reading this many bytes one by one. */
const NEAR_BYTES = 24;

/** Whether a backslash escapes the byte at `place`. `from` is an earlier place that is between two characters. */
export function isEscaped(bytes: Buffer, from: number, place: number): boolean {
  let start = place;
  while (start > from && bytes[start - 1] === BACKSLASH) start--;
  return (place - start) % 2 === 1;
}

/** The place of the quote that ends the string in which `from` is, or -1 if there is none by `limit`. */
export function closingQuote(bytes: Buffer, from: number, limit: number = bytes.length): number {
  let at = from;
  while (at <= limit) {
    const near = Math.min(at + NEAR_BYTES, bytes.length);
    while (at < near && bytes[at] !== QUOTE) at += bytes[at] === BACKSLASH ? 2 : 1;
    const quote = at < near ? at : bytes.indexOf(QUOTE, at);
    if (quote < 0 || quote > limit) break;
    if (!isEscaped(bytes, at, quote)) return quote;
    at = quote + 1;
  }
  return -1;
}

/** In valid JSON: the place of the comma or the brace that ends the field whose value starts at `start`. */
export function endOfField(bytes: Buffer, start: number): number {
  for (let at = start, depth = 0; ; at++) {
    const byte = bytes[at];
    if (byte === QUOTE) at = closingQuote(bytes, at + 1);
    else if (depth === 0 && (byte === COMMA || byte === CLOSE_OBJECT)) return at;
    else if (byte === OPEN_OBJECT || byte === OPEN_LIST) depth++;
    else if (byte === CLOSE_OBJECT || byte === CLOSE_LIST) depth--;
  }
}
