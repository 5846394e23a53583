import { type Event, getScalarValue, parseEvents, SCALAR_STYLE, type ScalarEvent, YAMLException } from 'js-yaml';
import type { Finding } from '../document.js';
import { unclosedBefore } from './unclosed.js';

const MAX_DEPTH = 100;
/** Above what 32 MiB of API keys have. The parser keeps every node in memory at once. */
const MAX_NODES = 4_000_000;

/** Thrown when there is no point in reading on. */
export class FatalFinding extends Error {
  constructor(readonly finding: Finding) {
    super(finding.problem);
  }
}

/** A web page gives no-break spaces to whoever copies from it. Before a line's value, they can only mean spaces. */
const PASTED_SPACES = /^[ \u00A0-]*(?:\w+:[ \u00A0]*)?/gm;
/** People close a bracket in line with its key, where strict YAML wants it further in. */
const BEFORE_CLOSING_BRACKET = /^ *(?=(?:\t[ \t]*)?[\]}][ \t]*(?:#.*)?$)/gm;
const CONTROL_CHARACTERS = /[^\P{Cc}\t\n]/gu;

/** The text as strict YAML, with each line where it was. */
export function normalize(source: string): string {
  // Where files have been joined, a byte order mark may start any line.
  const lines = source.replace(/^\uFEFF+/gm, '').replace(/\r\n?/g, '\n');
  const text = lines.includes('\u00A0') ? lines.replace(PASTED_SPACES, (run) => run.replaceAll('\u00A0', ' ')) : lines;
  return text.replace(BEFORE_CLOSING_BRACKET, '$& ');
}

export function scalarText(text: string, scalar: ScalarEvent): string {
  const { style, valueStart, valueEnd } = scalar;
  if (style !== SCALAR_STYLE.LITERAL_BLOCK && style !== SCALAR_STYLE.FOLDED_BLOCK) return getScalarValue(text, scalar);
  // Here a bracket is only text, which `normalize` could not know. Its indentation decides whether it is folded.
  const typed = text.slice(valueStart, valueEnd).replace(BEFORE_CLOSING_BRACKET, (spaces) => spaces.slice(1));
  return getScalarValue(typed, { ...scalar, valueStart: 0, valueEnd: typed.length });
}

type Advice = readonly [pattern: RegExp, problem: string, remedy: string];

export const QUOTE = 'Put the value in quotes.';
const ALIGN = 'Line it up with its neighbours, and quote any value that has ": " in it.';
const CLOSE = 'Line it up, and close every quote, [ and { on or above this line.';

/** By the text of the faulty line, or of the one before: the parser often notices a line late. */
const BY_LINE: readonly Advice[] = [
  [/^ *\t[ \t]*[^\s#]/, 'The line is indented with a tab', 'Use spaces.'],
  [/(?:^[ -]*|:)[\u00A0\u2007\u202F]/, 'The line has a no-break space', 'Type an ordinary space in its place.'],
  [/^```/, 'This line is a Markdown fence', 'Remove it.'],
  [/^[ -]*\w+:[^\s:]+$/, 'A key lacks the space after its colon', 'Write each key as "key: value".'],
  [/[[{][^"']*\$\{/, 'A variable between brackets needs quotes', `Write it as "\${NAME}".`],
  [/^[^"'#]*[:-] +[@`%]/, 'A value starts with a character that YAML reserves', QUOTE],
];

/** By the parser's own message, which is never shown: it may quote a secret. */
const BY_REASON: readonly Advice[] = [
  [/maxDepth/, `It is nested more than ${MAX_DEPTH} deep`, 'Check its brackets and indentation.'],
  [/escape|hexadecimal|code point/, 'A backslash in double quotes starts an escape', 'Use single quotes.'],
  [/alias/, 'A value that starts with * is a YAML alias', QUOTE],
  [/\btag\b/, 'A value that starts with ! is a YAML tag', QUOTE],
  [/deficient|unexpected end/, 'The indentation is uneven, or a quote or a bracket is not closed', CLOSE],
  [/comma|','/, 'A comma or a quote is missing', 'Close each quote, and put one comma between entries.'],
  [/implicit key|':'|separator within/, 'A key lacks its colon', 'Write each key as "key: value".'],
  [/indentation/, 'The indentation is uneven, or a key is inside the value of another', ALIGN],
];

const MAX_SEARCHED = 1000;

/** Events hold only offsets, so values keep what the parser must not see: control characters, and tabs within a line. */
function eventsOf(text: string): Event[] {
  const spaced = text.includes('\t') ? text.replace(/\S.*/g, (rest) => rest.replaceAll('\t', ' ')) : text;
  return parseEvents(spaced.replace(CONTROL_CHARACTERS, '_'), { maxDepth: MAX_DEPTH });
}

/** Why the text does not parse, if it does not. */
function reasonAgainst(text: string): string {
  try {
    eventsOf(text);
    return '';
  } catch (error) {
    return (error as YAMLException).reason;
  }
}

function explain(text: string, { reason, mark }: YAMLException): Finding {
  const position = mark?.position ?? 0;
  const lineStart = position - (mark?.column ?? 0);
  const unclosed = unclosedBefore(text, position, reason, () => reasonAgainst(text.slice(0, lineStart).trimEnd()));
  if (unclosed) return unclosed;
  for (const offset of [lineStart, text.lastIndexOf('\n', lineStart - 2) + 1]) {
    const [line] = text.slice(offset, offset + MAX_SEARCHED).split('\n', 1);
    const advice = BY_LINE.find(([pattern]) => pattern.test(line!));
    if (advice) return { offset, problem: advice[1], remedy: advice[2] };
  }
  const [, problem = 'This is not valid YAML', remedy = ALIGN] = BY_REASON.find(([is]) => is.test(reason)) ?? [];
  return { offset: position, problem, remedy };
}

function checkSize(text: string): void {
  let nodes = 0;
  for (const { index: offset } of text.length > MAX_NODES ? text.matchAll(/[,:[{]|[-?]\s/g) : []) {
    if (++nodes <= MAX_NODES) continue;
    const problem = `The file has more than ${MAX_NODES.toLocaleString('en-US')} keys and list entries`;
    throw new FatalFinding({ offset, problem, remedy: 'Shorten its longest list.' });
  }
}

/** Takes what `normalize` gives. Throws a `FatalFinding` at the first mistake of syntax. */
export function parseSyntax(text: string): Event[] {
  checkSize(text);
  try {
    return eventsOf(text);
  } catch (error) {
    throw error instanceof YAMLException ? new FatalFinding(explain(text, error)) : error;
  }
}
