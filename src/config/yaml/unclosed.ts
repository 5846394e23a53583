import type { Finding } from '../document.js';

// The parser notices an open quote or bracket only where the text stops making sense, which may be the file's end.

/** A quote opens only where a value starts. The others are in plain text, as in `it's`. */
const CLOSED_OR_COMMENT = /(?<=^ *|[:,[{-] *)(?:"(?:[^"\\]|\\.)*"|'(?:[^']|'')*'(?!'))|(?<=^| )#.*/g;
const OPEN_QUOTE = /(?:^|: |- |[,[{]) *["']/;
const MAX_LINE_LENGTH = 1000;

/** The lines up to the one at `position`, last first, without their comments and what they quote in full. */
function* linesBack(text: string, position: number): Generator<[offset: number, bare: string]> {
  for (let end = `${text}\n`.indexOf('\n', position); end > 0; ) {
    const offset = text.lastIndexOf('\n', end - 1) + 1;
    if (end - offset <= MAX_LINE_LENGTH) yield [offset, text.slice(offset, end).replace(CLOSED_OR_COMMENT, '')];
    end = offset - 1;
  }
}

function openQuote(text: string, position: number): Finding | undefined {
  for (const [offset, bare] of linesBack(text, position)) {
    if (OPEN_QUOTE.test(bare))
      return { offset, problem: 'A quote opens here and is not closed', remedy: 'End the value with the same quote.' };
  }
  return undefined;
}

function openBracket(text: string, position: number): Finding | undefined {
  let depth = 0;
  for (const [offset, bare] of linesBack(text, position)) {
    depth += bare.replace(/[^[{]/g, '').length - bare.replace(/[^\]}]/g, '').length;
    const remedy = 'Close every [ and {, and indent the lines between them.';
    if (depth > 0) return { offset, problem: 'A bracket opens here and is not closed', remedy };
  }
  return undefined;
}

/** `reason` is the parser's for stopping at `position`, and `reasonAbove` is its reason against the lines before that one. */
export function unclosedBefore(
  text: string,
  position: number,
  reason: string,
  reasonAbove: () => string,
): Finding | undefined {
  if (/escape|hexadecimal|code point|maxDepth/.test(reason)) return undefined;
  if (/quoted scalar/.test(reason)) return openQuote(text, position);
  const above = text.lastIndexOf('\n', position - 1);
  if (/quoted scalar/.test(reasonAbove())) return openQuote(text, above);
  if (/flow collection/.test(reason)) return openBracket(text, position);
  return /deficient/.test(reason) ? openBracket(text, above) : undefined;
}
